package kafkawire

import (
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// The tagged fields that Regent adds to Kafka's messages, far above Kafka's own.
// Nodes of different releases read them, so a number keeps its meaning for ever.
const (
	// tagRefusal, on a response or one of its entries: an int16 code, then text.
	tagRefusal = 10000
	// tagComplete, empty, on LeaderAndIsr and UpdateMetadata.
	tagComplete = 10001
	// tagTopicID, 16 bytes, on a topic of StopReplica.
	tagTopicID = 10002
	// tagTopicName on a topic that Kafka names by id alone, in a request or a response.
	tagTopicName = 10003
	// tagBroker, a brokerExtras in JSON, on a broker of UpdateMetadata or Metadata.
	tagBroker = 10004
	// tagPartitions on a topic of LeaderAndIsr, UpdateMetadata or Metadata: see
	// partitionExtras.
	tagPartitions = 10005
	// tagEpochs, varints. On a topic of Metadata: each partition's partition and
	// controller epochs. On one of an AlterPartition response: each one's
	// controller epoch. On a partition of AlterPartition v1: each member's epoch.
	tagEpochs = 10006
	// tagRewrite, empty, on a partition of AlterPartition.
	tagRewrite = 10007
	// tagAllOrNothing, empty, on AlterPartitionReassignments.
	tagAllOrNothing = 10008
	// tagEntityType on a config resource of Kafka's unknown type.
	tagEntityType = 10009
	// tagReplace, empty, on a resource of IncrementalAlterConfigs.
	tagReplace = 10010
	// tagView, a viewExtras in JSON, on a Metadata response.
	tagView = 10011
	// tagExpanded, an expansionExtras in JSON, on a topic of a CreatePartitions response.
	tagExpanded = 10012
	// tagMore, empty, on each chunk of a LeaderAndIsr or UpdateMetadata but the last.
	tagMore = 10013
	// tagHeartbeat, a heartbeatExtras in JSON, on BrokerHeartbeat and its response.
	tagHeartbeat = 10014
	// tagAwait, an awaitExtras in JSON, on a Metadata request.
	tagAwait = 10015
	// tagLoads, a loadExtras in JSON, on BrokerHeartbeat and its response.
	tagLoads = 10016
	// tagBalancer, a balancerExtras in JSON, on DescribeQuorum and its response.
	tagBalancer = 10017
	// tagDelta, in the encoding of package delta, on LeaderAndIsr and its response.
	tagDelta = 10018
	// tagSingleOwner, a singleOwnerExtras in JSON, on a topic of CreateTopics.
	tagSingleOwner = 10019
	// tagDeclared, a list of [cluster.SettingSpec] in JSON, on a resource of a DescribeConfigs response.
	tagDeclared = 10030
)

// tagsOf returns the top-level tags, which every kmsg message has under one name.
func tagsOf(resp kmsg.Response) *kmsg.Tags {
	return reflect.ValueOf(resp).Elem().FieldByName("UnknownTags").Addr().Interface().(*kmsg.Tags)
}

// tag returns a value that points into the frame, and so must not be kept.
func tag(tags *kmsg.Tags, key uint32) (value []byte, found bool) {
	tags.Each(func(k uint32, v []byte) {
		if k == key {
			value, found = v, true
		}
	})
	return value, found
}

func flag(tags *kmsg.Tags, key uint32) bool {
	_, found := tag(tags, key)
	return found
}

func setFlag(tags *kmsg.Tags, key uint32, on bool) {
	if on {
		tags.Set(key, nil)
	}
}

// textTag returns fallback if the tag is absent.
func textTag(tags *kmsg.Tags, key uint32, fallback string) string {
	if value, found := tag(tags, key); found {
		return string(value)
	}
	return fallback
}

func setJSON[T any](tags *kmsg.Tags, key uint32, value T) {
	data, _ := json.Marshal(value) // the types here hold only strings and numbers
	tags.Set(key, data)
}

// readJSON leaves into as it is if the tag is absent.
func readJSON[T any](tags *kmsg.Tags, key uint32, into *T) error {
	if data, found := tag(tags, key); found && json.Unmarshal(data, into) != nil {
		return badTagError(key)
	}
	return nil
}

// badTagError holds no code: in a response it does not mean that nothing was done.
type badTagError uint32

func (e badTagError) Error() string {
	return fmt.Sprintf("tagged field %d cannot be read", uint32(e))
}

// readVarints hands read a source of the tag's numbers, if the tag is there.
func readVarints(tags *kmsg.Tags, key uint32, read func(next func() int64)) error {
	data, found := tag(tags, key)
	if !found {
		return nil
	}
	r := kbin.Reader{Src: data}
	if read(r.Varlong); !r.Ok() {
		return badTagError(key)
	}
	return nil
}

// brokerExtras is what Kafka does not say of a broker.
type brokerExtras struct {
	Epoch          cluster.BrokerEpoch `json:"epoch"`
	ServiceAddress string              `json:"service_address,omitempty"`
	Process        cluster.ProcessID   `json:"process,omitempty"`
	Storage        cluster.StorageID   `json:"storage,omitempty"`
	ControllerOnly bool                `json:"controller_only,omitempty"`
	Leaving        bool                `json:"leaving,omitempty"`
}

func setBrokerExtras(tags *kmsg.Tags, b cluster.Broker) {
	setJSON(tags, tagBroker, brokerExtras{b.Epoch, b.ServiceAddress, b.Process, b.Storage, b.ControllerOnly, b.Leaving})
}

// brokerFrom returns a broker that lacks only its endpoints.
func brokerFrom(id int32, rack *string, tags *kmsg.Tags) (cluster.Broker, error) {
	e := brokerExtras{Epoch: cluster.UnknownBrokerEpoch}
	err := readJSON(tags, tagBroker, &e)
	return cluster.Broker{
		ID: cluster.BrokerID(id), Rack: orEmpty(rack), Epoch: e.Epoch, ServiceAddress: e.ServiceAddress,
		Process: e.Process, Storage: e.Storage, ControllerOnly: e.ControllerOnly, Leaving: e.Leaving,
	}, err
}

// extras is a set of a partition's fields.
type extras uint8

const (
	extraAnnotated extras = 1 << iota
	extraRecovering
	extraMove
	extraOffline
	extraSingleOwner

	// What each kind of message has no place for.
	roleExtras     = extraAnnotated | extraOffline | extraSingleOwner
	metadataExtras = extraAnnotated | extraRecovering | extraMove | extraSingleOwner
)

func extraIf(set bool, e extras) extras {
	if set {
		return e
	}
	return 0
}

// partitionExtras returns a record for each partition that has any of the wanted
// fields: its index as a uvarint, a byte of extras, and then as compact arrays the
// adding and removing replicas, and the offline ones, if that byte names them. For a
// shard, the lease and the release timeout follow, as uvarints of milliseconds. One
// tag a topic costs far less than one a partition.
func partitionExtras(partitions []cluster.Partition, wanted extras) (out []byte) {
	for i := range partitions {
		p := &partitions[i]
		has := wanted & (extraIf(p.Annotated, extraAnnotated) | extraIf(p.Recovering, extraRecovering) |
			extraIf(p.Moving(), extraMove) | extraIf(len(p.Offline) > 0, extraOffline) | extraIf(p.SingleOwner != nil, extraSingleOwner))
		if has == 0 {
			continue
		}
		out = append(kbin.AppendUvarint(out, uint32(i)), byte(has))
		if has&extraMove != 0 {
			out = appendIDs(appendIDs(out, p.Adding), p.Removing)
		}
		if has&extraOffline != 0 {
			out = appendIDs(out, p.Offline)
		}
		if has&extraSingleOwner != 0 {
			out = kbin.AppendUvarint(kbin.AppendUvarint(out, uint32(p.SingleOwner.Lease.Milliseconds())), uint32(p.SingleOwner.ReleaseTimeout.Milliseconds()))
		}
	}
	return out
}

func decodePartitionExtras(data []byte, partitions []cluster.Partition) error {
	r := stateReader{scanner: scanner{Reader: kbin.Reader{Src: data}, flexible: true}}
	for len(r.Src) > 0 {
		i, has := r.Uvarint(), extras(r.Int8())
		if uint64(i) >= uint64(len(partitions)) {
			return badTagError(tagPartitions)
		}
		p := &partitions[i]
		p.Annotated = has&extraAnnotated != 0
		p.Recovering = p.Recovering || has&extraRecovering != 0
		if has&extraMove != 0 {
			p.Adding, p.Removing = r.readIDs(), r.readIDs()
		}
		if has&extraOffline != 0 {
			p.Offline = r.readIDs()
		}
		if has&extraSingleOwner != 0 {
			p.SingleOwner = &cluster.SingleOwner{Lease: time.Duration(r.Uvarint()) * time.Millisecond, ReleaseTimeout: time.Duration(r.Uvarint()) * time.Millisecond}
		}
	}
	if !r.Ok() {
		return badTagError(tagPartitions)
	}
	return nil
}

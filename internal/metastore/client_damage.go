package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// HighestEpoch is the highest epoch that a stored state may have. It leaves the
// controller room to count on from there.
const HighestEpoch = math.MaxInt32 - 1<<20

// DamageKind is a way in which a topic's node or a state can be damaged.
type DamageKind uint8

// The kinds of damage.
const (
	// Unparsable is a topic's node or a state that cannot be parsed.
	Unparsable DamageKind = iota + 1
	// InvalidName is a node whose name no topic can have.
	InvalidName
	// EphemeralTopic is a topic's node that belongs to a session.
	EphemeralTopic
	// EphemeralFolder is a folder of partitions, or of one partition, that belongs to a session.
	EphemeralFolder
	// WrongID is a topic's node whose id is not the topic's own.
	WrongID
	// TooFewPartitions is a topic's node that does not list all of its partitions.
	TooFewPartitions
	// ExhaustedEpoch is a state with an epoch above [HighestEpoch].
	ExhaustedEpoch
	// RemovedState is a state that is missing although the partition had one.
	RemovedState
	// LostPage is a page of the compact layout that cannot be used. The partitions that it held
	// are listed, without replicas.
	LostPage
)

// Damage is why a topic or a partition is quarantined.
type Damage struct {
	Kind DamageKind
	// Subject names the damaged node, as a [cluster.Note] does.
	Subject string
	Cause   error
}

// inferred reports whether the damage is a contradiction between nodes. A change
// that was under way while they were read can look like one.
func (d *Damage) inferred() bool {
	return d != nil && (d.Kind == WrongID || d.Kind == TooFewPartitions || d.Kind == RemovedState)
}

// markDamaged keeps the first damage that is found in the topic's node.
func (t *StoredTopic) markDamaged(kind DamageKind, cause error) {
	if t.Damage == nil {
		t.Damage = &Damage{kind, t.nodePath(), cause}
	}
}

func (t *StoredTopic) markDamagedState(p cluster.PartitionID, kind DamageKind, cause error) {
	t.setDamagedState(p, &Damage{kind, layout.StatePath(t.Name, p), cause})
}

func (t *StoredTopic) setDamagedState(p cluster.PartitionID, d *Damage) {
	if t.DamagedStates == nil {
		t.DamagedStates = map[cluster.PartitionID]*Damage{}
	}
	t.DamagedStates[p] = d
}

// takeFolder returns a folder as a write over the topic must see it. An ephemeral one
// can hold nothing, so that write removes it first.
func (t *StoredTopic) takeFolder(at string, folder coord.Node) coord.Node {
	if folder.Owner == 0 {
		return withoutData(folder)
	}
	t.obstacles = append(t.obstacles, coord.Delete(at, folder.Version))
	return coord.Node{}
}

// markRemovedState judges a partition that has a folder and no state. Regent
// writes the two together, but Kafka's controller, which keeps no copy of the id,
// does not.
func (t *StoredTopic) markRemovedState(p cluster.PartitionID) {
	if !t.KeptID.IsZero() && !t.Deleting {
		t.markDamagedState(p, RemovedState, errors.New("it is missing, although the partition has had a state"))
	}
}

func decodeStoredTopic(name string, node coord.Node, deleting bool) *StoredTopic {
	t := &StoredTopic{Topic: cluster.Topic{Name: name}, Deleting: deleting, node: withoutData(node)}
	if err := cluster.ValidateTopicName(name); err != nil {
		t.markDamaged(InvalidName, err)
		return t
	}
	decoded, err := layout.DecodeTopic(node.Data)
	if err != nil {
		t.markDamaged(Unparsable, err)
		return t
	}
	if node.Owner != 0 {
		t.markDamaged(EphemeralTopic, errors.New("it is ephemeral, so it can have no partitions below it"))
	}
	t.ID, t.extra, t.Partitions = decoded.ID, decoded.Extra, make([]cluster.Partition, 0, len(decoded.Partitions))
	for i, a := range decoded.Partitions {
		t.addPartition(a)
		t.Partitions[i].SingleOwner = decoded.SingleOwner
	}
	return t
}

var errExhausted = fmt.Errorf("an epoch is above %d, which leaves no room to raise it", HighestEpoch)

func (j *Job) exhausted(s *cluster.PartitionState) bool {
	return s.LeaderEpoch > HighestEpoch || s.ControllerEpoch > HighestEpoch && j.Controller.Epoch <= HighestEpoch
}

func (j kafkaJob) decodeState(r partitionRef, node coord.Node) {
	if !node.Exists {
		return
	}
	state, extra, err := layout.DecodeState(node)
	switch {
	case err != nil:
		r.topic.markDamagedState(r.id, Unparsable, err)
	case j.exhausted(&state):
		r.topic.markDamagedState(r.id, ExhaustedEpoch, errExhausted)
	default:
		p := &r.topic.Partitions[r.id]
		if p.PartitionState = state; p.SingleOwner != nil {
			p.Assignment = meta.ShardAssignment(p.Assignment, state)
		}
		if extra == "" {
			return
		}
	}
	r.topic.setNodes(r.id, partitionNodes{hasFolder: true, state: withoutData(node), extra: extra})
}

// idOwners says which topic each id belongs to. Among several that claim one, a
// topic that keeps a copy of it comes first, and then the oldest.
func idOwners(topics []*StoredTopic) map[cluster.TopicID]*StoredTopic {
	owners := make(map[cluster.TopicID]*StoredTopic, len(topics))
	for _, t := range topics {
		id := cmp.Or(t.KeptID, t.ID)
		rival := owners[id]
		if rival == nil || rival.KeptID != t.KeptID && t.KeptID == id || rival.KeptID == t.KeptID && t.node.Created < rival.node.Created {
			owners[id] = t
		}
	}
	delete(owners, cluster.TopicID{})
	return owners
}

func markWrongIDs(topics []*StoredTopic) {
	owners := idOwners(topics)
	for _, t := range topics {
		id := cmp.Or(t.KeptID, t.ID)
		if !t.ID.IsZero() && t.ID != id {
			t.markDamaged(WrongID, fmt.Errorf("its topic_id is %v, but the topic's partitions were given out under %v", t.ID, id))
		} else if owner := owners[id]; owner != nil && owner != t {
			t.markDamaged(WrongID, fmt.Errorf("its id %v belongs to topic %s", id, owner.Name))
		}
	}
}

// markUnlistedPartitions looks for the partition after the last one that each topic lists.
func (j kafkaJob) markUnlistedPartitions(ctx context.Context, topics []*StoredTopic) error {
	var next []partitionRef
	for _, t := range topics {
		if t.Damage == nil && t.folder.Exists {
			next = append(next, partitionRef{t, cluster.PartitionID(len(t.Partitions))})
		}
	}
	return readEach(ctx, j.Job, "checking topics", next, partitionRef.folderPath, func(r partitionRef, folder coord.Node) {
		if folder.Exists {
			r.topic.markDamaged(TooFewPartitions, fmt.Errorf("it does not list partition %d, which the topic has", r.id))
		}
	})
}

// confirmDamage withdraws what was inferred about topics that were expanded,
// replaced or marked for deletion while they were read.
func (j kafkaJob) confirmDamage(ctx context.Context, topics []*StoredTopic) error {
	suspects := slices.DeleteFunc(slices.Clone(topics), func(t *StoredTopic) bool { return !t.Damage.inferred() && len(t.DamagedStates) == 0 })
	deleting, err := j.deleting(ctx, xslices.Map(suspects, func(t *StoredTopic) string { return t.Name }))
	if err != nil {
		return err
	}
	return readEach(ctx, j.Job, "checking topics", suspects, (*StoredTopic).nodePath, func(t *StoredTopic, now coord.Node) {
		if now.Created == t.node.Created && now.Version == t.node.Version && deleting[t.Name] == t.Deleting {
			return
		}
		if t.Damage.inferred() {
			t.Damage = nil
		}
		maps.DeleteFunc(t.DamagedStates, func(_ cluster.PartitionID, d *Damage) bool { return d.inferred() })
	})
}

func (j *Job) noteDamage(t *StoredTopic) {
	if t.Damage != nil {
		j.note(t.Name, t.Damage.Subject, t.Damage.Cause)
	}
	for _, d := range t.DamagedStates {
		if d != t.Damage {
			j.note(t.Name, d.Subject, d.Cause)
		}
	}
}

// WholeTopic stands in a result of [Quarantined] for a topic's own node.
const WholeTopic cluster.PartitionID = -1

// Quarantined returns the topics and partitions that a report names as damaged.
func Quarantined(report cluster.Report) (parts []cluster.TopicPartition) {
	for _, n := range report.Unreadable {
		if cluster.ValidateTopicName(n.Topic) != nil {
			continue
		}
		number := strings.TrimSuffix(strings.TrimPrefix(n.Subject, layout.PartitionsPath(n.Topic)+"/"), "/state")
		if p, err := strconv.ParseUint(number, 10, 31); err == nil {
			parts = append(parts, cluster.TopicPartition{Topic: n.Topic, Partition: cluster.PartitionID(p)})
		} else if n.Subject == layout.TopicPath(n.Topic) || path.Dir(n.Subject) == packed.Folder {
			parts = append(parts, cluster.TopicPartition{Topic: n.Topic, Partition: WholeTopic})
		}
	}
	return parts
}

// Remedy is how an operator ends the damage that a note reports.
type Remedy uint8

// The remedies for nodes that [Quarantined] does not return.
const (
	// NoRemedy is for a note that needs a topic's repair, or no command.
	NoRemedy Remedy = iota
	// Overwrite is for settings and requests, whose meaning only their author knows.
	Overwrite
	// Remove is for a registration, and for a node that can be no topic's.
	Remove
)

// RemedyFor says what to do by hand with the node that a note of
// [cluster.Report.Unreadable] has as its subject.
func RemedyFor(n cluster.Note) Remedy {
	switch parent := path.Dir(n.Subject); {
	case parent == layout.BrokerIDs, parent == layout.Candidates, parent == layout.Topics && cluster.ValidateTopicName(n.Topic) != nil:
		return Remove
	case n.Subject == layout.ReassignPartitions, n.Subject == layout.PreferredElection, parent == layout.SettingsFolder(cluster.EntityType(path.Base(parent))):
		return Overwrite
	}
	return NoRemedy
}

package kafkawire

import (
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// api is one kind of request that listeners serve.
type api struct {
	key            kmsg.Key
	oldest, newest int16
	class          cluster.Class
	shape          func(*scanner)
	serve          func(*exchange, kmsg.Request) kmsg.Response
}

// apis ends each range at Kafka 3.9's newest version. Those of the controller's
// requests begin where broker epochs do, with Kafka 2.2.
var apis = []api{
	{kmsg.Metadata, 0, 12, cluster.ClassQuery, (*scanner).metadata, typed(serveMetadata)},
	{kmsg.LeaderAndISR, 2, 7, cluster.ClassControl, (*scanner).leaderAndISR, typed(serveLeaderAndISR)},
	{kmsg.StopReplica, 1, 4, cluster.ClassControl, (*scanner).stopReplica, typed(serveStopReplica)},
	{kmsg.UpdateMetadata, 5, 8, cluster.ClassControl, (*scanner).updateMetadata, typed(serveUpdateMetadata)},
	{kmsg.ControlledShutdown, 1, 3, cluster.ClassMember, (*scanner).controlledShutdown, typed(serveControlledShutdown)},
	{kmsg.CreateTopics, 0, 7, cluster.ClassAdmin, (*scanner).createTopics, typed(serveCreateTopics)},
	{kmsg.DeleteTopics, 0, 6, cluster.ClassAdmin, (*scanner).deleteTopics, typed(serveDeleteTopics)},
	{kmsg.DescribeConfigs, 0, 4, cluster.ClassQuery, (*scanner).describeConfigs, typed(serveDescribeConfigs)},
	{kmsg.AlterConfigs, 0, 2, cluster.ClassSettings, (*scanner).alterConfigs, typed(serveAlterConfigs)},
	{kmsg.CreatePartitions, 0, 3, cluster.ClassAdmin, (*scanner).createPartitions, typed(serveCreatePartitions)},
	{kmsg.ElectLeaders, 0, 2, cluster.ClassAdmin, (*scanner).electLeaders, typed(serveElectLeaders)},
	{kmsg.IncrementalAlterConfigs, 0, 1, cluster.ClassSettings, (*scanner).incrementalAlterConfigs, typed(serveIncrementalAlterConfigs)},
	{kmsg.AlterPartitionAssignments, 0, 0, cluster.ClassAdmin, (*scanner).reassign, typed(serveReassign)},
	{kmsg.ListPartitionReassignments, 0, 0, cluster.ClassControllerQuery, (*scanner).listReassignments, typed(serveListReassignments)},
	{kmsg.AlterPartition, 0, 3, cluster.ClassMember, (*scanner).alterPartition, typed(serveAlterPartition)},
	{kmsg.DescribeCluster, 0, 1, cluster.ClassQuery, (*scanner).describeCluster, typed(serveDescribeCluster)},
	{kmsg.AllocateProducerIDs, 0, 0, cluster.ClassMember, (*scanner).allocateProducerIDs, typed(serveAllocateProducerIDs)},
	{kmsg.DescribeLogDirs, 0, 4, cluster.ClassQuery, (*scanner).partitionLists, typed(serveDescribeLogDirs)},
	// librdkafka ignores a refusal of the older versions, and reports an empty list.
	{kmsg.DescribeACLs, 3, 3, cluster.ClassQuery, (*scanner).acl, typed(refuseDescribeACLs)},
	{kmsg.CreateACLs, 0, 3, cluster.ClassQuery, (*scanner).acls, typed(refuseCreateACLs)},
	{kmsg.DeleteACLs, 0, 3, cluster.ClassQuery, (*scanner).acls, typed(refuseDeleteACLs)},
	{kmsg.DescribeClientQuotas, 0, 1, cluster.ClassQuery, (*scanner).describeQuotas, typed(refuseDescribeQuotas)},
	{kmsg.AlterClientQuotas, 0, 1, cluster.ClassQuery, (*scanner).alterQuotas, typed(refuseAlterQuotas)},
	{kmsg.BrokerHeartbeat, 0, 0, cluster.ClassPeer, (*scanner).heartbeat, typed(serveHeartbeat)},
	{kmsg.DescribeQuorum, 0, 0, cluster.ClassAdmin, (*scanner).describeQuorum, typed(serveBalancer)},
}

// borrowed has the keys that do not mean here what they mean in Kafka, and so are not advertised.
var borrowed = []kmsg.Key{kmsg.BrokerHeartbeat, kmsg.DescribeQuorum}

// apiVersions stands apart from apis because it reads them.
var apiVersions = api{kmsg.ApiVersions, 0, newestAPIVersions, cluster.ClassQuery, (*scanner).apiVersions, typed(serveAPIVersions)}

const newestAPIVersions = 4

func typed[Q kmsg.Request](serve func(*exchange, Q) kmsg.Response) func(*exchange, kmsg.Request) kmsg.Response {
	return func(x *exchange, req kmsg.Request) kmsg.Response { return serve(x, req.(Q)) }
}

func apiFor(key kmsg.Key, version int16) (api, bool) {
	found := apiVersions
	for _, a := range apis {
		if a.key == key {
			found = a
		}
	}
	return found, found.key == key && found.oldest <= version && version <= found.newest
}

// Kafka's codes that only the encoding needs.
const (
	codeReplicaNotAvailable    = 9
	codeUnsupportedVersion     = 35
	codeMismatchedEndpointType = 114
)

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

// unsupportedVersion answers a newer ApiVersions in the layout of version 0.
func unsupportedVersion() *kmsg.ApiVersionsResponse {
	out := kmsg.NewPtrApiVersionsResponse()
	out.ErrorCode = codeUnsupportedVersion
	out.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: kmsg.ApiVersions.Int16(), MaxVersion: newestAPIVersions}}
	return out
}

func serveAPIVersions(x *exchange, in *kmsg.ApiVersionsRequest) kmsg.Response {
	if in.Version >= 3 && (!softwareName.MatchString(in.ClientSoftwareName) || !softwareName.MatchString(in.ClientSoftwareVersion)) {
		x.refuse(cluster.ErrInvalidRequest)
	}
	out := unsupportedVersion()
	out.ErrorCode = codeOf(x.err)
	for _, a := range apis {
		if !slices.Contains(borrowed, a.key) {
			out.ApiKeys = append(out.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.oldest, MaxVersion: a.newest})
		}
	}
	return out
}

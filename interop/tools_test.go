//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/planfile"
	"github.com/regent/regent/internal/schema"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

// toolRig is a Regent cluster of three brokers, with Kafka's tools pointed at it.
type toolRig struct {
	*rig
	kafka     kafkatest.Release
	nodes     []*regent.Node
	bootstrap string
	// hold keeps followers out of ISRs, and so moves from finishing.
	hold *atomic.Bool
}

// newToolRig starts nodes that declare Kafka's settings, as those of the regent command do.
func newToolRig(t *testing.T, kind testserver.Kind) toolRig {
	r := toolRig{rig: newRig(t, testserver.Shared(t, kind).Open(t)), hold: new(atomic.Bool)}
	admit := func(cluster.TopicPartition, cluster.BrokerID) bool { return !r.hold.Load() }
	for id := range cluster.BrokerID(3) {
		// The last node is not the controller, so the tools have to find that.
		n := r.startNode(regent.Config{ID: id + 1, Handler: broker.Dataless{Admit: admit}, Schema: schema.Kafka()})
		r.nodes, r.bootstrap = append(r.nodes, n), n.Address()
		r.untilController(1)
		r.until("the node knows its peers", func() bool { return len(n.Metadata().Brokers) == int(id)+1 })
	}
	return r
}

// untilKnown waits until whichever node a client asks has that many partitions of a topic.
func (r toolRig) untilKnown(topic string, partitions int) {
	for _, n := range r.nodes {
		r.until("every node knows "+topic, func() bool {
			return slices.ContainsFunc(n.Metadata().Topics, func(t cluster.Topic) bool { return t.Name == topic && len(t.Partitions) == partitions })
		})
	}
}

// kafka4 is the release whose tools are tested beside those of the last one with ZooKeeper.
const kafka4 = "4.2.2"

func TestKafkaTools(t *testing.T) {
	for _, kind := range testserver.Kinds() {
		useTools(t, kafkatest.Pinned(t), kind, toolUses())
	}
}

// The tools speak only to nodes, so one store is enough for a second release of them.
func TestKafka4Tools(t *testing.T) {
	uses := toolUses()
	uses["refusals"] = useRefusals
	useTools(t, kafkatest.Fetch(t, kafka4), testserver.Etcd, uses)
}

func toolUses() map[string]func(toolRig) {
	return map[string]func(toolRig){"topics": useTopics, "reassign and elect": useReassign, "roll back": useRollback, "configs": useConfigs}
}

func useTools(t *testing.T, kafka kafkatest.Release, kind testserver.Kind, uses map[string]func(toolRig)) {
	for name, use := range uses {
		t.Run(string(kind)+"/"+name, func(t *testing.T) {
			t.Parallel()
			r := newToolRig(t, kind)
			r.kafka = kafka
			use(r)
		})
	}
}

// noLogger is how Kafka 4 says that its jars, as Maven gives them, come without a logger.
var noLogger = regexp.MustCompile(`(?m)^SLF4J: .*\n`)

func (r toolRig) try(tool, args string) (string, error) {
	out, err := r.kafka.Tool(r.t, tool, append([]string{"--bootstrap-server", r.bootstrap}, strings.Fields(args)...)...)
	return noLogger.ReplaceAllString(out, ""), err
}

func (r toolRig) run(tool, args string) string {
	r.t.Helper()
	out, err := r.try(tool, args)
	require.NoError(r.t, err, "%s:\n%s", args, out)
	require.NotRegexp(r.t, "WARN|ERROR|Exception", out, args)
	return out
}

func (r toolRig) file(content string) string {
	path := filepath.Join(r.t.TempDir(), "file.json")
	require.NoError(r.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (r toolRig) settings(kind cluster.EntityType, name string) cluster.Settings {
	settings, err := r.Settings(r.t.Context(), cluster.Entity{Type: kind, Name: name})
	require.NoError(r.t, err)
	return settings
}

func useTopics(r toolRig) {
	const tool = kafkatest.TopicsTool
	t := r.t
	assert.Contains(t, r.run(tool, "--create --topic orders --partitions 2 --replication-factor 3 --config retention.ms=1000"), "Created topic orders")
	out, err := r.try(tool, "--create --topic wide --replication-factor 4")
	assert.Error(t, err)
	assert.Contains(t, out, "replication factor 4 is larger than the number of available brokers")
	r.run(tool, "--alter --topic orders --partitions 3")
	assert.Equal(t, "orders\n", r.run(tool, "--list"))

	topic := r.describe("orders").Topics[0]
	out = r.run(tool, "--describe --topic orders")
	assert.Regexp(t, `TopicId: `+topic.ID.String()+`\s+PartitionCount: 3\s+ReplicationFactor: 3\s+Configs: retention.ms=1000\n`, out)
	for _, p := range topic.Partitions {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Replicas), "[]"), " ", ",")
		assert.Contains(t, out, fmt.Sprintf("Partition: %d\tLeader: %d\tReplicas: %s\tIsr: %[3]s", p.ID, p.Leader, list))
	}
	r.run(tool, "--delete --topic orders")
	r.untilDeleted("orders")
}

func useReassign(r toolRig) {
	const tool = kafkatest.ReassignTool
	t, tp := r.t, first("orders")
	r.create(tp.Topic, ids{1, 2})
	out := r.run(tool, "--generate --broker-list 2,3 --topics-to-move-json-file "+r.file(`{"version":1,"topics":[{"topic":"orders"}]}`))
	assert.Regexp(t, `(?s)"replicas":\[1,2\].*Proposed.*"replicas":\[(2,3|3,2)\]`, out)

	plan := " --reassignment-json-file " + r.file(`{"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[3,1]}]}`)
	r.hold.Store(true)
	r.move(tp, 3, 1)
	assert.Contains(t, r.run(tool, "--list"), "orders-0: replicas: 3,1,2. adding: 3. removing: 2.")
	assert.Contains(t, r.run(tool, "--cancel"+plan), "Successfully cancelled")
	r.untilMoved(tp, 1, 2)

	r.hold.Store(false)
	assert.Contains(t, r.run(tool, "--execute --throttle 1000000"+plan), "Successfully started")
	assert.Equal(t, "1000000", r.settings(cluster.BrokerEntity, "3")["follower.replication.throttled.rate"])
	r.untilMoved(tp, 3, 1)
	assert.Contains(t, r.run(tool, "--verify"+plan), "orders-0 is completed")
	assert.Empty(t, r.settings(cluster.BrokerEntity, "3"))
	assert.Empty(t, r.settings(cluster.TopicEntity, tp.Topic))

	r.untilState(tp, 1, 1, 3)
	assert.Contains(t, r.run(kafkatest.LeaderElectionTool, "--election-type preferred --all-topic-partitions"), "Successfully completed leader election")
	r.untilState(tp, 3, 1, 3)
}

// useRollback runs the plan that the tool proposes, and then the one that it prints to undo that.
func useRollback(r toolRig) {
	const tool = kafkatest.ReassignTool
	t, tp := r.t, first("orders")
	printedPlans := regexp.MustCompile(`(?m)^\{.*\}$`)
	r.create(tp.Topic, ids{1})
	r.untilKnown(tp.Topic, 1)
	plans := printedPlans.FindAllString(r.run(tool, "--generate --broker-list 3 --topics-to-move-json-file "+r.file(`{"version":1,"topics":[{"topic":"orders"}]}`)), -1)
	require.Len(t, plans, 2)
	rollback := printedPlans.FindString(r.run(tool, "--execute --reassignment-json-file "+r.file(plans[1])))
	r.untilMoved(tp, 3)

	assert.JSONEq(t, plans[0], rollback)
	_, err := planfile.ParsePlan([]byte(rollback))
	assert.NoError(t, err, "the regent command can run it too")
	assert.Contains(t, r.run(tool, "--execute --reassignment-json-file "+r.file(rollback)), "Successfully started")
	r.untilMoved(tp, 1)
	assert.Contains(t, r.run(tool, "--verify --reassignment-json-file "+r.file(rollback)), "orders-0 is completed")
}

func useRefusals(r toolRig) {
	const aclTool, noACLs, noQuotas = "org.apache.kafka.tools.AclCommand", "Regent has no access lists", "Regent has no client quotas"
	for _, c := range []struct{ tool, args, want string }{
		{aclTool, "--list", noACLs},
		{aclTool, "--add --allow-principal User:u --operation Read --topic t", noACLs},
		{aclTool, "--remove --force --allow-principal User:u --operation Read --topic t", noACLs},
		{kafkatest.ConfigsTool, "--describe --entity-type clients", noQuotas},
		{kafkatest.ConfigsTool, "--alter --user u --add-config producer_byte_rate=1", noQuotas},
	} {
		out, err := r.try(c.tool, c.args)
		assert.Error(r.t, err, c.args)
		assert.Contains(r.t, out, c.want, c.args)
	}
}

func useConfigs(r toolRig) {
	const tool = kafkatest.ConfigsTool
	t := r.t
	r.create("orders", ids{1, 2})
	r.run(tool, "--alter --topic orders --add-config min.insync.replicas=2,retention.ms=5000")
	r.run(tool, "--alter --topic orders --delete-config retention.ms")
	assert.Equal(t, cluster.Settings{"min.insync.replicas": "2"}, r.settings(cluster.TopicEntity, "orders"))
	assert.Contains(t, r.run(tool, "--describe --topic orders"), "min.insync.replicas=2 ")
	assert.Contains(t, r.run(tool, "--describe --topic orders --all"), "cleanup.policy=delete ")
	r.run(tool, "--alter --broker 2 --add-config log.cleaner.threads=2,ssl.keystore.password=s3cret")
	out := r.run(tool, "--describe --broker 2")
	assert.Contains(t, out, "log.cleaner.threads=2 ")
	assert.Contains(t, out, "ssl.keystore.password=null sensitive=true")
	assert.NotContains(t, out, "s3cret")
	r.run(tool, "--alter --broker-defaults --add-config unclean.leader.election.enable=true")
	assert.Equal(t, cluster.Settings{cluster.SettingUncleanElection: "true"}, r.settings(cluster.BrokerEntity, cluster.DefaultEntity))
}

//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

// toolRig is a Regent cluster of three brokers, with Kafka's tools pointed at it.
type toolRig struct {
	*rig
	kafka     kafkatest.Release
	bootstrap string
	// hold keeps followers out of ISRs, and so moves from finishing.
	hold *atomic.Bool
}

func TestKafkaTools(t *testing.T) {
	kafka := kafkatest.Pinned(t)
	for _, kind := range testserver.Kinds() {
		for name, use := range map[string]func(toolRig){"topics": useTopics, "reassign and elect": useReassign, "configs": useConfigs} {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				t.Parallel()
				r := toolRig{rig: newRig(t, testserver.Shared(t, kind).Open(t)), kafka: kafka, hold: new(atomic.Bool)}
				admit := func(cluster.TopicPartition, cluster.BrokerID) bool { return !r.hold.Load() }
				for id := range cluster.BrokerID(3) {
					// The last node is not the controller, so the tools have to find that.
					n := r.startNode(regent.Config{ID: id + 1, Handler: broker.Dataless{Admit: admit}})
					r.bootstrap = n.Address()
					r.untilController(1)
					r.until("the node knows its peers", func() bool { return len(n.Metadata().Brokers) == int(id)+1 })
				}
				use(r)
			})
		}
	}
}

func (r toolRig) try(tool, args string) (string, error) {
	return r.kafka.Tool(r.t, tool, append([]string{"--bootstrap-server", r.bootstrap}, strings.Fields(args)...)...)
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
	assert.Contains(t, out, "InvalidReplicationFactorException")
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

func useConfigs(r toolRig) {
	const tool = kafkatest.ConfigsTool
	t := r.t
	r.create("orders", ids{1, 2})
	r.run(tool, "--alter --topic orders --add-config min.insync.replicas=2,retention.ms=5000")
	r.run(tool, "--alter --topic orders --delete-config retention.ms")
	assert.Equal(t, cluster.Settings{"min.insync.replicas": "2"}, r.settings(cluster.TopicEntity, "orders"))
	assert.Contains(t, r.run(tool, "--describe --topic orders"), "min.insync.replicas=2 ")
	r.run(tool, "--alter --broker 2 --add-config log.cleaner.threads=2")
	assert.Contains(t, r.run(tool, "--describe --broker 2"), "log.cleaner.threads=2 ")
	r.run(tool, "--alter --broker-defaults --add-config unclean.leader.election.enable=true")
	assert.Equal(t, cluster.Settings{cluster.SettingUncleanElection: "true"}, r.settings(cluster.BrokerEntity, cluster.DefaultEntity))
}

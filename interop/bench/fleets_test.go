//go:build interop

package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

// buildCommand builds a command of this module.
func buildCommand(t testing.TB, path string) (binary string) {
	binary = filepath.Join(t.TempDir(), filepath.Base(path))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, filepath.Join("..", "..", path)).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

// commandFleet runs a command for each member, with the arguments for its id and address.
func commandFleet(t testing.TB, size int, binary string, args func(id, address string) []string) *fleet {
	return newFleet(t, size, func(id cluster.BrokerID) (string, func() *kafkatest.Process) {
		address := testserver.FreeAddr(t)
		args := args(fmt.Sprint(id), address)
		return address, func() *kafkatest.Process {
			return kafkatest.Spawn(t, fmt.Sprint("node ", id), exec.Command(binary, args...))
		}
	})
}

// regentFleet is the regent command's brokers, on default settings.
func regentFleet(t testing.TB, server *testserver.Server) *fleet {
	url := server.URL()
	return commandFleet(t, brokerCount, buildCommand(t, "cmd/regent"), func(id, address string) []string {
		return []string{"broker", "--store", url, "--id", id, "--listen", address}
	})
}

// brokerJVM has the flags of Kafka's start script.
var brokerJVM = strings.Fields("-Xms1g -Xmx1g -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 -XX:MaxInlineLevel=15")

// kafkaFleet is Kafka on ZooKeeper, with the given session timeout unless that is zero.
func kafkaFleet(t testing.TB, timeout time.Duration) *fleet {
	settings := map[string]string{"zookeeper.session.timeout.ms": "", "num.network.threads": "", "num.io.threads": "", "background.threads": ""}
	if timeout > 0 {
		settings["zookeeper.session.timeout.ms"] = fmt.Sprint(timeout.Milliseconds())
		settings["zookeeper.connection.timeout.ms"] = "60000" // It would follow the session's, which is too short for a start.
	}
	c := kafkatest.NewCluster(t, kafkatest.Options{ZooKeeper: startServer(t, testserver.ZooKeeper), JVM: brokerJVM, LogLevel: "WARN", Settings: settings})
	return newFleet(t, brokerCount, func(id cluster.BrokerID) (string, func() *kafkatest.Process) {
		b := c.NewBroker(id, nil)
		return b.Addr, func() *kafkatest.Process {
			b.Launch()
			return b.Process
		}
	})
}

// kraftVoters is how many of KRaft's brokers, from id 1, are also controllers.
const kraftVoters = 3

// kraftFleet is Kafka in KRaft mode, with the given session timeout unless that is zero.
func kraftFleet(t testing.TB, timeout time.Duration) *fleet {
	release := kafkatest.Fetch(t, kraftVersion)
	var voterAddresses, voters []string
	for i := range kraftVoters {
		voterAddresses = append(voterAddresses, testserver.FreeAddr(t))
		voters = append(voters, fmt.Sprintf("%d@%s", i+1, voterAddresses[i]))
	}
	f := newFleet(t, brokerCount, func(id cluster.BrokerID) (string, func() *kafkatest.Process) {
		address, dir := testserver.FreeAddr(t), t.TempDir()
		roles, listeners := "broker", "PLAINTEXT://"+address
		if id <= kraftVoters {
			roles, listeners = roles+",controller", listeners+",CONTROLLER://"+voterAddresses[id-1]
		}
		lines := []string{
			"process.roles=" + roles, fmt.Sprint("node.id=", id), "listeners=" + listeners, "log.dirs=" + filepath.Join(dir, "logs"),
			"controller.quorum.voters=" + strings.Join(voters, ","), "controller.listener.names=CONTROLLER",
			// These shorten a start and the recovery between two runs, as they do for Kafka on ZooKeeper.
			"log.cleaner.enable=false", "log.index.size.max.bytes=65536", "replica.fetch.backoff.ms=100", "auto.leader.rebalance.enable=false",
		}
		if timeout > 0 {
			lines = append(lines, fmt.Sprint("broker.session.timeout.ms=", timeout.Milliseconds()), fmt.Sprint("broker.heartbeat.interval.ms=", timeout.Milliseconds()/6))
		}
		properties := filepath.Join(dir, "server.properties")
		require.NoError(t, os.WriteFile(properties, []byte(strings.Join(lines, "\n")), 0o600))
		out, err := release.Tool(t, "kafka.tools.StorageTool", "format", "--cluster-id", kraftCluster, "--config", properties)
		require.NoError(t, err, out)
		return address, func() *kafkatest.Process {
			return kafkatest.Spawn(t, fmt.Sprint("KRaft node ", id), release.Command(context.Background(), t, brokerJVM, "WARN", "kafka.Kafka", properties))
		}
	})
	f.controller = func() (cluster.BrokerID, error) { return quorumLeader(t, f.members[0].address) }
	return f
}

// quorumLeader is needed because KRaft's metadata names a random broker as the controller.
func quorumLeader(t testing.TB, address string) (cluster.BrokerID, error) {
	conn, err := dialRaw(t, address)
	if err != nil {
		return cluster.NoBroker, err
	}
	defer func() { _ = conn.Close() }()
	answer, err := conn.call(&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
	}})
	if err != nil {
		return cluster.NoBroker, err
	}
	resp := answer.(*kmsg.DescribeQuorumResponse)
	if len(resp.Topics) == 0 {
		return cluster.NoBroker, fmt.Errorf("the quorum is not described: code %d", resp.ErrorCode)
	}
	quorum := resp.Topics[0].Partitions[0]
	return cluster.BrokerID(quorum.LeaderID), kerr.ErrorForCode(quorum.ErrorCode)
}

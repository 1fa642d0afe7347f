//go:build interop

package interop

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

var runs = flag.Int("runs", 10, "how often the producer test goes through its failures")

// buildRegent builds the command as this test was built, so that they share the build cache.
func buildRegent(t *testing.T) string {
	binary := filepath.Join(t.TempDir(), "regent")
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s", "-o", binary, "../cmd/regent")
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" "+cmp.Or(os.Getenv("REGENT_RACE_FLAGS"), "-race"))
	}
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

func TestRegentControlsKafkaBrokers(t *testing.T) {
	c := kafkatest.NewCluster(t, kafkatest.Options{ClientListener: true})
	controller := kafkatest.Spawn(t, "regent", exec.Command(buildRegent(t), "broker", "--store", c.URL, "--role", "controller",
		"--id", fmt.Sprint(regentID), "--listen", testserver.FreeAddr(t), "--session-timeout", "60s", "--auto-rebalance=false"))
	r := newRig(t, c.Store)
	r.untilController(regentID)
	brokers := c.Start(1, 2, 3)

	total := 0
	for run := range *runs {
		// The brokers take turns to crash, to shut down, and to be all that is left.
		crashed, stopped, survivor := brokers[run%3], brokers[(run+1)%3], brokers[(run+2)%3]
		a, b, s := crashed.ID, stopped.ID, survivor.ID
		topic, other := fmt.Sprint("orders", run), fmt.Sprint("other", run)
		moved := cluster.TopicPartition{Topic: topic, Partition: 3}
		r.create(topic, ids{a, b, s}, ids{b, s, a}, ids{s, a, b}, ids{b, s, a})
		r.move(moved, b, s) // which leaves a broker to move to
		r.create(other, ids{s, b})
		traffic := startTraffic(t, brokers, topic, 4)

		crashed.Crash()
		r.untilState(first(topic), b, b, s)
		traffic.awaitProgress()

		stopped.Terminate(t)
		require.Contains(t, stopped.Log(), "Controlled shutdown request returned successfully")
		r.untilState(first(topic), s, s)
		traffic.awaitProgress()

		require.True(t, holds(stopped, first(other)))
		r.delete(other)
		restart(crashed, stopped)
		r.move(moved, a, b)
		r.untilMoved(moved, a, b)
		r.untilDropped(moved, survivor)
		r.untilDeleted(other)
		r.untilDropped(first(other), brokers...)
		r.untilInSync(topic)

		// Reading from the brokers that were away shows that they caught up.
		_, err := r.ElectLeaders(t.Context(), cluster.PreferredElection)
		require.NoError(t, err)
		r.untilState(first(topic), a, a, b, s)
		acked := traffic.verify()
		t.Logf("run %d: %d records acknowledged and read", run+1, acked)
		total += acked
		r.delete(topic)
		r.untilDeleted(topic)
	}
	require.EqualValues(t, 1, r.describe().ControllerEpoch, "Regent was the controller throughout")
	controller.Terminate(t)
	code, _ := controller.ExitCode()
	require.Zero(t, code)
	fmt.Printf("Kafka %s brokers under Regent: %d runs, %d records acknowledged, all read back\n", c.Version, *runs, total)
}

// TestOlderBrokers uses a protocol under which leaders write ISRs to the store themselves.
func TestOlderBrokers(t *testing.T) {
	c := kafkatest.NewCluster(t, kafkatest.Options{ClientListener: true, Settings: map[string]string{"inter.broker.protocol.version": "2.6"}})
	r := newRig(t, c.Store)
	r.startNode(regent.Config{ID: regentID, Role: regent.RoleController})
	r.untilController(regentID)
	brokers := c.Start(1, 2)
	tp := first("orders")
	r.create(tp.Topic, ids{1})
	traffic := startTraffic(t, brokers, tp.Topic, 1)

	// Only a notice can tell the controller that this move is finished.
	r.move(tp, 1, 2)
	r.untilMoved(tp, 1, 2)
	r.until("the notices are gone", func() bool {
		notices, err := c.Session.Children(t.Context(), layout.ISRChanges)
		return err == nil && len(notices) == 0
	})
	results, err := c.Session.Commit(t.Context(), coord.CreateSequential(layout.ISRChanges+"/isr_change_", layout.EncodePartitionList(nil)))
	require.NoError(t, err)
	require.NotEqual(t, layout.ISRChanges+"/isr_change_0000000000", results[0].Path, "the leader wrote no notice")

	brokers[0].Terminate(t)
	require.Contains(t, brokers[0].Log(), "Controlled shutdown request returned successfully")
	r.untilState(tp, 2, 2)
	traffic.awaitProgress()
	restart(brokers[0])
	r.untilState(tp, 2, 1, 2)

	// The leader holds its notice back for seconds, so the controller still knows the old ISR.
	brokers[1].Crash()
	r.untilState(tp, 1, 1)
	traffic.verify()
}

//go:build unix

package main

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
)

func (s *site) leaders(t require.TestingT, topic string) (leaders ids) {
	for _, p := range s.partitions(t, topic) {
		leaders = append(leaders, p.Leader)
	}
	return leaders
}

func (s *site) awaitInSync() {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Empty(c, s.status(c).UnderReplicated) })
}

func TestBrokersStartedAtOnceElectOneController(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		for _, p := range []*process{s.spawnBroker(1), s.spawnBroker(2), s.spawnBroker(3)} {
			p.awaitText("is serving")
		}
		s.ok(t, "topics", "create", "t", "--partitions", "6", "--replication-factor", "3")
		assert.EqualValues(t, 1, s.status(t).ControllerEpoch)
		s.awaitServed()

		watch := spawn(t, nil, "status", "--watch", "--interval=50ms", "--store", s.url)
		watch.awaitText("(epoch 1)")
		assert.Contains(t, s.ok(t, "elect", "controller"), "epoch 2")
		watch.awaitText("(epoch 2)")
		watch.signal(syscall.SIGINT)
		assert.Zero(t, watch.wait())
		assert.NotContains(t, watch.stdout.String(), "\x1b", "a pipe gets no colour")
		s.awaitServed()
	})
}

func TestSIGTERMHandsOverFirst(t *testing.T) {
	onOneStore(t, testserver.Postgres, func(t *testing.T, s *site) {
		s.startThree()
		s.ok(t, "topics", "create", "t", "--replica-assignment", "1:2,2:3,3:1")
		assert.Contains(t, s.ok(t, "brokers", "safe-to-stop", "2"), "safe to stop")

		// Broker 2 asks the controller, and broker 1 is the controller.
		s.brokers[2].signal(syscall.SIGTERM)
		require.Zero(t, s.brokers[2].wait())
		assert.Equal(t, ids{1, 3, 3}, s.leaders(t, "t"))
		s.brokers[1].awaitText("a broker is shutting down")
		code, stdout, _ := s.run("", "brokers", "safe-to-stop", "1")
		assert.Equal(t, 1, code)
		assert.Contains(t, stdout, "t-0")
		s.spawnBroker(2)
		s.awaitInSync()

		s.brokers[1].signal(syscall.SIGTERM)
		require.Zero(t, s.brokers[1].wait())
		assert.Equal(t, ids{2, 3, 3}, s.leaders(t, "t"))
		assert.False(t, s.status(t).Brokers[0].Live, "its registration goes with it")
		s.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 2, s.status(c).ControllerEpoch) })
		s.awaitServed()

		// A partition with nowhere to go does not hold up the exit.
		s.brokers[2].signal(syscall.SIGTERM)
		require.Zero(t, s.brokers[2].wait())
		assert.Contains(t, s.brokers[2].stderr.String(), "t-0")
	})
}

func TestKilledBrokerTakesItsIDAgainAtOnce(t *testing.T) {
	killAndRestart(t, testserver.Etcd, "replaced the registration", "--session-timeout=1m")
}

func TestKilledBrokerWithoutDetectionWaitsOutItsRegistration(t *testing.T) {
	killAndRestart(t, testserver.ZooKeeper, "still registered", "--session-timeout=8s", "--detect-failures=false")
}

func killAndRestart(t *testing.T, kind testserver.Kind, logged string, flags ...string) {
	onOneStore(t, kind, func(t *testing.T, s *site) {
		s.startThree(flags...)
		s.ok(t, "topics", "create", "t", "--replica-assignment", "1:3:2,2:1:3")
		first := s.status(t).Brokers[0]

		s.brokers[1].signal(syscall.SIGKILL)
		s.brokers[1].wait()
		again := s.spawnBroker(1)
		s.ok(t, "topics", "create", "u", "--replica-assignment", "2:3") // outlasts the failover
		again.awaitText("is serving")
		assert.Contains(t, again.stderr.String(), logged)

		s.eventually(func(c *assert.CollectT) { assert.Equal(c, ids{3, 2}, s.leaders(c, "t")) })
		s.awaitInSync()
		status := s.status(t)
		assert.EqualValues(t, 2, status.ControllerEpoch)
		assert.Greater(t, status.Brokers[0].Epoch, first.Epoch)
		s.awaitServed()
		s.eventually(func(c *assert.CollectT) { assert.Contains(c, s.ok(c, "topics", "describe", "t"), "Recent decisions") })
	})
}

func TestSecondBrokerWithALiveIDFails(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.spawnBroker(1, shortSession).awaitText("is serving")
		before := s.tree(t, "/brokers/ids")
		second := spawn(t, nil, "broker", "--store", s.url, "--id=1", "--listen", testserver.FreeAddr(t), shortSession)
		assert.Equal(t, 1, second.wait())
		assert.Contains(t, second.stderr.String(), "still registered")
		assert.Equal(t, before, s.tree(t, "/brokers/ids"))
	})
}

func TestPausedControllerChangesNothing(t *testing.T) {
	onOneStore(t, testserver.Etcd, func(t *testing.T, s *site) {
		// Holding no replica, broker 1 has no reason of its own to change a partition.
		s.startThree(shortSession)
		s.ok(t, "topics", "create", "t", "--replica-assignment", "2:3,3:2")
		s.ok(t, "topics", "create", "old", "--replica-assignment", "2:3")

		s.brokers[1].signal(syscall.SIGSTOP)
		// All of this is waiting for the paused controller when it resumes.
		s.ok(t, "store", "set", "/admin/delete_topics/old", "")
		s.ok(t, "store", "set", "/admin/reassign_partitions", `{"partitions":[{"topic":"t","partition":0,"replicas":[3]}]}`)
		s.ok(t, "store", "set", "/brokers/topics/v", `{"version":1,"partitions":{"0":[3,2]}}`)
		s.ok(t, "topics", "create", "u", "--replica-assignment", "2:3")
		s.eventually(func(c *assert.CollectT) {
			assert.Equal(c, "t\nu\nv\n", s.ok(c, "store", "ls", "/brokers/topics"))
			assert.Equal(c, []ids{{3}, {3, 2}}, s.replicas(c, "t"))
			assert.Equal(c, "delete_topics\n", s.ok(c, "store", "ls", "/admin"))
			assert.Equal(c, ids{3}, s.leaders(c, "v"))
		})
		s.awaitServed()
		governed := []string{"/brokers/topics", "/admin", "/config/topics", "/controller", "/controller_epoch"}
		before := s.tree(t, governed...)

		s.brokers[1].signal(syscall.SIGCONT)
		s.eventually(func(c *assert.CollectT) {
			assert.False(c, slices.ContainsFunc(s.status(c).Brokers, func(b client.Broker) bool { return !b.Live }))
		})
		s.awaitServed()
		assert.Equal(t, before, s.tree(t, governed...))
		status := s.status(t)
		assert.NotEqual(t, cluster.BrokerID(1), status.Controller)
		assert.EqualValues(t, 2, status.ControllerEpoch)
		assert.EqualValues(t, 2, s.partitions(t, "u")[0].ControllerEpoch)

		s.ok(t, "topics", "create", "w", "--replica-assignment", "1:2")
		s.awaitServed()
	})
}

package regenttest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// serverTimeout is the session timeout on a server that really expires sessions.
const serverTimeout = 3 * time.Second

func outageTests() []clusterTest {
	return []clusterTest{
		{"a broker that dies in an outage is noticed after it", func(s *story) { storeStopped(s, s.pretend(), shortTimeout) }},
		{"a freeze that expires everyone moves no leader", func(s *story) { storeFrozen(s, s.pretend(), shortTimeout, 3*shortTimeout/2) }},
		{"an outage that expires some moves no leader", someExpired},
		{"a controller that was briefly cut off catches up", brieflyCutOff},
	}
}

func serverTests() []clusterTest {
	return slices.Concat(
		[]clusterTest{{"a broker that dies while the server is down is noticed", func(s *story) { storeStopped(s, s.server, serverTimeout) }}},
		variants("a frozen server moves no leader", func(s *story, d time.Duration) { storeFrozen(s, s.server, serverTimeout, d) },
			map[string]time.Duration{"one timeout": serverTimeout, "three timeouts": 3 * serverTimeout}),
	)
}

// pretend returns a server whose outages only the cluster's nodes see.
func (s *story) pretend() Server {
	outage := func(o Outage) func() { return func() { s.c.SetOutage(o) } }
	return Server{Stop: outage(StoreStopped), Start: outage(StoreUp), Freeze: outage(StoreFrozen), Thaw: outage(StoreUp)}
}

// timeouts sets the session timeout, and how long a controller waits for brokers
// after an outage.
func timeouts(session, grace time.Duration) func(*regent.Config) {
	return func(cfg *regent.Config) { cfg.SessionTimeout, cfg.Controller.Grace = session, grace }
}

// awaitDoubt waits until every node doubts its session, and checks that each
// still serves t-0's leader.
func (s *story) awaitDoubt(leader cluster.BrokerID) {
	s.Helper()
	for _, id := range s.c.Running() {
		node := s.c.Node(id)
		s.until("the node doubts its session and is no controller", func() bool {
			return node.Health().Session != coord.Live && !node.ControllerStats().Active
		})
		resp, err := call(s, id, &cluster.MetadataRequest{Topics: []cluster.TopicRef{{Name: "t"}}})
		s.ok(err)
		require.Equal(s, leader, resp.Topics[0].Partitions[0].Leader)
	}
}

func storeStopped(s *story, server Server, timeout time.Duration) {
	s.beginWith(func(cfg *regent.Config) {
		timeouts(timeout, 0)(cfg)
		if cfg.ID == 2 || cfg.ID == 3 {
			cfg.SessionTimeout = 3 * timeout // however slowly the server comes back, they keep their sessions
		}
	}, 1, 2, 3)
	s.create("t", ids{1, 2, 3})

	server.Stop()
	over := time.After(3 * timeout)
	s.awaitDoubt(1)
	if s.server.Store == nil {
		s.kill(1)
	} else {
		s.ok(s.c.Crash(s.ctx, 1))
	}
	resp, err := call(s, nodeA, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{{Name: "u", Partitions: 1, ReplicationFactor: 1}}})
	if err == nil {
		err = resp.Results[0].Err
	}
	require.ErrorIs(s, err, cluster.ErrNotController)
	<-over
	server.Start()

	s.reconnect()
	s.endsAs("t-0", "leader 2, isr [2 3], epoch 1")
	assert.Equal(s, ids{2, 3, nodeA}, s.c.Running())
	assert.Contains(s, []string{"1", "2"}, s.read(layout.ControllerEpoch))
	assert.Len(s, s.describe().Topics, 1)
}

// beginExposed starts three nodes that are all candidates, 1 the controller,
// each the leader of a partition.
func (s *story) beginExposed(timeout time.Duration) {
	s.Helper()
	s.beginSharing(timeouts(timeout, time.Minute), 1, 2, 3)
	s.create("t", ids{1, 2, 3}, ids{2, 3, 1}, ids{3, 1, 2})
	s.history.forget()
}

func (s *story) expectNothingMoved() {
	s.Helper()
	s.settle()
	s.quiet()
	assert.Empty(s, s.history.written(s.topicsFolder()))
}

func storeFrozen(s *story, server Server, timeout, length time.Duration) {
	s.beginExposed(timeout)
	server.Freeze()
	over := time.After(length)
	s.awaitDoubt(1)
	<-over
	if s.server.Store == nil {
		s.until("all sessions have expired", func() bool { return len(s.children(layout.BrokerIDs)) == 0 })
	}
	server.Thaw()

	s.reconnect()
	if s.server.Store != nil {
		time.Sleep(timeout) // a server may take this long to expire those that it is going to
	}
	s.expectNothingMoved()
}

func someExpired(s *story) {
	s.beginExposed(shortTimeout)
	s.c.SetOutage(StoreStopped)
	s.awaitDoubt(1)
	s.ok(s.c.Pause(3))
	s.ok(s.c.Expire(s.ctx, 2, 3))
	s.c.SetOutage(StoreUp)

	// The controller must see that 3 is missing before 3 comes back.
	s.barrier()
	s.ok(s.c.Resume(3))
	s.expectNothingMoved()
	s.expectController(1)
}

func brieflyCutOff(s *story) {
	s.beginWithStandby()
	s.ok(s.c.Pause(nodeA))
	s.kill(1)
	s.ok(s.c.Resume(nodeA))
	s.endsAs("t-0", "leader 2, isr [2 3], epoch 1, controller 1")
}

package publish_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/publish"
)

// node stands for broker 1 and the way to it. It notes each request that it takes as a line.
type node struct {
	cluster.Transport
	publisher *publish.Publisher

	mu     sync.Mutex
	down   bool
	limit  int
	delay  time.Duration
	broken map[cluster.PartitionID]bool
	lines  []string
	events []core.Event
}

func (n *node) Dial(context.Context, string) (cluster.Conn, error) { return n, nil }
func (n *node) Carries(cluster.Feature) bool                       { return true }
func (n *node) Close() error                                       { return nil }

func (n *node) Call(_ context.Context, req cluster.Request) (cluster.Response, error) {
	var delay time.Duration
	n.set(func() { delay = n.delay })
	time.Sleep(delay)
	n.mu.Lock()
	defer n.mu.Unlock()
	line, size, resp := n.read(req)
	switch {
	case n.down:
		return nil, errors.New("connection refused")
	case n.limit > 0 && size > n.limit:
		return nil, cluster.ErrInvalidRequest.Errorf("too many partitions")
	}
	n.lines = append(n.lines, line)
	return resp, nil
}

func (n *node) read(req cluster.Request) (line string, size int, resp cluster.Response) {
	var words []string
	var refused []cluster.PartitionResult
	list := func(kind string, complete, more bool, topics []cluster.Topic) {
		if words = append(words, kind); complete {
			words = append(words, "complete")
		}
		for _, t := range topics {
			for _, p := range t.Partitions {
				state := fmt.Sprint("@", p.LeaderEpoch)
				if p.Leader == cluster.LeaderDeleted {
					state = " removed"
				}
				words, size = append(words, fmt.Sprintf("%s#%d-%d%s", t.Name, t.ID[0], p.ID, state)), size+1
				if n.broken[p.ID] {
					refused = append(refused, cluster.PartitionResult{TopicPartition: cluster.TopicPartition{Topic: t.Name, Partition: p.ID}, Err: cluster.ErrStorage})
				}
			}
		}
		if more {
			words = append(words, "...")
		}
	}
	switch req := req.(type) {
	case *cluster.UpdateMetadataRequest:
		list("metadata", req.Complete, req.More, req.Topics)
		resp = &cluster.UpdateMetadataResponse{}
	case *cluster.LeaderAndISRRequest:
		list("roles", req.Complete, req.More, req.Topics)
		resp = &cluster.LeaderAndISRResponse{Refused: refused}
	case *cluster.StopReplicaRequest:
		resp = &cluster.StopReplicaResponse{}
		for _, r := range req.Replicas {
			words = append(words, fmt.Sprintf("%s %s#%d-%d", map[bool]string{false: "stop", true: "delete"}[r.Delete], r.Topic, r.TopicID[0], r.Partition))
		}
	}
	return strings.Join(words, " "), size, resp
}

func (n *node) set(change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
}

// heard lets the channel finish, or stall, and returns what the node has taken since the last call.
func (n *node) heard() (lines []string) {
	time.Sleep(time.Minute)
	n.set(func() { lines, n.lines = n.lines, nil })
	return lines
}

func (n *node) reported() (events []core.Event) {
	n.set(func() { events, n.events = n.events, nil })
	return events
}

// whileDown publishes each topic's update on its own, while the node cannot be reached.
func (n *node) whileDown(updates ...core.TopicUpdate) []string {
	n.set(func() { n.down = true })
	for _, u := range updates {
		n.publisher.Publish(&core.Update{Topics: []core.TopicUpdate{u}})
		time.Sleep(100 * time.Millisecond)
	}
	n.set(func() { n.down = false })
	return n.heard()
}

func (n *node) sendComplete(topics ...core.TopicUpdate) {
	n.publisher.Publish(&core.Update{Complete: topics, CompleteFor: []cluster.BrokerID{1}})
}

var channel = core.Channel{Node: 1, Serial: 1}

// withNode runs a test on a node that has had an empty complete state.
func withNode(t *testing.T, features []cluster.Feature, test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{}
		broker := cluster.Broker{ID: 1, Epoch: 1, Endpoints: []cluster.Endpoint{{Host: "node1", Port: 9092}}, Features: features}
		n.publisher = publish.New(t.Context(), publish.Config{
			Self: broker, Transport: n, Logger: hclog.NewNullLogger(),
			Report: func(e core.Event) { n.set(func() { n.events = append(n.events, e) }) },
		})
		defer n.publisher.Close()
		n.publisher.Publish(&core.Update{Recipients: []core.Recipient{{Channel: channel, Broker: broker}}, Brokers: []cluster.Broker{broker}})
		require.Empty(t, n.heard(), "nothing comes before the complete state")
		n.sendComplete()
		require.Equal(t, []string{"metadata complete", "roles complete"}, n.heard())
		test(t, n)
	})
}

// led gives broker 1 a role in each of the partitions.
func led(name string, id byte, epoch cluster.LeaderEpoch, partitions ...cluster.PartitionID) core.TopicUpdate {
	u := core.TopicUpdate{Name: name, ID: cluster.TopicID{id}}
	for _, number := range partitions {
		replicas := []cluster.BrokerID{1}
		p := meta.NewPartition(number, cluster.Assignment{Replicas: replicas}).WithState(cluster.PartitionState{Leader: 1, LeaderEpoch: epoch, ISR: replicas}, "")
		u.Partitions, u.Roles = append(u.Partitions, p), append(u.Roles, core.Role{Broker: 1, Partition: p})
	}
	return u
}

func stopped(name string, id byte, remove bool) core.TopicUpdate {
	stop := cluster.ReplicaStop{TopicPartition: cluster.TopicPartition{Topic: name}, TopicID: cluster.TopicID{id}, Delete: remove}
	return core.TopicUpdate{Name: name, ID: stop.TopicID, Stops: []core.Stop{{Broker: 1, ReplicaStop: stop}}}
}

func deleted(name string, id byte) core.TopicUpdate {
	u := stopped(name, id, true)
	u.Removed, u.Partitions = true, led(name, id, 0, 0).Partitions
	return u
}

func TestABacklogKeepsOnlyWhatStillMatters(t *testing.T) {
	for name, tc := range map[string]struct {
		updates []core.TopicUpdate
		want    []string
	}{
		"a newer state replaces an older one": {
			[]core.TopicUpdate{led("t", 1, 1, 0, 1), led("t", 1, 2, 1), led("t", 1, 3, 1, 2)},
			[]string{"metadata t#1-0@1 t#1-1@3 t#1-2@3", "roles t#1-0@1 t#1-1@3 t#1-2@3"},
		},
		"a stop replaces a role": {
			[]core.TopicUpdate{led("t", 1, 1, 0), stopped("t", 1, false)},
			[]string{"stop t#1-0", "metadata t#1-0@1"},
		},
		"a role replaces a stop": {
			[]core.TopicUpdate{stopped("t", 1, false), led("t", 1, 2, 0)},
			[]string{"metadata t#1-0@2", "roles t#1-0@2"},
		},
		"a delete outlasts a stop, and comes before a later role": {
			[]core.TopicUpdate{stopped("t", 1, true), stopped("t", 1, false), led("t", 1, 2, 0)},
			[]string{"delete t#1-0", "metadata t#1-0@2", "roles t#1-0@2"},
		},
		"topics of one name are never in one request": {
			[]core.TopicUpdate{led("t", 1, 0, 0), deleted("t", 1), led("t", 2, 0, 0), deleted("t", 2), led("t", 3, 0, 0)},
			[]string{"delete t#1-0", "delete t#2-0", "metadata t#1-0 removed", "metadata t#2-0 removed", "metadata t#3-0@0", "roles t#3-0@0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			withNode(t, nil, func(t *testing.T, n *node) { require.Equal(t, tc.want, n.whileDown(tc.updates...)) })
		})
	}
}

func TestAnUrgentUpdateOvertakesOtherTopics(t *testing.T) {
	withNode(t, nil, func(t *testing.T, n *node) {
		n.set(func() { n.down = true })
		n.publisher.Publish(&core.Update{Topics: []core.TopicUpdate{led("a", 1, 0, 0)}})
		n.publisher.Publish(&core.Update{Topics: []core.TopicUpdate{led("z", 2, 1, 0)}, Urgent: true})
		require.Equal(t, []string{"metadata z#2-0@1", "roles z#2-0@1", "metadata a#1-0@0", "roles a#1-0@0"}, n.whileDown())
	})
}

// keepBusy publishes updates of one topic faster than the node takes them, until stop is called.
func (n *node) keepBusy(urgent bool) (publish func(core.TopicUpdate), stop func()) {
	n.set(func() { n.delay = 10 * time.Millisecond })
	others, done := make(chan core.TopicUpdate), make(chan struct{})
	go func() {
		for {
			n.publisher.Publish(&core.Update{Topics: []core.TopicUpdate{led("busy", 9, 0, 0)}, Urgent: urgent})
			select {
			case u := <-others:
				n.publisher.Publish(&core.Update{Topics: []core.TopicUpdate{u}})
			case <-time.After(3 * time.Millisecond):
			case <-done:
				return
			}
		}
	}()
	return func(u core.TopicUpdate) { others <- u; synctest.Wait() }, func() { close(done) }
}

func TestASteadyStreamOfUpdatesHoldsUpNeitherAnotherTopicNorItsReceipt(t *testing.T) {
	for _, urgent := range []bool{false, true} {
		withNode(t, nil, func(t *testing.T, n *node) {
			receipt := n.publisher.Receipt()
			publish, stop := n.keepBusy(urgent)
			defer n.heard()
			defer stop()
			time.Sleep(time.Second)
			publish(led("t", 1, 0, 0))

			began := time.Now()
			receipt.Await(t.Context())
			require.LessOrEqual(t, time.Since(began), 60*time.Millisecond, "three deliveries at most; urgent: %v", urgent)
			n.set(func() { require.Contains(t, n.lines[len(n.lines)-1], "t#1-0@0") })
		})
	}
}

func TestChunksShrinkUntilTheNodeTakesThem(t *testing.T) {
	withNode(t, []cluster.Feature{cluster.FeatureChunks}, func(t *testing.T, n *node) {
		n.set(func() { n.limit = 2 })
		n.sendComplete(led("a", 1, 0, 0, 1, 2), led("b", 2, 0, 0))
		require.Equal(t, []string{
			"metadata complete a#1-0@0 a#1-1@0 ...", "metadata complete a#1-2@0 b#2-0@0",
			"roles complete a#1-0@0 a#1-1@0 ...", "roles complete a#1-2@0 b#2-0@0",
		}, n.heard())
		require.Empty(t, n.reported())
	})
}

func TestANodeThatCannotTakeTheCompleteStateIsReported(t *testing.T) {
	withNode(t, nil, func(t *testing.T, n *node) {
		n.set(func() { n.limit = 2 })
		n.sendComplete(led("a", 1, 0, 0, 1, 2))
		require.Empty(t, n.heard(), "without chunks, a part would pass for the whole")
		events := n.reported()
		require.Len(t, events, 1)
		require.ErrorContains(t, events[0].(core.ChannelHealth).Trouble, "node1:9092: too many partitions")

		n.set(func() { n.limit = 0 })
		require.Len(t, n.heard(), 2)
		require.Equal(t, []core.Event{core.ChannelHealth{Channel: channel}}, n.reported())
	})
}

func TestDeletingAFailedReplicaTakesBackItsFailure(t *testing.T) {
	report := func(conditions ...core.Condition) []core.Event {
		r := core.ReplicaReport{Channel: channel}
		for _, c := range conditions {
			r.Replicas = append(r.Replicas, core.ReplicaStatus{Topic: cluster.TopicID{1}, Condition: c})
		}
		return []core.Event{r}
	}
	withNode(t, nil, func(t *testing.T, n *node) {
		n.set(func() { n.broken = map[cluster.PartitionID]bool{0: true} })
		n.whileDown(led("t", 1, 0, 0, 1))
		require.Equal(t, report(core.Failed), n.reported())
		n.whileDown(led("t", 1, 1, 0, 1))
		require.Empty(t, n.reported(), "only a change is reported")
		n.whileDown(stopped("t", 1, true))
		require.Equal(t, report(core.Recovered, core.Deleted), n.reported())
	})
}

package publish_test

import (
	"context"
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
	"github.com/regent/regent/internal/delta"
	"github.com/regent/regent/internal/publish"
)

// deltaNodes stands for 100 nodes that take deltas. It notes each message to broker 1 as a line.
type deltaNodes struct {
	cluster.Transport
	publisher *publish.Publisher

	mu    sync.Mutex
	limit int
	// disagrees has broker 1 find every digest of topics wrong.
	disagrees bool
	lines     []string
}

type deltaConn struct {
	*deltaNodes
	watched bool
}

func (n *deltaNodes) Dial(_ context.Context, address string) (cluster.Conn, error) {
	return deltaConn{n, address == "node1:0"}, nil
}
func (n *deltaNodes) Carries(cluster.Feature) bool { return true }
func (deltaConn) Close() error                     { return nil }

func (c deltaConn) Call(_ context.Context, req cluster.Request) (cluster.Response, error) {
	m, err := delta.Decode(req.(*cluster.DeltaRequest).Data)
	if err != nil || !c.watched {
		return &cluster.DeltaResponse{}, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	words, size := []string{fmt.Sprint(m.Part, ":")}, 0
	for i, topics := range [][]cluster.Topic{m.Metadata, m.Roles} {
		for _, t := range topics {
			for _, p := range t.Partitions {
				words, size = append(words, fmt.Sprintf("%s%s-%d", []string{"", "role "}[i], t.Name, p.ID)), size+1
			}
		}
	}
	if c.limit > 0 && size > c.limit {
		return nil, cluster.ErrInvalidRequest
	}
	if !m.More {
		words = append(words, []string{"changes", "complete", "checked"}[m.Mode])
	}
	c.lines = append(c.lines, strings.Join(words, " "))
	return &cluster.DeltaResponse{Data: delta.Mismatch{Topics: c.disagrees && m.Mode == delta.Checked}.Encode()}, nil
}

// after returns what broker 1 has taken once so much time has passed.
func (n *deltaNodes) after(d time.Duration) (lines []string) {
	time.Sleep(d)
	synctest.Wait()
	n.mu.Lock()
	defer n.mu.Unlock()
	lines, n.lines = n.lines, nil
	return lines
}

func withDeltaNodes(t *testing.T, n *deltaNodes, complete core.TopicUpdate, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		first := &core.Update{Complete: []core.TopicUpdate{complete}}
		for id := cluster.BrokerID(1); id <= 100; id++ {
			b := cluster.Broker{ID: id, Endpoints: []cluster.Endpoint{{Host: fmt.Sprint("node", id)}}, Features: []cluster.Feature{cluster.FeatureChunks, cluster.FeatureDeltas}}
			first.Recipients = append(first.Recipients, core.Recipient{Channel: core.Channel{Node: id}, Broker: b})
			first.Brokers, first.CompleteFor = append(first.Brokers, b), append(first.CompleteFor, id)
		}
		n.publisher = publish.New(t.Context(), publish.Config{Self: first.Brokers[0], Transport: n, Logger: hclog.NewNullLogger(), Report: func(core.Event) {}})
		defer n.publisher.Close()
		n.publisher.Publish(first)
		test(t)
	})
}

func TestMetadataGathersAfterADeliveryButNothingThatSomeoneWaitsFor(t *testing.T) {
	n := &deltaNodes{}
	withDeltaNodes(t, n, led("t", 1, 0, 0), func(t *testing.T) {
		tell := func(name string, roleFor cluster.BrokerID, urgent bool) []string {
			u := led(name, name[0], 0, 0)
			if u.Roles[0].Broker = roleFor; roleFor == cluster.NoBroker {
				u.Roles = nil
			}
			n.publisher.Publish(&core.Update{Topics: []core.TopicUpdate{u}, Urgent: urgent})
			return n.after(0)
		}
		n.after(time.Second)
		require.Equal(t, []string{"0: a-0 changes"}, tell("a", 2, false))
		require.Empty(t, tell("b", cluster.NoBroker, true))
		require.Empty(t, tell("c", 2, false))
		require.Empty(t, tell("g", 2, false))
		require.Equal(t, []string{"0: b-0 changes", "0: c-0 g-0 changes"}, n.after(10*time.Millisecond))

		require.Equal(t, []string{"0: d-0 role d-0 changes"}, tell("d", 1, false))
		require.Equal(t, []string{"0: e-0 changes"}, tell("e", 2, true))
		require.Empty(t, tell("f", 2, false))
		began := time.Now()
		n.publisher.Receipt().Await(t.Context())
		require.Equal(t, []string{"0: f-0 changes"}, n.after(0))
		require.Zero(t, time.Since(began))
	})
}

func TestMessagesShrinkUntilTheNodeTakesThem(t *testing.T) {
	n := &deltaNodes{limit: 2}
	withDeltaNodes(t, n, led("t", 1, 0, 0), func(t *testing.T) {
		n.after(time.Second)
		n.publisher.Publish(&core.Update{Topics: []core.TopicUpdate{led("a", 2, 0, 0, 1, 2)}})
		require.Equal(t, []string{"0: a-0", "1: a-1", "2: a-2", "3: role a-0", "4: role a-1", "5: role a-2 changes"}, n.after(time.Second))
	})
}

func TestANodeWhoseDigestsNeverAgreeIsSentEverything(t *testing.T) {
	n := &deltaNodes{disagrees: true}
	withDeltaNodes(t, n, led("t", 1, 0, 0), func(t *testing.T) {
		require.Equal(t, []string{"0: checked", "1: t-0 checked", "2: t-0 checked", "0: t-0 role t-0 complete"}, n.after(time.Minute))
	})
}

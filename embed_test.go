package regent_test

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

func startWith(t *testing.T, store *coord.Store, id cluster.BrokerID, topics ...cluster.NewTopic) (*regent.Node, error) {
	node, err := regent.Start(t.Context(), store, regent.Config{ID: id, Listen: "127.0.0.1:0", Topics: topics})
	if err == nil {
		t.Cleanup(func() { _ = node.Close() })
	}
	return node, err
}

func TestADeclaredTopicWaitsForEnoughBrokers(t *testing.T) {
	store, wanted := memory.New(), cluster.NewTopic{Name: "orders", Partitions: 3, ReplicationFactor: 2}
	one, err := startWith(t, store, 1, wanted, cluster.NewTopic{Name: "now"})
	require.NoError(t, err)
	admin, err := one.Client(t.Context())
	require.NoError(t, err)
	defer func() { _ = admin.Close() }()
	d, err := admin.Describe(t.Context())
	require.NoError(t, err)
	require.Len(t, d.Topics, 1)

	_, err = startWith(t, store, 2)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return len(one.Metadata("orders").Topics) == 1 }, time.Minute, 5*time.Millisecond)

	wanted.Partitions = 7 // An operator may have expanded it, so the count is no conflict.
	_, err = startWith(t, store, 3, wanted)
	require.NoError(t, err)
	_, err = startWith(t, store, 4, cluster.NewTopic{Name: "orders", SingleOwner: &cluster.SingleOwner{}})
	require.ErrorContains(t, err, "topic orders is replicated, and is declared with single owners")
	_, err = startWith(t, store, 4, cluster.NewTopic{Name: "a b"})
	require.ErrorIs(t, err, cluster.ErrInvalidTopic)
}

func TestEventsTellOfBrokersAndOfBeingTheController(t *testing.T) {
	store := memory.New()
	one, err := startWith(t, store, 1, cluster.NewTopic{Name: "a"}) // It is the controller once that exists.
	require.NoError(t, err)
	two, err := startWith(t, store, 2)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	next, stop := iter.Pull(two.Events(ctx))
	defer stop()
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for range want {
			e, _ := next()
			got = append(got, fmt.Sprint(e.Broker.ID, " ", e.Kind))
		}
		require.ElementsMatch(t, want, got)
	}
	expect("1 joined", "2 joined")
	require.NoError(t, one.Close())
	expect("1 left", "2 became the controller")
	require.NoError(t, two.Close())
	expect("2 stopped being the controller")
	_, more := next()
	require.False(t, more || ctx.Err() != nil)
}

func TestLogsGoToSlogWithTheirLevelsAndAttributes(t *testing.T) {
	var out bytes.Buffer
	logger := regent.LogTo(slog.New(slog.NewTextHandler(&out, nil))).With("node", 1).Named("broker")
	logger.Debug("hidden")
	logger.Info("registered", "address", "a b")
	logger.Warn("slow")
	logger.Error("failed")
	require.Regexp(t, `^time=\S+ level=INFO msg=registered component=broker node=1 address="a b"\n.*level=WARN msg=slow.*\n.*level=ERROR msg=failed.*\n$`, out.String())
}

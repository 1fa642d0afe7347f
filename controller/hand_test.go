package controller_test

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/regenttest"
)

// hand is an operator who edits the store, and lets the cluster react to each step.
type hand struct {
	*coord.Session
	t *testing.T
}

func handOn(t *testing.T, c *regenttest.Cluster) hand {
	s, err := c.Store().Connect(t.Context(), coord.SessionConfig{})
	require.NoError(t, err)
	return hand{s, t}
}

func (h hand) ok(err error) {
	h.t.Helper()
	require.NoError(h.t, err)
	synctest.Wait()
}

func (h hand) write(op coord.Op) {
	h.t.Helper()
	_, err := h.Commit(h.t.Context(), op)
	h.ok(err)
}

// topicOn returns the node of a topic without an id, all on one broker.
func topicOn(id cluster.BrokerID, partitions int) []byte {
	return layout.EncodeTopic(layout.Topic{Partitions: slices.Repeat([]cluster.Assignment{{Replicas: []cluster.BrokerID{id}}}, partitions)})
}

//go:build interop

package interop

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/interop/kafkatest"
)

// TestKafkaOnDamagedTrees checks what docs/kafka.md says of Kafka where it leaves no controller or
// no topic to compare. Regent's side of each case is in package regenttest.
func TestKafkaOnDamagedTrees(t *testing.T) {
	c := kafkatest.NewCluster(t, kafkatest.Options{Settings: map[string]string{"delete.topic.enable": "false"}})
	b := c.Start(1)[0]
	r := newRig(t, c.Store)
	commit := func(ops ...coord.Op) {
		t.Helper()
		_, err := c.Session.Commit(t.Context(), ops...)
		require.NoError(t, err)
	}
	set := func(path, data string) coord.Op { return coord.Set(path, []byte(data), coord.AnyVersion) }
	read := func(path string) string {
		node, _ := c.Session.Get(t.Context(), path)
		return string(node.Data)
	}
	ask := func() error {
		_, err := kafkatest.Call(t.Context(), b.Addr, &cluster.ListReassignmentsRequest{})
		return err
	}
	governs := func(epoch string) {
		t.Helper()
		r.until("Kafka governs at epoch "+epoch, func() bool { return read(layout.ControllerEpoch) == epoch && ask() == nil })
	}
	resigns := func() {
		t.Helper()
		r.until("Kafka resigns", func() bool { return errors.Is(ask(), cluster.ErrNotController) })
	}
	unclaim := coord.Delete(layout.Controller, coord.AnyVersion)
	governs("1")
	r.create("t", ids{1})

	t.Log("deletion is turned off")
	_, err := r.DeleteTopic(t.Context(), "t")
	require.ErrorIs(t, err, cluster.ErrDeletionDisabled)
	commit(coord.Create(layout.DeleteTopicPath("t"), []byte("marker")))
	r.until("the marker is removed", func() bool { return read(layout.DeleteTopicPath("t")) == "" })
	r.untilState(first("t"), 1, 1)

	t.Log("a topic's node is garbage: it is overwritten")
	commit(coord.Create(layout.TopicPath("bad"), []byte("junk")))
	r.until("the node is overwritten", func() bool { return strings.Contains(read(layout.TopicPath("bad")), `"partitions":{}`) })

	t.Log("a topic loses its id, and the claim is garbage: no controller until it goes, then a new id")
	id := r.describe("t").Topics[0].ID
	commit(set(layout.TopicPath("t"), `{"version":2,"partitions":{"0":[1]}}`), set(layout.Controller, "junk"))
	resigns()
	require.Equal(t, "junk", read(layout.Controller))
	commit(unclaim)
	governs("2")
	require.NotContains(t, []cluster.TopicID{id, {}}, r.describe("t").Topics[0].ID)

	t.Log("the epoch is missing: it starts again")
	commit(coord.Delete(layout.ControllerEpoch, coord.AnyVersion), unclaim)
	governs("1")

	t.Log("the epoch ends in a newline: no controller")
	commit(set(layout.ControllerEpoch, "7\n"), unclaim)
	r.until("Kafka fails to read it", func() bool { return strings.Contains(b.Log(), "NumberFormatException") })
	resigns()
	require.Empty(t, read(layout.Controller))
}

package interop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/interop/kafkatest"
)

// TestTreesThatCannotBeHonoured starts Regent on a partition whose leader is gone. Only in the
// plain tree may it elect another.
func TestTreesThatCannotBeHonoured(t *testing.T) {
	topic, state := layout.TopicPath("t"), layout.StatePath("t", 0)
	for name, odd := range map[string]struct{ path, data, says string }{
		"plain":               {},
		"KRaft migration":     {layout.Controller, `{"version":2,"brokerid":3000,"timestamp":"1","kraftControllerEpoch":4}`, "KRaft migration"},
		"newer topic version": {topic, `{"version":4,"partitions":{"0":[2,1]}}`, "version"},
		"newer state version": {state, `{"version":2,"leader":2,"leader_epoch":0,"controller_epoch":1,"isr":[2,1]}`, "version"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, store := t.Context(), memory.New()
			t.Cleanup(func() { _ = store.Close() })
			s, err := store.Connect(ctx, coord.SessionConfig{})
			require.NoError(t, err)
			write := func(path, data string) {
				require.NoError(t, s.EnsurePath(ctx, path))
				_, err := s.Commit(ctx, coord.Set(path, []byte(data), coord.AnyVersion))
				require.NoError(t, err)
			}
			write(layout.ControllerEpoch, "1")
			write(topic, `{"version":3,"topic_id":"c2VudGluZWxzZW50aW5lbA","partitions":{"0":[2,1]}}`)
			write(state, `{"version":1,"leader":2,"leader_epoch":0,"controller_epoch":1,"isr":[2,1]}`)
			paths := []string{topic, state}
			if odd.path != "" {
				write(odd.path, odd.data)
				paths = append(paths, odd.path)
			}
			before, err := s.GetMany(ctx, paths)
			require.NoError(t, err)

			node, err := regent.Start(ctx, store, regent.Config{ID: 1, Listen: "127.0.0.1:0"})
			require.NoError(t, err)
			t.Cleanup(func() { _ = node.Close() })
			kafkatest.Await(t, "the node is the controller, or knows why not", func() error {
				if stats := node.ControllerStats(); !stats.Active && stats.Trouble == nil {
					return fmt.Errorf("%+v", stats)
				}
				return nil
			})
			after, err := s.GetMany(ctx, paths)
			require.NoError(t, err)
			if odd.path == "" {
				require.Contains(t, string(after[1].Data), `"leader":1`)
				return
			}
			require.Equal(t, before, after)

			c, err := client.Connect(ctx, store, client.Config{})
			require.NoError(t, err)
			defer func() { _ = c.Close() }()
			d, err := c.Describe(ctx)
			require.NoError(t, err)
			require.Len(t, d.Report.Unreadable, 1)
			require.Equal(t, odd.path, d.Report.Unreadable[0].Subject)
			require.Contains(t, d.Report.Unreadable[0].Text, odd.says)
		})
	}
}

package controller_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest"
)

func TestRequestsPastTheBoundAreRefusedAsBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := regenttest.Start(t, regenttest.Config{Brokers: 1, Configure: func(c *regent.Config) { c.Controller.MaxWaitingRequests = 2 }})
		release := holdStates(c, 0)
		defer release()
		answers := make(chan error, 4)
		// The first is in hand, two wait, and the last has no room.
		for _, name := range []string{"a", "b", "c", "d"} {
			conn, err := c.Transport().Dial(t.Context(), c.Node(1).Address())
			require.NoError(t, err)
			go func() {
				defer func() { _ = conn.Close() }()
				_, err := conn.Call(t.Context(), &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{{Name: name, Partitions: 1, ReplicationFactor: 1}}})
				answers <- err
			}()
			synctest.Wait()
		}
		require.Len(t, answers, 1)
		require.ErrorIs(t, <-answers, cluster.ErrBusy)

		release()
		for range 3 {
			require.NoError(t, <-answers)
		}
		require.Len(t, c.Node(1).Metadata().Topics, 3)
	})
}

//go:build interop

package kafkatest_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/interop/kafkatest"
)

func TestRestartAndCrash(t *testing.T) {
	c := kafkatest.NewCluster(t, kafkatest.Options{})
	b := c.Start(1)[0]
	b.Terminate(t)
	b.Launch()
	b.AwaitServing()
	kafkatest.Await(t, "the broker is the controller", func() error {
		_, err := c.Session.Get(t.Context(), "/controller")
		return err
	})
	b.Crash()
	for _, path := range []string{"/controller", "/brokers/ids/1"} {
		_, err := c.Session.Get(t.Context(), path)
		require.ErrorIs(t, err, coord.ErrNoNode, path)
	}
}

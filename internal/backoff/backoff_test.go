package backoff

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPausesDoubleUpToTheLimitAndStartOverAfterAReset(t *testing.T) {
	b := Backoff{Max: 50 * time.Millisecond}
	for _, want := range []time.Duration{10, 20, 40, 50, 50} {
		require.Equal(t, want*time.Millisecond, b.Next())
	}
	b.Reset()
	require.Equal(t, 10*time.Millisecond, b.Next())
}

func TestAnEndedContextCutsASleepShort(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	require.True(t, Sleep(ctx, 0))
	cancel()
	require.False(t, Sleep(ctx, time.Hour))
}

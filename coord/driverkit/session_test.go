package driverkit_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

func returns(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestExpiryIsFinal(t *testing.T) {
	life := driverkit.NewLife()
	require.ErrorIs(t, life.Call(t.Context(), returns(coord.ErrUnavailable)), coord.ErrUnavailable)
	require.NoError(t, life.Err())
	require.ErrorIs(t, life.Call(t.Context(), returns(coord.ErrExpired)), coord.ErrExpired)
	require.Error(t, life.Context().Err())
	life.Close()
	require.ErrorIs(t, life.Call(t.Context(), returns(nil)), coord.ErrExpired)
	require.NoError(t, life.End(t.Context(), returns(coord.ErrUnavailable)))
}

func TestEndExpiresOnlyIfTheStoreAgrees(t *testing.T) {
	life := driverkit.NewLife()
	require.ErrorIs(t, life.End(t.Context(), returns(coord.ErrUnavailable)), coord.ErrUnavailable)
	require.NoError(t, life.Err())
	require.NoError(t, life.End(t.Context(), returns(nil)))
	require.ErrorIs(t, life.Err(), coord.ErrExpired)

	life = driverkit.NewLife()
	life.Close()
	require.ErrorIs(t, life.End(t.Context(), returns(nil)), coord.ErrUnavailable)
}

func TestExpiryEndsACallButHidesNoUnknownOutcome(t *testing.T) {
	unknown := fmt.Errorf("%w: %w", coord.ErrUnknownOutcome, coord.ErrUnavailable)
	for got, want := range map[error]error{coord.ErrUnavailable: coord.ErrExpired, unknown: unknown, context.Canceled: context.Canceled} {
		life := driverkit.NewLife()
		require.Equal(t, want, life.Call(t.Context(), func(ctx context.Context) error {
			life.Expire()
			<-ctx.Done()
			return got
		}))
	}
}

func TestSettleVoidsEarlierTransactionsAndRepeatsConcurrentOnes(t *testing.T) {
	var g driverkit.Generation
	var stored int64
	raise := func(generation int64) error {
		stored = generation
		return nil
	}
	require.NoError(t, g.Settle(raise))
	require.Zero(t, stored, "there was nothing to settle")

	require.ErrorIs(t, g.Commit(func(int64) error { return coord.ErrUnknownOutcome }), coord.ErrUnknownOutcome)
	require.ErrorIs(t, g.Settle(func(int64) error { return coord.ErrUnavailable }), coord.ErrUnavailable)
	var carried []int64
	require.NoError(t, g.Commit(func(generation int64) error {
		carried = append(carried, generation)
		require.NoError(t, g.Settle(raise))
		if generation < stored {
			return driverkit.ErrOldGeneration
		}
		return nil
	}))
	require.Equal(t, []int64{1, 2}, carried)
	require.ErrorIs(t, g.Commit(func(int64) error { return driverkit.ErrOldGeneration }), driverkit.ErrOldGeneration)
}

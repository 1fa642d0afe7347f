package kv

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/regent/regent/cluster"
)

func emptyLog(t *testing.T) *log {
	l, err := openLog(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.db.Close()) })
	l.db.NoSync = true
	_, err = l.settle(t.Context())
	require.NoError(t, err)
	return l
}

// After a common start, each epoch has written to only one of the two logs.
func TestAFollowerKeepsExactlyWhatItSharesWithItsLeader(t *testing.T) {
	leader, follower, ctx := emptyLog(t), emptyLog(t), t.Context()
	keys := []string{"a", "ab", "a\x00", "b"}
	rapid.Check(t, func(t *rapid.T) {
		var epoch cluster.LeaderEpoch
		written := 0
		write := func(to *[]entry) {
			for range rapid.IntRange(0, 3).Draw(t, "entries") {
				written++
				key := rapid.SampledFrom(keys).Draw(t, "key")
				*to = append(*to, entry{Epoch: epoch, Key: []byte(key), Value: fmt.Append(nil, written), Deleted: written%5 == 0})
			}
		}
		var shared []entry
		for range rapid.IntRange(0, 3).Draw(t, "shared epochs") {
			epoch++
			write(&shared)
		}
		ours, theirs := slices.Clone(shared), slices.Clone(shared)
		for range rapid.IntRange(0, 8).Draw(t, "further epochs") {
			write(rapid.SampledFrom([]*[]entry{&ours, &theirs}).Draw(t, "log"))
			epoch++
		}
		fill := func(l *log, with []entry) mark {
			_, err := l.truncate(ctx, mark{})
			require.NoError(t, err)
			tail, err := l.append(ctx, with...)
			require.NoError(t, err)
			return tail
		}
		fill(leader, theirs)
		tail := fill(follower, ours)

		for rounds := 0; ; rounds++ {
			require.LessOrEqual(t, rounds, len(ours))
			by, diverged, err := leader.diverges(tail)
			require.NoError(t, err)
			if !diverged {
				break
			}
			tail, err = follower.truncate(ctx, by)
			require.NoError(t, err)
		}
		require.EqualValues(t, len(shared), tail.End)

		rest, err := leader.read(tail.End, int64(len(theirs)))
		require.NoError(t, err)
		_, err = follower.append(ctx, rest...)
		require.NoError(t, err)
		for _, key := range keys {
			want := entry{Deleted: true}
			for at := range len(theirs) + 1 {
				got, err := follower.get([]byte(key), int64(at))
				require.NoError(t, err)
				require.Equal(t, want, got, "%q before %d", key, at)
				if at < len(theirs) && string(theirs[at].Key) == key {
					want = theirs[at]
				}
			}
		}
	})
}

func TestTruncationTakesARoundForEachEpochThatOnlyOneLogHas(t *testing.T) {
	leader, follower := emptyLog(t), emptyLog(t)
	fill := func(l *log, epochs ...cluster.LeaderEpoch) (tail mark) {
		for _, epoch := range epochs {
			var err error
			tail, err = l.append(t.Context(), entry{Epoch: epoch})
			require.NoError(t, err)
		}
		return tail
	}
	fill(leader, 0, 2, 2, 4, 4, 6)
	tail := fill(follower, 0, 1, 3, 5)
	for _, want := range []mark{{3, 3}, {2, 1}, {1, 0}} {
		by, diverged, err := leader.diverges(tail)
		require.NoError(t, err)
		require.True(t, diverged)
		tail, err = follower.truncate(t.Context(), by)
		require.NoError(t, err)
		require.Equal(t, want, tail)
	}
}

func TestARoleThatHasEndedWritesNothing(t *testing.T) {
	l := emptyLog(t)
	role, end := context.WithCancel(t.Context())
	before, err := l.append(role, entry{Epoch: 1})
	require.NoError(t, err)
	end()
	_, err = l.append(role, entry{Epoch: 1})
	require.ErrorIs(t, err, context.Canceled)
	_, err = l.truncate(role, mark{})
	require.ErrorIs(t, err, context.Canceled)
	after, err := l.settle(t.Context())
	require.NoError(t, err)
	require.Equal(t, before, after)
}

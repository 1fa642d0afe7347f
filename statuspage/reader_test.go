package statuspage

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/internal/backoff"
)

// pacedStore stands for a cluster whose reads take a given time, on synctest's clock.
type pacedStore struct {
	*reader
	t     *testing.T
	takes time.Duration
	fails error
	reads int
}

func onPacedStore(t *testing.T, takes time.Duration, test func(*pacedStore)) {
	synctest.Test(t, func(t *testing.T) {
		s := &pacedStore{t: t, takes: takes}
		s.reader = newReader(func(ctx context.Context) (*snapshot, error) {
			s.reads++
			takes, fails := s.takes, s.fails
			backoff.Sleep(ctx, takes)
			return &snapshot{}, fails
		}, time.Second, hclog.NewNullLogger())
		go s.run(t.Context())
		test(s)
	})
}

// watch asks as the page does for a while, and returns the last answer's freshness and how many were stale.
func (s *pacedStore) watch(d time.Duration) (last freshness, stale int) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(1500 * time.Millisecond) {
		if r := s.current(s.t.Context()); r.snapshot != nil {
			if last = r.freshness("", time.Now()); last.Stale {
				stale++
			}
		}
	}
	synctest.Wait()
	return last, stale
}

func TestNothingIsReadWhileNobodyLooks(t *testing.T) {
	onPacedStore(t, 10*time.Millisecond, func(s *pacedStore) {
		s.watch(time.Second)
		time.Sleep(time.Hour)
		assert.Equal(s.t, 1, s.reads)
		last, _ := s.watch(time.Second)
		assert.Equal(s.t, 0.01, last.AgeSeconds, "the first to return gets fresh data")
	})
}

func TestALargeClusterIsReadLessOftenAndIsNotStale(t *testing.T) {
	onPacedStore(t, 5*time.Second, func(s *pacedStore) {
		_, stale := s.watch(10 * time.Minute)
		assert.Zero(s.t, stale)
		assert.InDelta(s.t, 30, s.reads, 2)
	})
}

func TestAnOutageIsStaleWithinSecondsAndLeavesNoLongPause(t *testing.T) {
	onPacedStore(t, 10*time.Millisecond, func(s *pacedStore) {
		s.watch(5 * time.Second)
		s.takes = 25 * time.Second
		last, _ := s.watch(5 * time.Second)
		assert.True(s.t, last.Stale)
		s.takes = 10 * time.Millisecond
		last, _ = s.watch(23 * time.Second)
		assert.False(s.t, last.Stale)

		s.fails = errors.New("denied")
		last, _ = s.watch(time.Second)
		assert.True(s.t, last.Stale)
		assert.Equal(s.t, "denied", last.ReadError)
	})
}

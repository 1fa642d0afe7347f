package conformance

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

// ledger writes through an outage and remembers what it was told about each write, so that an
// audit can compare that with what the store holds. Each write creates two nodes of its own.
type ledger struct {
	t    *trial
	path string

	mu       sync.Mutex
	begun    int
	outcomes map[int]error
}

func (t *trial) newLedger(s *coord.Session, path string) *ledger {
	t.commit(s, create(path, ""))
	return &ledger{t: t, path: path, outcomes: map[int]error{}}
}

func (l *ledger) write(ctx context.Context, s *coord.Session) error {
	l.mu.Lock()
	l.begun++
	n := l.begun
	l.mu.Unlock()
	_, err := s.Commit(ctx, create(fmt.Sprint(l.path, "/a", n), ""), create(fmt.Sprint(l.path, "/b", n), ""))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.outcomes[n] = err
	return err
}

// keepWriting writes through each session until stop is called. The first write of each has
// succeeded when it returns.
func (l *ledger) keepWriting(sessions ...*coord.Session) (stop func()) {
	t := l.t
	for _, s := range sessions {
		t.must("a write", t.answered(func(ctx context.Context) error { return l.write(ctx, s) }))
	}
	ctx, cancel := context.WithCancel(t.ctx)
	done := t.spawn(func() {
		t.together(len(sessions), func(i int) {
			for pause := time.Duration(0); !t.within(pause, ctx.Done()); {
				if pause = 5 * time.Millisecond; l.write(ctx, sessions[i]) != nil {
					pause = tick
				}
			}
		})
	})
	return func() {
		cancel()
		t.await("writes to return when their context ends", done)
	}
}

// audit requires that every write that has returned was applied whole or not at all, as its error said.
func (l *ledger) audit(reader *coord.Session) {
	t := l.t
	l.mu.Lock()
	outcomes := maps.Clone(l.outcomes)
	l.mu.Unlock()
	t.catchUp(reader)
	stored := map[string]int{}
	for _, name := range t.children(reader, l.path) {
		stored[name[1:]]++
	}
	for n, err := range outcomes {
		switch nodes := stored[fmt.Sprint(n)]; {
		case nodes == 1:
			t.fail("a transaction to apply whole or not at all", fmt.Sprintf("one of the two nodes of write %d", n))
		case nodes == 0 && err == nil:
			t.fail("every acknowledged write to be kept", fmt.Sprintf("write %d of %d is lost", n, len(outcomes)))
		default:
			t.truthful(err, nodes/2)
		}
	}
}

// truthful requires that a commit's error fits the number of times that it was applied.
func (t *trial) truthful(err error, applied int) {
	switch {
	case err == nil && applied != 1:
		t.fail("a write that succeeded to be applied once", fmt.Sprintf("applied %d times", applied))
	case errors.Is(err, coord.ErrUnknownOutcome) && applied > 1:
		t.fail("a write to be applied at most once", fmt.Sprintf("applied %d times", applied))
	case err != nil && !errors.Is(err, coord.ErrUnknownOutcome) && applied != 0:
		t.fail("success or an unknown outcome for a write that was applied", err)
	}
}

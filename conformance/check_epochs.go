package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

var counter = coord.Counter{Path: "/epoch", Tokens: "/tokens"}

func (t *trial) tryAdvance(s *coord.Session, ops ...coord.Op) (fence coord.Fence, err error) {
	err = t.available(func(ctx context.Context) (err error) {
		fence, _, err = counter.Advance(ctx, s, 0, ops...)
		return err
	})
	return fence, err
}

func (t *trial) advance(s *coord.Session, ops ...coord.Op) coord.Fence {
	fence, err := t.tryAdvance(s, ops...)
	t.must("advance the epoch", err)
	return fence
}

func (t *trial) fenced(f coord.Fence, s *coord.Session, ops ...coord.Op) error {
	return t.available(func(ctx context.Context) error {
		_, err := f.Commit(ctx, s, ops...)
		return err
	})
}

func advanceIsAtomic(t *trial) {
	s := t.connect()
	expect(t, "the first epoch", 1, t.advance(s, ephemeral("/claim")).Epoch)
	t.holds(s, counter.Path, "1", 0)
	_, err := t.tryAdvance(s, ephemeral("/claim"))
	t.expectErr("advance with an operation that fails", err, coord.ErrExists)
	t.holds(s, counter.Path, "1", 0)
	expect(t, "the next epoch", 2, t.advance(s, remove("/claim")).Epoch)
	t.holds(s, counter.Path, "2", 1)
	t.missing(s, "/claim")
	expect(t, "the tokens", []string{"2"}, t.children(s, counter.Tokens))
}

func epochsUnderContention(t *trial) {
	const rivals = 4
	var (
		mu        sync.Mutex
		got, want []coord.Epoch
	)
	t.together(rivals, func(int) {
		s := t.connect()
		for range t.size(5, 20) {
			epoch := t.advance(s).Epoch
			mu.Lock()
			got, want = append(got, epoch), append(want, coord.Epoch(len(want)+1))
			mu.Unlock()
		}
	})
	slices.Sort(got)
	expect(t, "the epochs handed out", want, got)
}

func oldFence(t *trial) {
	old, next := t.connect(), t.connect()
	first := t.advance(old, create("/n", ""))
	t.must("a write under the current fence", t.fenced(first, old, put("/n", "1")))
	t.expectErr("a wrong write under the current fence", t.fenced(first, old, remove("/none")), coord.ErrNoNode)
	second := t.advance(next)
	t.expectErr("a write under an old fence", t.fenced(first, old, put("/n", "stale")), coord.ErrFenced)
	t.expectErr("an old fence alone", t.fenced(first, old), coord.ErrFenced)
	full := each(min(first.Limits(old).MaxOps, mostOps), func(i int) coord.Op { return create(fmt.Sprint("/", i), "") })
	t.expectErr("a full transaction under an old fence", t.fenced(first, old, full[:first.Limits(old).Fit(full)]...), coord.ErrFenced)

	// Kafka's controller moves the counter and knows no tokens.
	t.commit(next, put(counter.Path, "3"))
	t.expectErr("a write after another program advanced", t.fenced(second, next, put("/n", "stale")), coord.ErrFenced)

	// A counter made again is back at the version that the first fence checks.
	t.commit(next, remove(counter.Path))
	if third := t.advance(next); third.Epoch <= second.Epoch {
		t.fail(fmt.Sprint("an epoch above ", second.Epoch, " from a counter made again"), third.Epoch)
	}
	t.expectErr("a write under the first fence", t.fenced(first, old, put("/n", "stale")), coord.ErrFenced)
	t.catchUp(next)
	t.holds(next, "/n", "1", 1)
}

func fenceRacesAdvance(t *trial) {
	const writers = 3
	old, next := t.connect(), t.connect()
	t.commit(next, create("/n", ""))
	fence := t.advance(next)
	for range t.size(10, 50) {
		stale, writing := fence, make(chan struct{}, 1)
		t.together(writers+1, func(i int) {
			if i == writers {
				t.await("a write under the current fence", writing)
				t.pause(rand.N(2 * time.Millisecond))
				fence = t.advance(next, put("/n", "new"))
				return
			}
			for deadline := time.Now().Add(patience); time.Now().Before(deadline); t.pause(rand.N(time.Millisecond)) {
				err := t.fenced(stale, old, put("/n", "old"))
				if errors.Is(err, coord.ErrFenced) {
					return
				}
				t.must("a write under a fence", err)
				raise(writing)
			}
			t.fail("the fence to go stale", "writes under it go on")
		})
		t.catchUp(next)
		expect(t, "the last write, made together with the advance", "new", string(t.get(next, "/n").Data))
	}
}

var election = coord.Election{Claim: "/claim", Counter: counter}

func (t *trial) campaign(s *coord.Session, won chan<- *coord.Term) {
	t.spawn(func() {
		if term, err := election.Campaign(t.ctx, s); err == nil {
			won <- term
		}
	})
}

// winner waits for the term with the given epoch, and returns it with its session's id.
func (t *trial) winner(observer *coord.Session, won <-chan *coord.Term, epoch int) (*coord.Term, coord.SessionID) {
	eventually(t, "the number of new winners", 1, func() int { return len(won) })
	term := <-won
	t.catchUp(observer)
	expect(t, "the winner's epoch", coord.Epoch(epoch), term.Fence().Epoch)
	expect(t, "the counter", strconv.Itoa(epoch), string(t.get(observer, counter.Path).Data))
	return term, t.get(observer, election.Claim).Owner
}

func oneWinnerAtATime(t *trial) {
	const rivals = 4
	observer, won := t.connect(), make(chan *coord.Term, rivals)
	sessions := map[coord.SessionID]*coord.Session{}
	for range rivals {
		s := t.connect()
		sessions[s.ID()] = s
	}
	for _, s := range sessions {
		t.campaign(s, won)
	}
	ways := []func(*coord.Term, *coord.Session){
		func(_ *coord.Term, s *coord.Session) { t.closeSession(s) },
		func(*coord.Term, *coord.Session) { t.commit(observer, remove(election.Claim)) },
		func(term *coord.Term, _ *coord.Session) { t.must("resign", term.Resign(t.ctx)) },
	}
	for i, end := range ways {
		term, id := t.winner(observer, won, i+1)
		if sessions[id] == nil {
			t.fail("the claim to belong to a candidate", t.get(observer, election.Claim))
		}
		end(term, sessions[id])
		t.await("the term to end", term.Context().Done())
	}
	t.winner(observer, won, len(ways)+1)
}

func successorAfterTimeout(t *trial) {
	observer, won := t.connect(), make(chan *coord.Term, 2)
	first, next := t.doomed(byTimeout, t.shortTimeout()), t.connect()
	t.whileAlive(first.ID(), func() {
		t.campaign(first, won)
		t.winner(observer, won, 1)
	})
	t.campaign(next, won)
	t.pause(grace) // for the candidate to find the claim taken, and wait
	limit := t.endSession(first, byTimeout) + notifyWait
	if !t.soon(limit, func() bool { return len(won) > 0 }) {
		t.fail("a successor once the winner's session has timed out",
			fmt.Sprintf("none after %v; the claim is %s", limit, showNode(t.get(observer, election.Claim))))
	}
	_, id := t.winner(observer, won, 2)
	expect(t, "the claim's owner", next.ID(), id)
}

func winnerLosesReply(t *trial) {
	observer, won := t.connect(), make(chan *coord.Term, 1)
	store, l := t.linked()
	bidding := make(chan struct{})
	loseReplies := sync.OnceFunc(func() {
		l.DropReplies()
		close(bidding)
	})
	s := t.connectTo(store.Wrap(func(d coord.Driver) coord.Driver {
		return wrapConns(d, func(c coord.Conn) coord.Conn {
			return beforeCommit{c, func(ops []coord.Op) {
				if slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Path == election.Claim }) {
					loseReplies()
				}
			}}
		})
	}), longTimeout)
	t.campaign(s, won)
	t.await("a bid", bidding)
	t.breakOnceLanded(l, func() bool { return t.get(observer, election.Claim).Exists })
	_, id := t.winner(observer, won, 1)
	expect(t, "the claim's owner", s.ID(), id)
}

type beforeCommit struct {
	coord.Conn
	call func([]coord.Op)
}

func (c beforeCommit) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	c.call(ops)
	return c.Conn.Commit(ctx, ops)
}

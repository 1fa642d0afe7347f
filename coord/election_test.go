package coord_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/testserver"
)

const claim, epochPath, tokens = "/controller", "/controller_epoch", "/regent/epoch"

var counter = coord.Counter{Path: epochPath, Tokens: tokens}

func election() coord.Election {
	return coord.Election{
		Claim: claim, Counter: counter,
		Data: func() []byte { return []byte("broker") },
		Judge: func(data []byte) coord.Verdict {
			switch {
			case string(data) == "kraft":
				return coord.Foreign
			case strings.HasPrefix(string(data), "broker"):
				return coord.Sound
			}
			return coord.Unsound
		},
	}
}

func win(t *testing.T, s *coord.Session) *coord.Term {
	t.Helper()
	term, err := election().Campaign(bounded(t), s)
	require.NoError(t, err)
	return term
}

// stand runs each session for election again and again, as a controller would.
func stand(t *testing.T, e coord.Election, sessions ...*coord.Session) <-chan *coord.Term {
	terms := make(chan *coord.Term, 100)
	var wg sync.WaitGroup
	for _, s := range sessions {
		wg.Go(func() {
			for {
				term, err := e.Campaign(t.Context(), s)
				if err != nil {
					return
				}
				terms <- term
				<-term.Context().Done()
				_ = term.Resign(t.Context())
			}
		})
	}
	t.Cleanup(wg.Wait)
	return terms
}

func reporting() (coord.Election, <-chan error) {
	reports := make(chan error, 100)
	e := election()
	e.Report = func(err error) { reports <- err }
	return e, reports
}

func requireEnd(t *testing.T, term *coord.Term, cause error) {
	t.Helper()
	receive(t, term.Context().Done())
	require.ErrorIs(t, context.Cause(term.Context()), cause)
}

func requireFenced(t *testing.T, fence coord.Fence, s *coord.Session) {
	t.Helper()
	_, err := fence.Commit(bounded(t), s, coord.Create("/zombie", nil))
	require.ErrorIs(t, err, coord.ErrFenced)
	require.False(t, get(t, s, "/zombie").Exists)
}

func requireWorks(t *testing.T, term *coord.Term, s *coord.Session, epoch coord.Epoch) {
	t.Helper()
	require.Equal(t, epoch, term.Fence().Epoch)
	_, err := term.Fence().Commit(bounded(t), s)
	require.NoError(t, err)
	require.NoError(t, term.Context().Err())
}

func TestEachDeletionOfTheClaimBringsOneNewWinner(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		admin := connect(t, store)
		terms := stand(t, election(), connect(t, store), connect(t, store), connect(t, store))
		term := receive(t, terms)
		requireWorks(t, term, admin, 1)
		for epoch := coord.Epoch(2); epoch <= 6; epoch++ {
			commit(t, admin, coord.Delete(claim, coord.AnyVersion))
			old := term
			requireEnd(t, old, coord.ErrClaimLost)
			term = receive(t, terms)
			requireWorks(t, term, admin, epoch)
			requireFenced(t, old.Fence(), admin)
		}
		assert.Equal(t, "6", string(get(t, admin, epochPath).Data))
		names, err := admin.Children(bounded(t), tokens)
		require.NoError(t, err)
		assert.Equal(t, []string{"6"}, names)
	})
}

func TestUnsoundClaimsAreRemoved(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		admin := connect(t, store)
		for i, left := range []coord.Op{coord.Create(claim, []byte("broker 7")), coord.CreateEphemeral(claim, []byte("junk"))} {
			commit(t, admin, left)
			term := win(t, connect(t, store))
			requireWorks(t, term, admin, coord.Epoch(1+i))
			require.NoError(t, term.Resign(bounded(t)))
			requireEnd(t, term, coord.ErrResigned)
		}

		terms := stand(t, election(), connect(t, store), connect(t, store))
		term := receive(t, terms)
		for i, overwrite := range []string{"junk", "broker 2", "broker"} {
			commit(t, admin, coord.Set(claim, []byte(overwrite), coord.AnyVersion))
			requireEnd(t, term, coord.ErrClaimLost)
			term = receive(t, terms)
			requireWorks(t, term, admin, coord.Epoch(4+i))
		}
	})
}

func TestSlowCandidateSparesTheClaimThatFollowed(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		admin := connect(t, store)
		commit(t, admin, coord.Create(claim, []byte("junk")))
		view, tap := tapped(store)
		held, resume, outcome := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		tap.next(coord.OpDelete, claim, func(send func() error) error {
			close(held)
			<-resume
			err := send()
			outcome <- err
			return err
		})
		stand(t, election(), connect(t, view))
		receive(t, held)

		fast := connect(t, store)
		term := win(t, fast)
		close(resume)
		require.Error(t, receive(t, outcome))
		assert.Equal(t, fast.ID(), get(t, admin, claim).Owner)
		requireWorks(t, term, admin, 1)
	})
}

func TestAnElectionThatKeepsFailingIsLoggedAndReported(t *testing.T) {
	onRealStores(t, func(t *testing.T, kind testserver.Kind) {
		t.Parallel()
		server := testserver.Start(t, kind, testserver.Options{})
		s, err := server.Open(t).Connect(bounded(t), coord.SessionConfig{Timeout: 4 * time.Second})
		require.NoError(t, err)
		server.Crash()
		var logged strings.Builder
		e, reports := reporting()
		e.Logger = hclog.New(&hclog.LoggerOptions{Output: &logged})
		terms := stand(t, e, s)
		require.ErrorIs(t, receive(t, reports), coord.ErrUnavailable)

		require.NoError(t, server.Restart())
		requireWorks(t, receive(t, terms), s, 1)
		require.NoError(t, receive(t, reports), "one report covers the whole outage")
		assert.Equal(t, 1, strings.Count(logged.String(), "the election keeps failing"))
	})
}

func TestAReportedOutageEndsWithItsCampaign(t *testing.T) {
	server := memory.NewServer()
	s, err := server.Store().Connect(bounded(t), coord.SessionConfig{Timeout: time.Second})
	require.NoError(t, err)
	server.Stop()
	e, reports := reporting()
	stand(t, e, s)
	require.ErrorIs(t, receive(t, reports), coord.ErrUnavailable)
	_ = s.Close(bounded(t)) // the store is down
	require.NoError(t, receive(t, reports))
}

func TestForeignClaimIsLeftAloneAndReported(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		admin := connect(t, store)
		commit(t, admin, coord.Create(claim, []byte("kraft")))
		e, reports := reporting()
		terms := stand(t, e, connect(t, store))
		require.ErrorContains(t, receive(t, reports), `"kraft"`)
		assert.False(t, get(t, admin, epochPath).Exists)

		commit(t, admin, coord.Delete(claim, 0))
		requireWorks(t, receive(t, terms), admin, 1)
		require.NoError(t, receive(t, reports))
	})
}

func TestGarbageCounterBlocksUntilRepaired(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		admin := connect(t, store)
		commit(t, admin, coord.Create(epochPath, []byte("abc")))
		e, reports := reporting()
		terms := stand(t, e, connect(t, store))
		require.ErrorContains(t, receive(t, reports), `/controller_epoch holds "abc"`)
		commit(t, admin, coord.Set(epochPath, nil, 0))
		require.ErrorContains(t, receive(t, reports), `/controller_epoch holds ""`)
		commit(t, admin, coord.Set(epochPath, []byte("2147483647"), 1))
		require.ErrorContains(t, receive(t, reports), "cannot go above")
		assert.False(t, get(t, admin, claim).Exists)

		commit(t, admin, coord.Set(epochPath, []byte("7\r\n"), 2))
		requireWorks(t, receive(t, terms), admin, 8)
		require.NoError(t, receive(t, reports))
	})
}

func TestCounterMadeAgainDoesNotReviveAFence(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		s := connect(t, store)
		old, _, err := counter.Advance(bounded(t), s, 4)
		require.NoError(t, err)
		require.EqualValues(t, 5, old.Epoch)
		commit(t, s, coord.Delete(epochPath, 0))

		term := win(t, s)
		requireWorks(t, term, s, 6)
		require.EqualValues(t, 0, get(t, s, epochPath).Version, "the version that the old fence checks")
		requireFenced(t, old, s)
	})
}

func TestAnotherSystemAdvancesTheCounter(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		s, kafka := connect(t, store), connect(t, store)
		term := win(t, s)
		commit(t, kafka, coord.Set(epochPath, []byte("2"), 0))
		requireFenced(t, term.Fence(), s)
		requireEnd(t, term, coord.ErrFenced)

		// The claim that the term left behind does not stand in its session's way.
		next := win(t, s)
		require.NoError(t, term.Resign(bounded(t)))
		assert.True(t, get(t, s, claim).Exists, "a late Resign took the next term's claim")
		requireWorks(t, next, s, 3)
	})
}

func TestUnknownOutcomesAddOneEpochEach(t *testing.T) {
	for name, fault := range map[string]func(func() error) error{"reply lost": loseReply, "request lost": loseRequest} {
		t.Run(name, func(t *testing.T) {
			onAllStores(t, func(t *testing.T, store *coord.Store) {
				view, tap := tapped(store)
				s := connect(t, view)
				tap.next(coord.OpCreate, claim, fault)
				term := win(t, s)
				requireWorks(t, term, s, 1)

				old := term.Fence()
				tap.next(coord.OpSet, epochPath, fault)
				require.NoError(t, term.Raise(bounded(t), 5))
				require.NoError(t, term.Raise(bounded(t), 5))
				requireFenced(t, old, s)
				requireWorks(t, term, s, 6)

				tap.next(coord.OpDelete, claim, fault)
				require.NoError(t, term.Resign(bounded(t)))
				assert.False(t, get(t, s, claim).Exists)
				require.ErrorIs(t, term.Raise(bounded(t), 9), coord.ErrFenced)
			})
		})
	}
}

func TestCampaignCalledOffAsItWinsFreesTheClaim(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		view, tap := tapped(store)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		tap.next(coord.OpCreate, claim, func(send func() error) error {
			defer cancel()
			return loseReply(send)
		})
		_, err := election().Campaign(ctx, connect(t, view))
		require.ErrorIs(t, err, context.Canceled)

		s := connect(t, store)
		requireWorks(t, win(t, s), s, 2)
	})
}

func TestRevokedCandidatesNeedANewSession(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		view, tap := tapped(store)
		keeper, err := view.Keep(bounded(t), coord.SessionConfig{Timeout: 10 * time.Second})
		require.NoError(t, err)
		standby, err := keeper.Session(bounded(t))
		require.NoError(t, err)
		leader := connect(t, view)
		term := win(t, leader)

		lost := make(chan error, 1)
		go func() {
			_, err := election().Campaign(t.Context(), standby)
			lost <- err
		}()
		for _, conn := range tap.dialed() {
			require.NoError(t, conn.End(bounded(t)))
		}
		_, err = term.Fence().Commit(bounded(t), leader, coord.Create("/zombie", nil))
		require.ErrorIs(t, err, coord.ErrExpired)
		requireEnd(t, term, coord.ErrExpired)
		require.NoError(t, term.Resign(bounded(t)))
		require.ErrorIs(t, receive(t, lost), coord.ErrExpired)

		fresh, err := keeper.Session(bounded(t))
		require.NoError(t, err)
		requireWorks(t, win(t, fresh), fresh, 2)
		assert.Equal(t, fresh.ID(), get(t, fresh, claim).Owner)
	})
}

func TestFenceSpeaksOfTheCallersOperations(t *testing.T) {
	onAllStores(t, func(t *testing.T, store *coord.Store) {
		s := connect(t, store)
		fence := win(t, s).Fence()
		_, err := fence.Commit(bounded(t), s, coord.Create("/a", nil), coord.Set("/b", nil, 0))
		assert.Equal(t, &coord.OpError{Index: 1, Op: coord.Set("/b", nil, 0), Err: coord.ErrNoNode}, err)

		ops := make([]coord.Op, fence.Limits(s).MaxOps+1)
		for i := range ops {
			ops[i] = coord.CreateSequential("/n-", nil)
		}
		_, err = fence.Commit(bounded(t), s, ops...)
		require.ErrorIs(t, err, coord.ErrTooLarge)
		results, err := fence.Commit(bounded(t), s, ops[1:]...)
		require.NoError(t, err)
		assert.Len(t, results, len(ops)-1)
		requireFenced(t, coord.Fence{Epoch: 1}, s)
	})
}

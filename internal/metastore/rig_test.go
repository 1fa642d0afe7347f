package metastore

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/testserver"
)

type commitFunc func(commit func() ([]coord.Result, error)) ([]coord.Result, error)

// rig is a session on an empty root, whose next transaction a test can take over.
type rig struct {
	*testing.T
	*coord.Session
	// other is a session that is never interfered with.
	other *coord.Session
	// store opens further sessions whose transactions can be taken over.
	store *coord.Store
	next  atomic.Pointer[commitFunc]
}

type riggedDriver struct {
	coord.Driver
	rig *rig
}

func (d riggedDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return riggedConn{conn, d.rig}, err
}

type riggedConn struct {
	coord.Conn
	rig *rig
}

func (c riggedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	commit := func() ([]coord.Result, error) { return c.Conn.Commit(ctx, ops) }
	if f := c.rig.next.Swap(nil); f != nil {
		return (*f)(commit)
	}
	return commit()
}

// meta returns the session under test.
func (r *rig) meta() *Session { return On(r.Session) }

func (r *rig) onNextCommit(f commitFunc) { r.next.Store(&f) }

func (r *rig) beforeNextCommit(ops ...coord.Op) {
	r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
		r.write(ops...)
		return commit()
	})
}

func (r *rig) loseNextReply(applied bool) {
	r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
		if applied {
			_, err := commit()
			require.NoError(r, err)
		}
		return nil, coord.ErrUnknownOutcome
	})
}

func (r *rig) write(ops ...coord.Op) {
	_, err := r.other.Commit(r.Context(), ops...)
	require.NoError(r, err)
}

func (r *rig) list(path string) []string {
	names, err := r.Children(r.Context(), path)
	require.NoError(r, err)
	return names
}

func (r *rig) data(path string) string {
	n, err := r.Get(r.Context(), path)
	require.NoError(r, err)
	return string(n.Data)
}

func (r *rig) ensure() string {
	id, err := r.meta().Ensure(r.Context(), rand.Reader)
	require.NoError(r, err)
	return id
}

func onEveryStore(t *testing.T, test func(*rig)) {
	run := func(t *testing.T, store *coord.Store) {
		r := &rig{T: t}
		cfg := coord.SessionConfig{Timeout: 20 * time.Second}
		var err error
		r.other, err = store.Connect(t.Context(), cfg)
		require.NoError(t, err)
		r.store = store.Wrap(func(d coord.Driver) coord.Driver { return riggedDriver{d, r} })
		r.Session, err = r.store.Connect(t.Context(), cfg)
		require.NoError(t, err)
		test(r)
		require.Nil(t, r.next.Load(), "the expected transaction never came")
	}
	t.Run("memory", func(t *testing.T) {
		store := memory.New()
		defer func() { require.NoError(t, store.Close()) }()
		run(t, store)
	})
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) { run(t, testserver.Shared(t, kind).Open(t)) })
	}
}

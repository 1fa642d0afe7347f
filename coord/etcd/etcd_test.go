package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/internal/testserver"
)

// borrow returns a session that runs on the client that it also returns.
func borrow(t *testing.T, server *testserver.Server, root string) (context.Context, *clientv3.Client, *coord.Store, *coord.Session) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	client, err := clientv3.New(clientv3.Config{Endpoints: server.Addrs(), Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	store, err := etcd.Open(etcd.Config{Client: client, Root: root})
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	s, err := store.Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	return ctx, client, store, s
}

func sharedSession(t *testing.T) (context.Context, *coord.Session) {
	server := testserver.Shared(t, testserver.Etcd)
	ctx, _, _, s := borrow(t, server, server.FreshRoot())
	return ctx, s
}

func commitAll(ctx context.Context, t *testing.T, s *coord.Session, ops []coord.Op) {
	for batch := range slices.Chunk(ops, s.Limits().MaxOps) {
		_, err := s.Commit(ctx, batch...)
		require.NoError(t, err)
	}
}

func TestStoredFormatThroughABorrowedClient(t *testing.T) {
	server := testserver.Shared(t, testserver.Etcd)
	root := server.FreshRoot()
	ctx, client, store, s := borrow(t, server, root)
	commitAll(ctx, t, s, []coord.Op{coord.Create("/a", []byte("1")), coord.CreateSequential("/a/n-", []byte("2"))})
	stored := func() map[string]string {
		found := map[string]string{}
		for _, prefix := range []string{root + "\x00", root + "/"} {
			resp, err := client.Get(ctx, prefix, clientv3.WithPrefix())
			require.NoError(t, err)
			for _, kv := range resp.Kvs {
				found[string(kv.Key[len(root):])] = string(kv.Value)
			}
		}
		return found
	}
	assert.Equal(t, map[string]string{
		"\x00a": "1", "\x00a\x00": "1", "/a\x00n-0000000000": "2",
		fmt.Sprintf("/\x01%016x", s.ID()): "0000000000000000",
	}, stored())

	require.NoError(t, s.DeleteTree(ctx, "/"))
	require.NoError(t, store.Close())
	assert.Empty(t, stored(), "the client still works, and nothing is left")
}

func TestFullStoreIsErrNoSpace(t *testing.T) {
	server := testserver.Start(t, testserver.Etcd, testserver.Options{Settings: map[string]string{"quota-backend-bytes": "2000000"}})
	ctx, _, store, s := borrow(t, server, "/")
	var err error
	n := 0
	for ; err == nil; n++ {
		_, err = s.Commit(ctx, coord.Create(fmt.Sprint("/", n), make([]byte, 200_000)))
	}
	require.ErrorIs(t, err, coord.ErrNoSpace)
	if !errors.Is(err, coord.ErrUnknownOutcome) {
		_, err = s.Get(ctx, fmt.Sprint("/", n-1))
		require.ErrorIs(t, err, coord.ErrNoNode)
	}

	_, err = s.Commit(ctx, coord.Set("/0", make([]byte, 900_000), 0))
	require.ErrorIs(t, err, coord.ErrNoSpace)
	require.NotErrorIs(t, err, coord.ErrUnknownOutcome)
	_, err = store.Connect(ctx, coord.SessionConfig{})
	require.ErrorIs(t, err, coord.ErrNoSpace)
	require.NoError(t, s.Settle(ctx))
	require.NoError(t, s.DeleteTree(ctx, "/0"), "deleting is the way out")
}

// A full batch of creates under different parents has three times the
// comparisons that etcd allows in one list.
func TestBatchWithManyGuardsIsAtomic(t *testing.T) {
	ctx, s := sharedSession(t)
	var parents, children, deletes []coord.Op
	var paths []string
	for i := range s.Limits().MaxOps {
		path := fmt.Sprintf("/p%d/c", i)
		parents, children = append(parents, coord.Create(fmt.Sprint("/p", i), nil)), append(children, coord.Create(path, nil))
		deletes, paths = append(deletes, coord.Delete(path, 0)), append(paths, path)
	}
	requireExisting := func(want int) {
		t.Helper()
		nodes, err := s.GetMany(ctx, paths)
		require.NoError(t, err)
		require.Len(t, slices.DeleteFunc(nodes, func(n coord.Node) bool { return !n.Exists }), want)
	}
	refusedAt := func(ops []coord.Op, i int, op coord.Op, cause error) {
		t.Helper()
		ops = slices.Clone(ops)
		ops[i] = op
		_, err := s.Commit(ctx, ops...)
		require.Equal(t, &coord.OpError{Index: i, Op: op, Err: cause}, err)
	}
	commitAll(ctx, t, s, parents)
	for _, i := range []int{0, 60, len(children) - 1} {
		refusedAt(children, i, coord.Create("/missing/c", nil), coord.ErrNoNode)
	}
	requireExisting(0)

	commitAll(ctx, t, s, children)
	refusedAt(deletes, 100, coord.Delete("/p101", 0), coord.ErrNotEmpty)
	requireExisting(len(paths))

	deletes[100] = coord.Set(paths[100], nil, coord.AnyVersion)
	results, err := s.Commit(ctx, deletes...)
	require.NoError(t, err)
	assert.Equal(t, coord.Result{Path: paths[100], Version: 1}, results[100])
	requireExisting(1)
}

func TestGetManyOfDenseAndSparseKeys(t *testing.T) {
	ctx, s := sharedSession(t)
	const count = 1500
	path := func(i int) string { return fmt.Sprint("/n", i) }
	var ops []coord.Op
	for i := range count {
		ops = append(ops, coord.Create(path(i), []byte(path(i))))
	}
	commitAll(ctx, t, s, ops)
	for _, step := range []int{1, 7} {
		paths := []string{path(0)}
		for i := 0; i < count+100; i += step {
			paths = append(paths, path(i))
		}
		nodes, err := s.GetMany(ctx, paths)
		require.NoError(t, err)
		nodes[0].Data[0] = 'x' // a repeated path has bytes of its own
		for i, node := range nodes[1:] {
			want := ""
			if i*step < count {
				want = path(i * step)
			}
			require.Equal(t, want, string(node.Data))
			require.Equal(t, want != "", node.Exists)
		}
	}
}

func TestSequenceSkipsNamesMadeByHand(t *testing.T) {
	ctx, s := sharedSession(t)
	commitAll(ctx, t, s, []coord.Op{coord.Create("/n-0000000000", nil), coord.Create("/n-0000000001", nil)})
	results, err := s.Commit(ctx, coord.CreateSequential("/n-", nil))
	require.NoError(t, err)
	assert.Greater(t, results[0].Path, "/n-0000000001")
}

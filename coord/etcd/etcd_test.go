package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/internal/testserver"
)

const patience = 2 * time.Minute

func newClient(t *testing.T, addrs []string, opts ...grpc.DialOption) *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: addrs, DialOptions: opts, Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func connect(t *testing.T, store *coord.Store) (context.Context, *coord.Session) {
	t.Cleanup(func() { _ = store.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s, err := store.Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	return ctx, s
}

// borrow returns a session that runs on the client that it also returns.
func borrow(t *testing.T, server *testserver.Server, root string) (context.Context, *clientv3.Client, *coord.Store, *coord.Session) {
	client := newClient(t, server.Addrs())
	store, err := etcd.Open(etcd.Config{Client: client, Root: root})
	require.NoError(t, err)
	ctx, s := connect(t, store)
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

func TestFullStoreIsErrNoSpace(t *testing.T) { testFullStore(t, "") }

func testFullStore(t *testing.T, binary string) {
	server := testserver.Start(t, testserver.Etcd, testserver.Options{EtcdBinary: binary, Settings: map[string]string{"quota-backend-bytes": "2000000"}})
	ctx, raw, store, s := borrow(t, server, "/")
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
	require.NoError(t, s.Settle(ctx))

	_, late := connect(t, store)
	names, err := late.Children(ctx, "/")
	require.NoError(t, err, "a new session reads")
	require.GreaterOrEqual(t, len(names), n-1)
	nodes, err := late.GetMany(ctx, []string{"/0", "/1"})
	require.NoError(t, err)
	require.Len(t, nodes[1].Data, 200_000)
	commitAll(ctx, t, late, []coord.Op{coord.Check("/0", 0)})
	_, err = late.Commit(ctx, coord.Check("/0", 1))
	require.ErrorIs(t, err, coord.ErrBadVersion)
	_, err = late.Commit(ctx, coord.CreateEphemeral("/e", nil))
	require.ErrorIs(t, err, coord.ErrNoSpace)
	require.NotErrorIs(t, err, coord.ErrUnknownOutcome)
	_, unused := connect(t, store)
	require.NoError(t, unused.Close(ctx))

	if binary == "" { // 3.4 takes no transaction at all
		require.NoError(t, s.DeleteTree(ctx, "/0"), "deleting is the way out")
	}
	deleted, err := raw.Delete(ctx, "/\x00", clientv3.WithPrefix())
	require.NoError(t, err)
	_, err = raw.Compact(ctx, deleted.Header.Revision, clientv3.WithCompactPhysical())
	if !errors.Is(err, rpctypes.ErrCompacted) { // unless the embedded server got there first
		require.NoError(t, err)
	}
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, defragErr := raw.Defragment(ctx, server.Addrs()[0])
		_, alarmErr := raw.AlarmDisarm(ctx, &clientv3.AlarmMember{})
		_, err := late.Commit(ctx, coord.CreateEphemeral("/e", nil))
		assert.NoError(collect, errors.Join(defragErr, alarmErr, err), "the same session writes once there is room")
	}, patience, 10*time.Millisecond)
	node, err := s.Get(ctx, "/e")
	require.NoError(t, err)
	assert.Equal(t, late.ID(), node.Owner)

	_, err = raw.Revoke(ctx, clientv3.LeaseID(late.ID()))
	require.NoError(t, err)
	_, err = late.Commit(ctx, coord.Create("/after", nil))
	require.ErrorIs(t, err, coord.ErrExpired, "and it never takes a second lease")
}

func TestAFullStoreShowsItsClusterAndStartsNoNode(t *testing.T) {
	server := testserver.Start(t, testserver.Etcd, testserver.Options{Settings: map[string]string{"quota-backend-bytes": "2000000"}})
	ctx, raw, store, _ := borrow(t, server, "/orders")
	node, err := regent.Start(ctx, store, regent.Config{ID: 1, Listen: "127.0.0.1:0"})
	require.NoError(t, err)
	defer func() { _ = node.Close() }()
	for i := 0; err == nil; i++ {
		_, err = raw.Put(ctx, fmt.Sprint("filler", i), strings.Repeat("x", 200_000))
	}
	require.ErrorIs(t, err, rpctypes.ErrNoSpace)

	admin, err := client.Connect(ctx, store, client.Config{})
	require.NoError(t, err)
	status, err := admin.Status(ctx)
	require.NoError(t, err)
	assert.Len(t, status.Brokers, 1)
	_, err = regent.Start(ctx, store, regent.Config{ID: 2, Listen: "127.0.0.1:0"})
	require.ErrorIs(t, err, coord.ErrNoSpace)
}

func TestLongPathsWithinTheLimits(t *testing.T) {
	server := testserver.Shared(t, testserver.Etcd)
	long := strings.Repeat("x", 4000)
	for name, root := range map[string]string{"short root": server.FreshRoot(), "long root": server.FreshRoot() + long} {
		t.Run(name, func(t *testing.T) {
			ctx, _, _, s := borrow(t, server, root)
			l := s.Limits()
			// commitFull commits as many operations at a time as fit, beside all the data that then does.
			commitFull := func(ops []coord.Op) {
				for len(ops) > 0 {
					batch := slices.Clip(ops[:l.Fit(append([]coord.Op{coord.Check("/data", 0)}, ops...))-1])
					room := l.MaxBytes - l.OpBytes - len("/data")
					for _, op := range batch {
						room -= l.OpBytes + len(op.Path)
					}
					_, err := s.Commit(ctx, append(batch, coord.Set("/data", make([]byte, min(room, l.MaxValue)), coord.AnyVersion))...)
					require.NoError(t, err)
					ops = ops[len(batch):]
				}
			}
			// A chain is the worst case: each delete's path also bounds its parent's other children.
			var creates, deletes []coord.Op
			for path := "/" + long; len(creates) < 40; path += "/c" {
				creates, deletes = append(creates, coord.Create(path, nil)), append(deletes, coord.Delete(path, 0))
			}
			slices.Reverse(deletes)
			commitAll(ctx, t, s, []coord.Op{coord.Create("/data", nil)})
			commitFull(creates)
			commitFull(deletes)

			var siblings []coord.Op
			for i := range l.MaxOps {
				siblings = append(siblings, coord.Create(fmt.Sprint("/", long, i), nil))
			}
			commitFull(siblings)
			require.NoError(t, s.DeleteTree(ctx, "/"))
			names, err := s.Children(ctx, "/")
			require.NoError(t, err)
			assert.Empty(t, names)
		})
	}
}

func TestPastMaxPathBytesTheServerDecides(t *testing.T) {
	ctx, s := sharedSession(t)
	var creates, deletes []coord.Op
	for i := range s.Limits().MaxOps {
		path := fmt.Sprint("/", strings.Repeat("x", 4000), i)
		creates, deletes = append(creates, coord.Create(path, nil)), append(deletes, coord.Delete(path, 0))
	}
	require.Less(t, s.Limits().Fit(creates), len(creates))
	commitAll(ctx, t, s, creates[:1]) // which makes the root
	commitAll(ctx, t, s, creates[1:])
	_, err := s.Commit(ctx, deletes...)
	require.ErrorIs(t, err, coord.ErrTooLarge)
	require.NotErrorIs(t, err, coord.ErrUnknownOutcome)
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
	fill(ctx, t, s, count)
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

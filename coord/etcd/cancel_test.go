package etcd_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/internal/testserver"
)

// etcd 3.5.0 to 3.5.4 panic if a transaction of reads is cancelled. Here a newer server passes for
// each version; TestCancelledReadsSpareAnOldEtcd runs a real one.
func TestReadsShareATransactionOnlyWhereThatIsSafe(t *testing.T) {
	server := testserver.Shared(t, testserver.Etcd)
	for version, safe := range map[string]bool{"3.4.23": true, "3.5.0": false, "3.5.4": false, "3.5.5": true, "3.5.21": true} {
		var sent atomic.Bool
		disguise := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if txn, ok := req.(*pb.TxnRequest); ok && slices.ContainsFunc(slices.Concat(txn.Success, txn.Failure), func(op *pb.RequestOp) bool { return op.GetRequestRange() != nil }) {
				sent.Store(true)
			}
			err := invoke(ctx, method, req, reply, cc, opts...)
			if status, ok := reply.(*pb.StatusResponse); ok {
				status.Version = version
			}
			return err
		}
		store, err := etcd.Open(etcd.Config{Client: newClient(t, server.Addrs(), grpc.WithChainUnaryInterceptor(disguise)), Root: server.FreshRoot()})
		require.NoError(t, err)
		ctx, s := connect(t, store)
		paths := fill(ctx, t, s, 200)

		nodes, err := s.GetMany(ctx, paths)
		require.NoError(t, err)
		for i, node := range nodes {
			require.Equal(t, paths[i], string(node.Data))
		}
		names, err := s.Children(ctx, "/")
		require.NoError(t, err)
		assert.Len(t, names, len(paths))
		_, err = s.Commit(ctx, coord.CreateSequential("/s-", nil), coord.Set(paths[0], nil, 7))
		require.ErrorIs(t, err, coord.ErrBadVersion)
		_, err = s.Commit(ctx, coord.Check(paths[0], 0))
		require.NoError(t, err)
		_, err = s.Commit(ctx, coord.Check(paths[0], 7))
		require.ErrorIs(t, err, coord.ErrBadVersion)
		assert.Equal(t, safe, sent.Load(), version)
	}
}

// fill creates nodes that hold their own paths, and returns those.
func fill(ctx context.Context, t *testing.T, s *coord.Session, count int) (paths []string) {
	var ops []coord.Op
	for i := range count {
		paths = append(paths, fmt.Sprint("/n", i))
		ops = append(ops, coord.Create(paths[i], []byte(paths[i])))
	}
	commitAll(ctx, t, s, ops)
	return paths
}

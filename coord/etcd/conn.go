package etcd

import (
	"context"
	"math"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

// maxTxnOps is etcd's default limit on each list in a transaction.
const maxTxnOps = 128

// limits keep a transaction within etcd's default of 1.5 MiB. One comparison is the session's. A
// path appears up to seven times, in comparisons and in the ends of ranges, and MaxPathBytes leaves
// room for the six repeats and for a session key under the longest root.
var limits = coord.Limits{MaxOps: maxTxnOps - 1, MaxBytes: 1_040_000, MaxValue: 1_000_000, MaxPathBytes: 75_000}

// conn is one session.
type conn struct {
	life   *driverkit.Life
	router *router
	log    hclog.Logger
	info   coord.ConnInfo

	lease      lease
	generation driverkit.Generation
	feeds      feeds
}

func anySize() grpc.CallOption { return grpc.MaxCallRecvMsgSize(math.MaxInt32) }

// call makes a request that is safe to repeat, on a member that serves.
func (c *conn) call(ctx context.Context, request func(context.Context, *member) error) error {
	return c.callWithin(ctx, slowCall, request)
}

// callWithin is call with the time after which the member counts as slow.
func (c *conn) callWithin(ctx context.Context, patience time.Duration, request func(context.Context, *member) error) error {
	return c.life.Call(ctx, func(ctx context.Context) error { return readError(c.router.do(ctx, patience, request)) })
}

func (c *conn) Info() coord.ConnInfo { return c.info }

func (c *conn) Server(ctx context.Context) (string, error) {
	var version string
	err := c.call(ctx, func(ctx context.Context, m *member) (err error) {
		version, err = m.askVersion(ctx)
		return err
	})
	return "etcd " + version, err
}

func (c *conn) Close() { c.life.Close() }

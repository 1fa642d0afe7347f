package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/semaphore"

	"github.com/regent/regent/coord"
)

// lease is the session as etcd holds it: a lease, and a key that goes with it.
//
// A full etcd grants neither, and that is when an operator most needs to look at it. The session
// then starts without them. It owns nothing and so cannot expire, and its first write takes them.
type lease struct {
	// key holds the generation below which the session's transactions are void.
	key []byte
	// held says that etcd has stored the lease and the key. From then on, a missing key is an expiry.
	held atomic.Bool
	// changing keeps End from overlapping a write that takes the lease.
	changing *semaphore.Weighted
	idle     chan *renewal // a stream for the next heartbeat
}

// open starts the session, whose key will have the given prefix.
func (c *conn) open(ctx context.Context, prefix string, timeout time.Duration) error {
	id, ttl := 1+rand.Int64N(math.MaxInt64), int64(math.Ceil(timeout.Seconds()))
	err := c.call(ctx, func(ctx context.Context, m *member) error {
		granted, err := m.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: ttl})
		if err == nil {
			id, ttl = granted.ID, granted.TTL
		}
		return err
	})
	c.info = coord.ConnInfo{ID: coord.SessionID(id), Timeout: time.Duration(ttl) * time.Second, Limits: limits}
	c.lease = lease{key: fmt.Appendf(nil, "%s%016x", prefix, id), changing: semaphore.NewWeighted(1), idle: make(chan *renewal, 1)}
	if err == nil {
		err = c.call(ctx, c.putSessionKey)
	}
	if errors.Is(err, coord.ErrNoSpace) {
		c.log.Warn("etcd is out of space; this session can only read until there is room", "error", err)
		return c.Heartbeat(ctx) // which fails if the user may not read either
	}
	return err
}

// putSessionKey does nothing if the key exists, so a late copy cannot lower the generation.
func (c *conn) putSessionKey(ctx context.Context, m *member) error {
	_, err := m.kv.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{versionIs(span{key: string(c.lease.key)}, pb.Compare_EQUAL, 0)},
		Success: []*pb.RequestOp{putOp(&pb.PutRequest{Key: c.lease.key, Value: generationValue(0), Lease: int64(c.info.ID)})},
	})
	if err == nil {
		c.lease.held.Store(true)
	}
	return err
}

// takeLease gives a session that was opened on a full etcd its lease, under the id that it has.
func (c *conn) takeLease(ctx context.Context) error {
	if c.lease.held.Load() {
		return nil
	}
	return c.changeLease(ctx, func(ctx context.Context, m *member) error {
		if c.lease.held.Load() {
			return nil
		}
		_, err := m.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: int64(c.info.ID), TTL: int64(c.info.Timeout / time.Second)})
		if is(err, rpctypes.ErrLeaseExist) { // from an earlier attempt, and not renewed since
			_, err = c.renew(ctx, m)
		}
		if err != nil {
			return err
		}
		return c.putSessionKey(ctx, m)
	})
}

func (c *conn) changeLease(ctx context.Context, change func(context.Context, *member) error) error {
	if err := c.lease.changing.Acquire(ctx, 1); err != nil {
		return readError(err)
	}
	defer c.lease.changing.Release(1)
	return c.call(ctx, change)
}

func (c *conn) End(ctx context.Context) error {
	return c.life.End(ctx, func(ctx context.Context) error {
		return c.changeLease(ctx, func(ctx context.Context, m *member) error {
			_, err := m.leases.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: int64(c.info.ID)})
			if err == nil || is(err, rpctypes.ErrLeaseNotFound) {
				return coord.ErrExpired
			}
			return err
		})
	})
}

// generationValue sorts as the numbers do.
func generationValue(n int64) []byte { return fmt.Appendf(nil, "%016x", n) }

// below holds if the session's key exists and is below the given generation.
func (c *conn) below(generation int64) *pb.Compare {
	return &pb.Compare{
		Key: c.lease.key, Target: pb.Compare_VALUE, Result: pb.Compare_LESS,
		TargetUnion: &pb.Compare_Value{Value: generationValue(generation)},
	}
}

// confirm asks a quorum whether the session's key is still there. That, and nothing else, tells that
// the session has expired. It returns the leader's term.
func (c *conn) confirm(ctx context.Context, m *member) (term uint64, err error) {
	held := c.lease.held.Load()
	resp, err := m.kv.Range(ctx, &pb.RangeRequest{Key: c.lease.key})
	if err == nil && held && len(resp.Kvs) == 0 {
		return 0, coord.ErrExpired
	}
	return resp.GetHeader().GetRaftTerm(), err
}

// Settle moves the session's key above the generation that earlier transactions carry. Those still
// under way are refused, and sent again.
func (c *conn) Settle(ctx context.Context) error {
	err := c.generation.Settle(func(next int64) error {
		return c.call(ctx, func(ctx context.Context, m *member) error {
			_, err := m.kv.Txn(ctx, &pb.TxnRequest{
				Compare: []*pb.Compare{c.below(next)},
				Success: []*pb.RequestOp{putOp(&pb.PutRequest{Key: c.lease.key, Value: generationValue(next), IgnoreLease: true})},
			})
			return err
		})
	})
	if err != nil {
		return err
	}
	return c.call(ctx, func(ctx context.Context, m *member) error {
		_, err := c.confirm(ctx, m)
		return err
	})
}

// Heartbeat renews the lease, which a leader does without asking a quorum, and then confirms that
// the renewal came from the leader that a quorum follows.
func (c *conn) Heartbeat(ctx context.Context) error {
	return c.callWithin(ctx, c.router.headStart, func(ctx context.Context, m *member) error {
		if !c.lease.held.Load() {
			_, err := c.confirm(ctx, m)
			return err
		}
		renewedIn, renewErr := c.renew(ctx, m)
		confirmedIn, err := c.confirm(ctx, m)
		if err == nil && renewErr == nil && renewedIn != confirmedIn {
			return errors.New("etcd changed its leader during the heartbeat")
		}
		return cmp.Or(err, renewErr)
	})
}

// renewal is a stream of lease renewals. It is kept between heartbeats, since the client logs in
// again for each stream.
type renewal struct {
	stream pb.Lease_LeaseKeepAliveClient
	member *member
	cancel context.CancelFunc
}

// renew returns the term of the leader that renewed the lease.
func (c *conn) renew(ctx context.Context, m *member) (term uint64, err error) {
	r, err := c.renewalOn(ctx, m)
	if err != nil {
		return 0, err
	}
	detach := context.AfterFunc(ctx, r.cancel)
	_ = r.stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(c.info.ID)}) // Recv has the reason for a failure
	resp, err := r.stream.Recv()
	if err == nil && resp.TTL <= 0 {
		err = errors.New("the lease was not renewed")
	}
	if detach() && err == nil {
		select {
		case c.lease.idle <- r:
			return resp.GetHeader().GetRaftTerm(), nil
		default:
		}
	}
	r.cancel()
	return resp.GetHeader().GetRaftTerm(), err
}

// renewalOn returns the idle stream if it leads to the member, and otherwise a new one.
func (c *conn) renewalOn(ctx context.Context, m *member) (*renewal, error) {
	select {
	case r := <-c.lease.idle:
		if r.member == m {
			return r, nil
		}
		r.cancel()
	default:
	}
	streamCtx, cancel, keep := m.streamContext(ctx)
	defer keep()
	stream, err := m.leases.LeaseKeepAlive(streamCtx)
	if err != nil {
		cancel()
		return nil, err
	}
	return &renewal{stream, m, cancel}, nil
}

package etcd

import (
	"context"
	"errors"
	"regexp"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/regent/regent/coord"
)

// member is a connection to one etcd server. It calls etcd's gRPC services directly, because the
// client's own methods do not tell whether a request was sent, and resume a watch without saying so.
type member struct {
	endpoint string
	cc       *grpc.ClientConn
	kv       pb.KVClient
	leases   pb.LeaseClient

	// inUse ends when the session moves to another member. Streams run under it.
	inUse context.Context
	leave context.CancelFunc
	// holders counts the calls under way, and the router while this is its current member.
	holders atomic.Int64
	detach  func() bool
	// answers counts the calls that have succeeded.
	answers atomic.Int64

	version atomic.Pointer[string] // nil until asked for, and again after a reconnect
}

// newMember returns a member with one holder. It is closed with its last holder, or when life ends.
func newMember(life context.Context, endpoint string, cc *grpc.ClientConn) *member {
	m := &member{endpoint: endpoint, cc: cc, kv: pb.NewKVClient(cc), leases: pb.NewLeaseClient(cc)}
	m.inUse, m.leave = context.WithCancel(life)
	m.holders.Store(1)
	m.detach = context.AfterFunc(life, func() { _ = cc.Close() })
	go func() { // the server may have been upgraded while the connection was down
		for cc.WaitForStateChange(m.inUse, cc.GetState()) {
			m.version.Store(nil)
		}
	}()
	return m
}

func (m *member) release() {
	if m.holders.Add(-1) == 0 && m.detach() {
		_ = m.cc.Close()
	}
}

// drop ends the member's streams, and closes it once the calls under way have returned.
func (m *member) drop() {
	m.leave()
	m.release()
}

// probe returns nil if the member is in touch with a quorum, which a read needs. A denial shows that
// too, as etcd checks permissions afterwards.
func (m *member) probe(ctx context.Context, key []byte) error {
	_, err := m.kv.Range(requireLeader(ctx), &pb.RangeRequest{Key: key})
	if errors.Is(refusal(err), coord.ErrDenied) {
		return nil
	}
	return err
}

func (m *member) askVersion(ctx context.Context) (string, error) {
	resp, err := pb.NewMaintenanceClient(m.cc).Status(ctx, &pb.StatusRequest{})
	return resp.GetVersion(), err
}

// panicsOnCancel matches the releases that panic if a client cancels a transaction of reads, or
// exits during one.
var panicsOnCancel = regexp.MustCompile(`^3\.5\.[0-4]\b`)

// takesReadTxns reports whether it is safe to send the member several reads as one transaction.
func (m *member) takesReadTxns(ctx context.Context) (bool, error) {
	version := m.version.Load()
	if version == nil {
		asked, err := m.askVersion(ctx)
		if err != nil && !errors.Is(refusal(err), coord.ErrDenied) { // only later releases deny it
			return false, err
		}
		version = &asked
		m.version.Store(version)
	}
	return !panicsOnCancel.MatchString(*version), nil
}

// streamContext returns the context for a stream that outlives the call which opens it. It ends
// when the member is left, or with the call's context unless keep has returned true.
func (m *member) streamContext(call context.Context) (ctx context.Context, cancel context.CancelFunc, keep func() bool) {
	ctx, cancel = context.WithCancel(requireLeader(m.inUse))
	return ctx, cancel, context.AfterFunc(call, cancel)
}

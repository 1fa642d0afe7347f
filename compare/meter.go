package compare

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/coord"
)

// Usage is what was asked of a store while the clock ran, heartbeats and watches aside.
// Bytes are those of nodes' data and children's names. A read of many nodes is one read,
// however the backend carries it out.
type Usage struct {
	Reads        int64 `json:"reads"`
	NodesRead    int64 `json:"nodes_read"`
	BytesRead    int64 `json:"bytes_read"`
	Transactions int64 `json:"transactions"`
	// Ops counts the operations in those transactions, version checks included.
	Ops          int64 `json:"ops"`
	BytesWritten int64 `json:"bytes_written"`
}

func (u *Usage) fields() []*int64 {
	return []*int64{&u.Reads, &u.NodesRead, &u.BytesRead, &u.Transactions, &u.Ops, &u.BytesWritten}
}

// meter counts and delays calls to the store between start and stop.
type meter struct {
	delay   time.Duration
	running atomic.Bool

	mu    sync.Mutex
	usage Usage
}

func (m *meter) start() {
	m.count(func(u *Usage) { *u = Usage{} })
	m.running.Store(true)
}

func (m *meter) stop() (usage Usage) {
	m.running.Store(false)
	m.count(func(u *Usage) { usage = *u })
	return usage
}

func (m *meter) count(change func(*Usage)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.usage)
}

func (m *meter) oneWay() time.Duration {
	if m.running.Load() {
		return m.delay / 2
	}
	return 0
}

// roundTrip makes a call that is late both ways.
func (m *meter) roundTrip(ctx context.Context, call func() error) error {
	late := m.oneWay()
	if late == 0 {
		return call()
	}
	travel := func() error {
		select {
		case <-time.After(late):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err := travel(); err != nil {
		return fmt.Errorf("%w: %w", coord.ErrUnavailable, err)
	}
	err := call()
	_ = travel() // the answer holds, however the wait ends
	return err
}

type meteredDriver struct {
	coord.Driver
	*meter
}

func (d meteredDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	var conn coord.Conn
	err := d.roundTrip(ctx, func() (err error) {
		conn, err = d.Driver.Dial(ctx, cfg)
		return err
	})
	if err != nil {
		return nil, err
	}
	return meteredConn{conn, d.meter}, nil
}

type meteredConn struct {
	coord.Conn
	*meter
}

func (c meteredConn) Get(ctx context.Context, paths []string) (nodes []coord.Node, err error) {
	err = c.roundTrip(ctx, func() error {
		nodes, err = c.Conn.Get(ctx, paths)
		return err
	})
	c.count(func(u *Usage) {
		u.Reads++
		u.NodesRead += int64(len(nodes))
		for _, n := range nodes {
			u.BytesRead += int64(len(n.Data))
		}
	})
	return nodes, err
}

func (c meteredConn) Children(ctx context.Context, path string) (names []string, err error) {
	err = c.roundTrip(ctx, func() error {
		names, err = c.Conn.Children(ctx, path)
		return err
	})
	c.count(func(u *Usage) {
		u.Reads++
		for _, name := range names {
			u.BytesRead += int64(len(name))
		}
	})
	return names, err
}

func (c meteredConn) Commit(ctx context.Context, ops []coord.Op) (results []coord.Result, err error) {
	c.count(func(u *Usage) {
		u.Transactions++
		u.Ops += int64(len(ops))
		for _, op := range ops {
			u.BytesWritten += int64(len(op.Data))
		}
	})
	err = c.roundTrip(ctx, func() error {
		results, err = c.Conn.Commit(ctx, ops)
		return err
	})
	return results, err
}

func (c meteredConn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (stop func(), err error) {
	err = c.roundTrip(ctx, func() error {
		stop, err = c.Conn.Watch(ctx, path, kind, func() {
			if late := c.oneWay(); late > 0 {
				time.AfterFunc(late, notify)
			} else {
				notify()
			}
		})
		return err
	})
	return stop, err
}

func (c meteredConn) Settle(ctx context.Context) error {
	return c.roundTrip(ctx, func() error { return c.Conn.Settle(ctx) })
}

func (c meteredConn) End(ctx context.Context) error {
	return c.roundTrip(ctx, func() error { return c.Conn.End(ctx) })
}

package etcd

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
	"github.com/regent/regent/internal/backoff"
)

// feeds are a session's etcd watches. The watches on the nodes under one
// parent share a feed, so that thousands of them cost one stream.
type feeds struct {
	mu     sync.Mutex
	bySpan map[span]*feed
}

// feed watches a span. When its stream breaks, for whatever reason, it opens
// another at the current revision and notifies everyone. It thus needs no
// history, and compaction cannot hurt it.
type feed struct {
	span   span
	cancel context.CancelFunc
	armed  chan struct{} // closed after the first attempt
	err    error         // of that attempt

	watches driverkit.Watches
	users   int // guarded by feeds.mu
}

func (c *conn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	subscribe := func(s span) (func(), error) { return c.subscribe(ctx, s, path, kind, notify) }
	own := span{key: nodeKey(path)}
	if kind == coord.WatchNode {
		parent, _ := coord.SplitPath(path)
		stop, err := subscribe(childSpan(parent))
		if errors.Is(err, coord.ErrDenied) { // perhaps only for its siblings
			return subscribe(own)
		}
		return stop, err
	}
	stopChildren, err := subscribe(childSpan(path))
	if err != nil {
		return nil, err
	}
	stopNode, err := subscribe(own)
	if err != nil {
		stopChildren()
		return nil, err
	}
	return func() {
		stopChildren()
		stopNode()
	}, nil
}

// subscribe adds a watch to the feed of a span, and waits until that is armed.
func (c *conn) subscribe(ctx context.Context, s span, path string, kind coord.WatchKind, notify func()) (stop func(), err error) {
	fs := &c.feeds
	fs.mu.Lock()
	f := fs.bySpan[s]
	if f == nil {
		f = &feed{span: s, armed: make(chan struct{})}
		var feedCtx context.Context
		feedCtx, f.cancel = context.WithCancel(c.life.Context())
		fs.bySpan[s] = f
		go c.run(feedCtx, f)
	}
	f.users++
	fs.mu.Unlock()

	remove := f.watches.Add(c.info.ID, path, kind, notify)
	stop = sync.OnceFunc(func() {
		remove()
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if f.users--; f.users == 0 {
			fs.drop(f)
		}
	})
	err = c.life.Call(ctx, func(ctx context.Context) error {
		select {
		case <-f.armed:
			return f.err
		case <-ctx.Done():
			return readError(ctx.Err())
		}
	})
	if err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

// drop is called with the lock held.
func (fs *feeds) drop(f *feed) {
	f.cancel()
	if fs.bySpan[f.span] == f {
		delete(fs.bySpan, f.span)
	}
}

// run follows the feed until ctx ends, unless its first stream cannot be opened.
func (c *conn) run(ctx context.Context, f *feed) {
	stream, err := c.openStream(ctx, f.span)
	if f.err = err; err != nil {
		c.feeds.mu.Lock()
		c.feeds.drop(f)
		c.feeds.mu.Unlock()
	}
	close(f.armed)
	for err == nil {
		if err = f.follow(ctx, stream); ctx.Err() == nil {
			c.log.Debug("etcd watch broke", "error", err)
		}
		for pause := (backoff.Backoff{Max: 500 * time.Millisecond}); err != nil && pause.Wait(ctx); {
			stream, err = c.openStream(ctx, f.span)
		}
		if err == nil {
			f.watches.NotifyAll()
		}
	}
}

// watchStream is one etcd watch. It ends when the session leaves its member, if not before.
type watchStream struct {
	pb.Watch_WatchClient
	cancel context.CancelFunc
}

// openStream returns once etcd has created the watch.
func (c *conn) openStream(ctx context.Context, s span) (w watchStream, err error) {
	err = c.call(ctx, func(ctx context.Context, m *member) (err error) {
		streamCtx, cancel, keep := m.streamContext(ctx)
		defer keep()
		w.cancel = cancel
		if w.Watch_WatchClient, err = pb.NewWatchClient(m.cc).Watch(streamCtx, anySize()); err == nil {
			create := &pb.WatchCreateRequest{Key: []byte(s.key), RangeEnd: []byte(s.end)}
			_ = w.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}) // next has the reason for a failure
			_, err = w.next()                                                                                 // the first answer is to the request
		}
		if err != nil {
			cancel()
		}
		return err
	})
	return w, err
}

func (w watchStream) next() ([]*mvccpb.Event, error) {
	resp, err := w.Recv()
	switch {
	case err != nil:
		return nil, err
	case strings.Contains(resp.CancelReason, rpctypes.ErrPermissionDenied.Error()):
		return nil, rpctypes.ErrGRPCPermissionDenied
	case resp.Canceled || resp.CompactRevision != 0:
		return nil, errors.New("etcd ended the watch: " + resp.CancelReason)
	}
	return resp.Events, nil
}

// follow passes a stream's events on until it fails or ctx ends.
func (f *feed) follow(ctx context.Context, stream watchStream) error {
	defer stream.cancel()
	defer context.AfterFunc(ctx, stream.cancel)()
	for {
		events, err := stream.next()
		if err != nil {
			return err
		}
		for _, e := range events {
			if key := string(e.Kv.Key); !isSequenceKey(key) {
				f.watches.Changed(nodePath(key), kindOf(e))
			}
		}
	}
}

func kindOf(e *mvccpb.Event) coord.OpKind {
	switch e.Kv.Version {
	case 0:
		return coord.OpDelete
	case 1:
		return coord.OpCreate
	}
	return coord.OpSet
}

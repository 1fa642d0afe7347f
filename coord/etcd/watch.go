package etcd

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
)

// anyChild subscribes to the creation and deletion of any node in a feed.
const anyChild = ""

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

	subscribers map[string][]*subscriber // by key; guarded by feeds.mu
}

type subscriber struct {
	notify func()
	sets   bool // whether a change of bytes counts
}

func (c *conn) Watch(ctx context.Context, path string, kind coord.WatchKind, notify func()) (func(), error) {
	key := nodeKey(path)
	if kind == coord.WatchNode {
		parent, _ := coord.SplitPath(path)
		stop, err := c.subscribe(ctx, childSpan(parent), key, &subscriber{notify, true})
		if errors.Is(err, coord.ErrDenied) { // perhaps only for its siblings
			return c.subscribe(ctx, span{key: key}, key, &subscriber{notify, true})
		}
		return stop, err
	}
	stopChildren, err := c.subscribe(ctx, childSpan(path), anyChild, &subscriber{notify: notify})
	if err != nil {
		return nil, err
	}
	stopNode, err := c.subscribe(ctx, span{key: key}, key, &subscriber{notify: notify})
	if err != nil {
		stopChildren()
		return nil, err
	}
	return func() {
		stopChildren()
		stopNode()
	}, nil
}

func (c *conn) subscribe(ctx context.Context, s span, key string, sub *subscriber) (stop func(), err error) {
	fs := &c.feeds
	fs.mu.Lock()
	f := fs.bySpan[s]
	if f == nil {
		f = &feed{span: s, armed: make(chan struct{}), subscribers: map[string][]*subscriber{}}
		var feedCtx context.Context
		feedCtx, f.cancel = c.bind(context.Background())
		fs.bySpan[s] = f
		go c.run(feedCtx, f)
	}
	f.subscribers[key] = append(f.subscribers[key], sub)
	fs.mu.Unlock()

	stop = func() {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		f.subscribers[key] = slices.DeleteFunc(f.subscribers[key], func(other *subscriber) bool { return other == sub })
		if len(f.subscribers[key]) == 0 {
			delete(f.subscribers, key)
		}
		if len(f.subscribers) == 0 {
			fs.drop(f)
		}
	}
	err = c.call(ctx, func(ctx context.Context) error {
		select {
		case <-f.armed:
			return f.err
		case <-ctx.Done():
			return ctx.Err()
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

func (c *conn) run(ctx context.Context, f *feed) {
	armed, working, pause := false, false, backoff.Backoff{Max: 500 * time.Millisecond}
	for ctx.Err() == nil || !armed {
		err := c.stream(ctx, f, func() {
			if armed {
				c.feeds.notifyAll(f)
			} else {
				close(f.armed)
			}
			armed, working = true, true
			pause.Reset()
		})
		if !armed {
			c.feeds.mu.Lock()
			c.feeds.drop(f)
			c.feeds.mu.Unlock()
			f.err = err
			close(f.armed)
			return
		}
		if working && ctx.Err() == nil {
			c.log.Debug("etcd watch broke", "error", err)
		}
		working = false
		pause.Wait(ctx)
	}
}

// stream follows the feed's span until that fails.
func (c *conn) stream(ctx context.Context, f *feed, created func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.watcher.Watch(ctx, anySize())
	if err != nil {
		return err
	}
	create := &pb.WatchCreateRequest{Key: []byte(f.span.key), RangeEnd: []byte(f.span.end)}
	_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}) // Recv has the reason for a failure
	for {
		resp, err := stream.Recv()
		switch {
		case err != nil:
			return err
		case strings.Contains(resp.CancelReason, rpctypes.ErrPermissionDenied.Error()):
			return rpctypes.ErrGRPCPermissionDenied
		case resp.Canceled || resp.CompactRevision != 0:
			return errors.New("etcd ended the watch: " + resp.CancelReason)
		case resp.Created:
			created()
		}
		c.feeds.notify(f, resp.Events)
	}
}

func (fs *feeds) notify(f *feed, events []*mvccpb.Event) {
	due := map[*subscriber]struct{}{}
	fs.mu.Lock()
	for _, e := range events {
		key := string(e.Kv.Key)
		if isSequenceKey(key) {
			continue
		}
		isSet := e.Kv.Version > 1 // it is 1 for a creation and 0 for a deletion
		for _, sub := range slices.Concat(f.subscribers[key], f.subscribers[anyChild]) {
			if sub.sets || !isSet {
				due[sub] = struct{}{}
			}
		}
	}
	fs.mu.Unlock()
	for sub := range due {
		sub.notify()
	}
}

func (fs *feeds) notifyAll(f *feed) {
	var due []*subscriber
	fs.mu.Lock()
	for _, subs := range f.subscribers {
		due = append(due, subs...)
	}
	fs.mu.Unlock()
	for _, sub := range due {
		sub.notify()
	}
}

package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/regent/regent/coord"
)

var errLocalSession = fmt.Errorf("%w: ZooKeeper allows no ephemeral nodes while it has localSessionsEnabled without localSessionsUpgradingEnabled", coord.ErrDenied)

// conn is one session.
type conn struct {
	driver  *driver
	link    *link
	watches *watches

	mu sync.Mutex
	// abandoned has the writes that are still in the library's hands, though
	// their callers have given up.
	abandoned map[<-chan struct{}]struct{}
}

func (c *conn) Info() coord.ConnInfo {
	g := c.link.session()
	return coord.ConnInfo{ID: coord.SessionID(g.id), Timeout: g.timeout, Limits: c.driver.limits()}
}

// wait gives a call of the library the context that it lacks.
func (c *conn) wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.link.life.Done():
		return context.Cause(c.link.life)
	}
}

// read makes a call that changes nothing. After an error the call may still be
// running, so what it assigns must not be used.
func (c *conn) read(ctx context.Context, call func() error) error {
	if err := c.link.await(ctx); err != nil {
		return err
	}
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = call()
	}()
	if cut := c.wait(ctx, done); cut != nil {
		return cut
	}
	if err == nil {
		return nil
	}
	if cause := refusal(err); cause != nil {
		return cause
	}
	return fmt.Errorf("%w: %w", coord.ErrUnavailable, err)
}

// refusal translates an error by which the server turned a request down. For
// any other it returns nil.
func refusal(err error) error {
	for _, pair := range [...]struct{ theirs, ours error }{
		{zk.ErrNoNode, coord.ErrNoNode},
		{zk.ErrNodeExists, coord.ErrExists},
		{zk.ErrBadVersion, coord.ErrBadVersion},
		{zk.ErrNotEmpty, coord.ErrNotEmpty},
		{zk.ErrNoChildrenForEphemerals, coord.ErrEphemeralParent},
		{zk.ErrNoAuth, coord.ErrDenied},
		{zk.ErrAuthFailed, coord.ErrDenied},
		{zk.ErrInvalidACL, coord.ErrDenied},
		{zk.ErrBadArguments, coord.ErrInvalid},
		{zk.ErrSessionExpired, coord.ErrExpired},
	} {
		if errors.Is(err, pair.theirs) {
			return pair.ours
		}
	}
	switch err.Error() { // codes that are newer than the library
	case "unknown error: -120":
		return errLocalSession
	case "unknown error: -124":
		return fmt.Errorf("%w: ZooKeeper demands credentials (enforce.auth.enabled), or SASL, which is not supported", coord.ErrDenied)
	case "unknown error: -125": // a hard quota
		return coord.ErrNoSpace
	}
	return nil
}

// tooOld reports whether the server does not know the request. It then hangs up.
func tooOld(err error) bool { return err != nil && err.Error() == "unknown error: -6" }

// Heartbeat sends a transaction, which a quorum orders after all of the
// session's earlier ones whether it passes or not.
func (c *conn) Heartbeat(ctx context.Context) error {
	defer c.link.expectReply()()
	return c.read(ctx, func() error {
		results, err := c.link.client.Multi(&zk.CheckVersionRequest{Path: "/", Version: -1})
		if len(results) > 0 && errors.Is(err, zk.ErrNoAuth) {
			return nil
		}
		return err
	})
}

func (c *conn) Settle(ctx context.Context) error {
	c.mu.Lock()
	writes := slices.Collect(maps.Keys(c.abandoned))
	c.mu.Unlock()
	for _, done := range writes {
		if err := c.wait(ctx, done); err != nil {
			return err
		}
	}
	return c.Heartbeat(ctx)
}

func (c *conn) Children(ctx context.Context, path string) ([]string, error) {
	if hidden(path) {
		return nil, coord.ErrNoNode
	}
	var names []string
	err := c.read(ctx, func() (err error) {
		names, _, err = c.link.client.Children(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	if path == "/" {
		names = slices.DeleteFunc(names, func(name string) bool { return hidden("/" + name) })
	}
	return names, nil
}

func (c *conn) Server(ctx context.Context) (name string, err error) {
	err = c.link.visit(ctx, func(sock net.Conn) (err error) {
		name, err = askVersion(sock)
		return err
	})
	return name, err
}

func (c *conn) End(ctx context.Context) error { return c.link.revoke(ctx) }

func (c *conn) Close() { c.link.stop(errDropped) }

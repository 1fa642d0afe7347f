package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/regent/regent/coord"
)

// Commit sends a transaction again only after the server has refused it because a sequential name
// was taken. ZooKeeper would offer that same number for ever.
func (c *conn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	for count := 1; ; count = min(2*count, maxOps/2) {
		results, err := c.send(ctx, ops)
		refusal, refused := errors.AsType[*coord.OpError](err)
		if !refused || !errors.Is(err, coord.ErrExists) || !ops[refusal.Index].Sequential {
			return results, err
		}
		parent, _ := coord.SplitPath(ops[refusal.Index].Path + "0")
		switch err := c.skipNumbers(ctx, parent, count); {
		case err == nil:
		case errors.As(err, new(*coord.OpError)):
			return nil, refusal
		case errors.Is(err, coord.ErrUnknownOutcome): // of the skipping, not of the caller's transaction
			return nil, fmt.Errorf("%w: skip a sequence number: %s", coord.ErrUnavailable, err.Error())
		default:
			return nil, err
		}
	}
}

// skipNumbers advances a parent's sequence, which counts the children ever created under it, by up
// to count. It creates and deletes a child in one transaction, so no reader sees it.
func (c *conn) skipNumbers(ctx context.Context, parent string, count int) error {
	child := path.Join(parent, fmt.Sprintf("skip-%x", c.Info().ID))
	ops := slices.Repeat([]coord.Op{coord.Create(child, nil), coord.Delete(child, coord.AnyVersion)}, count)
	fit := c.driver.limits().Fit(ops)
	_, err := c.send(ctx, ops[:fit-fit%2])
	return err
}

func (c *conn) send(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	requests := make([]any, len(ops))
	for i, op := range ops {
		if hidden(op.Path) && (op.Path != systemNode || !op.Sequential) {
			return nil, &coord.OpError{Index: i, Err: fmt.Errorf("%w: %s belongs to ZooKeeper", coord.ErrDenied, systemNode)}
		}
		requests[i] = c.request(op)
	}
	replies, err := c.multi(ctx, requests)
	if err != nil {
		return nil, err
	}
	if len(replies) != len(ops) {
		return nil, fmt.Errorf("ZooKeeper answered %d of %d operations", len(replies), len(ops))
	}
	results := make([]coord.Result, len(ops))
	for i, reply := range replies {
		results[i].Path = ops[i].Path
		if ops[i].Sequential {
			results[i].Path = reply.String
		}
		if reply.Stat != nil {
			results[i].Version = coord.Version(reply.Stat.Version)
		}
	}
	return results, nil
}

// request copies the data, as the library may send it after Commit has returned.
func (c *conn) request(op coord.Op) any {
	switch op.Kind {
	case coord.OpCreate:
		create := &zk.CreateRequest{Path: op.Path, Data: slices.Clone(op.Data), Acl: c.driver.acl}
		if op.Ephemeral {
			create.Flags |= zk.FlagEphemeral
		}
		if op.Sequential {
			create.Flags |= zk.FlagSequence
		}
		return create
	case coord.OpSet:
		return &zk.SetDataRequest{Path: op.Path, Data: slices.Clone(op.Data), Version: int32(op.Version)}
	case coord.OpDelete:
		return &zk.DeleteRequest{Path: op.Path, Version: int32(op.Version)}
	}
	return &zk.CheckVersionRequest{Path: op.Path, Version: int32(op.Version)}
}

func (c *conn) multi(ctx context.Context, requests []any) ([]zk.MultiResponse, error) {
	if err := c.link.await(ctx); err != nil {
		return nil, err
	}
	var (
		replies []zk.MultiResponse
		err     error
	)
	done := make(chan struct{})
	go func() {
		replies, err = c.link.client.Multi(requests...)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.abandoned, done)
		close(done)
	}()
	if cut := c.wait(ctx, done); cut != nil && c.abandon(done) {
		return nil, fmt.Errorf("%w: %s", coord.ErrUnknownOutcome, cut.Error())
	}
	if err == nil {
		return replies, nil
	}

	cause := refusal(err)
	blamed := slices.IndexFunc(replies, func(reply zk.MultiResponse) bool { return reply.Error != nil })
	switch {
	case cause == nil && blamed >= 0:
		return nil, fmt.Errorf("%w: %w", coord.ErrUnavailable, err)
	case blamed < 0 && errors.Is(cause, coord.ErrDenied): // refused as a whole
		return nil, cause
	case cause == nil || blamed < 0:
		return nil, fmt.Errorf("%w: %w", coord.ErrUnknownOutcome, err)
	case errors.Is(cause, coord.ErrExpired):
		return nil, c.explainExpiry(ctx)
	}
	return nil, &coord.OpError{Index: blamed, Err: cause}
}

// explainExpiry follows up on a transaction that was refused as expired. A server also says that of
// a live local session that asks for an ephemeral node, and gives the true reason only for a plain
// create. This one cannot succeed, as its node always exists.
func (c *conn) explainExpiry(ctx context.Context) error {
	err := c.read(ctx, func() error {
		_, err := c.link.client.Create(systemNode, nil, zk.FlagEphemeral, c.driver.acl)
		return err
	})
	if errors.Is(err, errLocalSession) {
		return err
	}
	c.link.stop(coord.ErrExpired)
	return coord.ErrExpired
}

// abandon leaves a write for Settle to wait for, unless it has just finished.
func (c *conn) abandon(done <-chan struct{}) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-done:
		return false
	default:
		c.abandoned[done] = struct{}{}
		return true
	}
}

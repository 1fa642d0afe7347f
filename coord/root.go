package coord

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// withRoot returns a driver whose "/" is the given path of d.
func withRoot(d Driver, root string) (Driver, error) {
	if root == "" || root == "/" {
		return d, nil
	}
	trimmed := strings.TrimSuffix(root, "/")
	if trimmed == "/" {
		trimmed = root
	}
	if err := ValidatePath(trimmed); err != nil {
		return nil, fmt.Errorf("root: %w", err)
	}
	return rootedDriver{d, trimmed}, nil
}

type rootedDriver struct {
	Driver
	root string
}

func (d rootedDriver) String() string { return d.Driver.String() + d.root }

func (d rootedDriver) Dial(ctx context.Context, cfg SessionConfig) (Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return rootedConn{conn, d.root}, nil
}

type rootedConn struct {
	Conn
	root string
}

func (c rootedConn) full(path string) string {
	if path == "/" {
		return c.root
	}
	return c.root + path
}

func (c rootedConn) Info() ConnInfo {
	info := c.Conn.Info()
	info.Limits.OpBytes += len(c.root)
	return info
}

func (c rootedConn) Get(ctx context.Context, paths []string) ([]Node, error) {
	full := make([]string, len(paths))
	for i, path := range paths {
		full[i] = c.root + path
	}
	return c.Conn.Get(ctx, full)
}

func (c rootedConn) Children(ctx context.Context, path string) ([]string, error) {
	names, err := c.Conn.Children(ctx, c.full(path))
	if path == "/" && errors.Is(err, ErrNoNode) {
		return nil, nil
	}
	return names, err
}

func (c rootedConn) Watch(ctx context.Context, path string, kind WatchKind, notify func()) (func(), error) {
	return c.Conn.Watch(ctx, c.full(path), kind, notify)
}

func (c rootedConn) Commit(ctx context.Context, ops []Op) ([]Result, error) {
	full := slices.Clone(ops)
	for i := range full {
		full[i].Path = c.root + full[i].Path
	}
	results, err := c.Conn.Commit(ctx, full)
	for tries := 0; tries < 3 && lacksRoot(ops, err); tries++ { // others may be deleting it
		if err := c.makeRoot(ctx); err != nil {
			return nil, err
		}
		results, err = c.Conn.Commit(ctx, full)
	}
	for i := range results {
		results[i].Path = strings.TrimPrefix(results[i].Path, c.root)
	}
	return results, err
}

// lacksRoot reports whether err refuses a create directly under the root for
// want of a parent.
func lacksRoot(ops []Op, err error) bool {
	refusal, ok := errors.AsType[*OpError](err)
	if !ok || !errors.Is(refusal.Err, ErrNoNode) || refusal.Index < 0 || refusal.Index >= len(ops) {
		return false
	}
	op := ops[refusal.Index]
	parent, _ := SplitPath(op.Path)
	return op.Kind == OpCreate && parent == "/"
}

// makeRoot words its failure as one of the caller's transaction, which has
// not been applied whatever became of the root.
func (c rootedConn) makeRoot(ctx context.Context) error {
	err := makePath(c.root, func(op Op) error {
		_, err := c.Conn.Commit(ctx, []Op{op})
		return err
	})
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*OpError](err); ok {
		return &OpError{Err: fmt.Errorf("make the root %s: %w", c.root, refusal.Err)}
	}
	if notApplied(err) {
		return fmt.Errorf("make the root %s: %w", c.root, err)
	}
	return fmt.Errorf("%w: make the root %s: %s", ErrUnavailable, c.root, err.Error())
}

// makePath creates a node and its missing ancestors. It starts from the
// bottom, and so needs no permission on the part of the path that exists.
func makePath(path string, commit func(Op) error) error {
	err := commit(Create(path, nil))
	if parent, _ := SplitPath(path); parent != "/" && errors.Is(err, ErrNoNode) {
		if err = makePath(parent, commit); err == nil {
			err = commit(Create(path, nil))
		}
	}
	if errors.Is(err, ErrExists) {
		return nil
	}
	return err
}

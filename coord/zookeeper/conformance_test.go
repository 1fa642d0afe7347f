package zookeeper_test

import (
	"context"
	"io"
	"log"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/internal/harness"
	"github.com/regent/regent/internal/testserver"
)

func TestConformance(t *testing.T) { runConformance(t, testserver.Options{}) }

func runConformance(t *testing.T, opts testserver.Options) {
	server := testserver.Start(t, testserver.ZooKeeper, opts)
	h := harness.Real(server)

	var conns sync.Map // by session id
	h.Open = func(r conformance.Route) (*coord.Store, error) {
		store, err := server.Dial(r.Addrs, "")
		if err != nil {
			return nil, err
		}
		return store.Wrap(func(d coord.Driver) coord.Driver { return connRecorder{d, &conns} }).Sub(r.Root)
	}
	h.Expire = func(ctx context.Context, id coord.SessionID) error {
		c, _ := conns.Load(id)
		return zookeeper.CloseBehindItsBack(ctx, c.(coord.Conn), server.Addrs())
	}
	h.Compact = func(context.Context) error { return nil } // watches never resume from history

	setPermissions := func(path string, perms int32) error {
		client, _, err := zk.Connect(server.Addrs(), time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
		if err != nil {
			return err
		}
		defer client.Close()
		_, err = client.SetACL(path, zk.WorldACL(perms), -1)
		return err
	}
	h.Deny = func(_ context.Context, path string) (func() error, error) {
		return func() error { return setPermissions(path, zk.PermAll) }, setPermissions(path, zk.PermAdmin)
	}
	if opts.Partitionable {
		h.Partition = harness.Partition(server)
	}
	h.Quick = harness.Quick()
	conformance.Run(t, h)
}

type connRecorder struct {
	coord.Driver
	conns *sync.Map
}

func (r connRecorder) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	c, err := r.Driver.Dial(ctx, cfg)
	if err == nil {
		r.conns.Store(c.Info().ID, c)
	}
	return c, err
}

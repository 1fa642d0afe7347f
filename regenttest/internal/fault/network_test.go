package fault_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest/internal/fault"
	"github.com/regent/regent/regenttest/internal/memnet"
)

// netRig has node 1 connected to node 2.
type netRig struct {
	*testing.T
	world    *fault.World
	receiver *fault.Process
	conn     cluster.Conn
	count    atomic.Int64
}

func (r *netRig) Serve(context.Context, cluster.Peer, cluster.Request) (cluster.Response, error) {
	r.count.Add(1)
	return &cluster.UpdateMetadataResponse{}, nil
}

func (r *netRig) served() int {
	synctest.Wait()
	return int(r.count.Load())
}

func (r *netRig) call() error {
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	_, err := r.conn.Call(ctx, &cluster.UpdateMetadataRequest{})
	return err
}

func TestLinks(t *testing.T) {
	for name, f := range map[string]func(*netRig){
		"a cut loses the request": func(r *netRig) {
			r.world.SetLink(1, 2, fault.Link{Cut: true})
			require.ErrorIs(r, r.call(), context.DeadlineExceeded)
			r.world.SetLink(1, 2, fault.Link{})
			require.Zero(r, r.served())
		},
		"a cut the other way loses only the answer": func(r *netRig) {
			r.world.SetLink(2, 1, fault.Link{Cut: true})
			require.Error(r, r.call())
			require.Equal(r, 1, r.served())
		},
		"a held request arrives after its sender gave up": func(r *netRig) {
			r.world.SetLink(1, 2, fault.Link{Hold: true})
			require.Error(r, r.call())
			require.Zero(r, r.served())
			r.world.SetLink(1, 2, fault.Link{})
			require.Equal(r, 1, r.served())
		},
		"delay and repeat": func(r *netRig) {
			r.world.SetLink(1, 2, fault.Link{Delay: time.Second, Repeat: true})
			began := time.Now()
			require.NoError(r, r.call())
			require.Equal(r, time.Second, time.Since(began))
			require.Equal(r, 2, r.served())
		},
		"a filter spares other requests": func(r *netRig) {
			r.world.SetLink(1, 2, fault.Link{Cut: true, Only: func(req cluster.Request) bool { return req.Class() == cluster.ClassMember }})
			require.NoError(r, r.call())
		},
		"a paused node serves once resumed": func(r *netRig) {
			r.receiver.SetPaused(true)
			time.AfterFunc(time.Second, func() { r.receiver.SetPaused(false) })
			began := time.Now()
			require.NoError(r, r.call())
			require.Equal(r, time.Second, time.Since(began))
		},
		"a dead node gives no answer": func(r *netRig) {
			r.receiver.SetPaused(true)
			time.AfterFunc(time.Second, r.receiver.Die)
			require.ErrorContains(r, r.call(), "closed")
			require.Zero(r, r.served())
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				world, network := fault.NewWorld(), new(memnet.Network)
				r := &netRig{T: t, world: world, receiver: world.NewProcess(2)}
				defer world.Close()
				defer r.receiver.Die()
				l, err := r.receiver.Transport(network).Listen("node:0")
				require.NoError(t, err)
				go func() { _ = l.Serve(r) }()
				r.conn, err = world.NewProcess(1).Transport(network).Dial(t.Context(), l.Address())
				require.NoError(t, err)
				f(r)
			})
		})
	}
}

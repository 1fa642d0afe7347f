package detect

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/verdict"
)

// network leads every connection to one function.
type network struct {
	cluster.Transport
	serve func(context.Context, cluster.Request) (cluster.Response, error)
}

func (n network) Dial(context.Context, string) (cluster.Conn, error) { return n, nil }
func (n network) Close() error                                       { return nil }

func (n network) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	return n.serve(ctx, req)
}

func node(id cluster.BrokerID, process cluster.ProcessID) cluster.Broker {
	return cluster.Broker{
		ID: id, Process: process, Endpoints: []cluster.Endpoint{{Host: string(process), Port: 9092}},
		Features: []cluster.Feature{cluster.FeatureHeartbeats}, FailAfter: 3 * time.Second,
	}
}

// frozen answers no heartbeat, and has every witness agree.
func frozen(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	if _, ok := req.(*cluster.WitnessRequest); ok {
		return &cluster.WitnessResponse{Finding: cluster.Silent}, nil
	}
	<-ctx.Done()
	return nil, ctx.Err()
}

// pausedOnce makes the given timer of d fire late, as it does when the process is stopped.
func pausedOnce(d *Detector, timer int32, pause time.Duration) {
	var timers atomic.Int32
	d.after = func(wait time.Duration) <-chan time.Time {
		if timers.Add(1) == timer {
			wait += pause
		}
		return time.After(wait)
	}
}

// firstFailure watches node 2, and returns what is first reported as failing, and when.
func firstFailure(t *testing.T, d *Detector) (found verdict.Observation, after time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	began := time.Now()
	peers := func(context.Context) ([]cluster.Broker, error) { return []cluster.Broker{node(3, "witness")}, nil }
	d.Watch(ctx, node(2, "watched"), peers, func(o verdict.Observation) {
		if o.Failing() {
			found, after = o, time.Since(began)
			cancel()
		}
	})
	return found, after
}

func TestAPausedWatcherCountsSilenceAfresh(t *testing.T) {
	const pause, tick = 10 * time.Second, 250 * time.Millisecond
	for timer := range int32(2*ticks + 1) {
		synctest.Test(t, func(t *testing.T) {
			d := New(node(1, "self"), network{serve: frozen})
			pausedOnce(d, timer, pause)
			found, after := firstFailure(t, d)
			require.True(t, found.Given())
			if timer == 0 {
				require.Equal(t, 3*time.Second, after, "without a pause")
			} else {
				require.Equal(t, time.Duration(timer)*tick+pause+3*time.Second, after)
			}
		})
	}
}

func TestAPausedWitnessFindsNothing(t *testing.T) {
	for timer, want := range []cluster.Finding{cluster.Silent, "", ""} {
		synctest.Test(t, func(t *testing.T) {
			d := New(node(3, "witness"), network{serve: frozen})
			pausedOnce(d, int32(timer), time.Second)
			require.Equal(t, want, d.Testify(t.Context(), node(2, "watched")))
		})
	}
}

func TestABrokenConnectionAloneProvesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		found, _ := firstFailure(t, New(node(1, "self"), network{serve: func(ctx context.Context, req cluster.Request) (cluster.Response, error) {
			if calls.Add(1)%3 == 0 {
				return nil, errors.New("the connection was reset")
			}
			return Answer(ctx, "watched", req.(*cluster.HeartbeatRequest)), nil
		}}))
		require.Zero(t, found)
	})
}

func TestAnotherProcessAtTheAddressIsACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked sync.Once
		found, after := firstFailure(t, New(node(1, "self"), network{serve: func(_ context.Context, req cluster.Request) (cluster.Response, error) {
			if witness, ok := req.(*cluster.WitnessRequest); ok {
				asked.Do(func() { require.EqualValues(t, "watched", witness.Process) })
				return &cluster.WitnessResponse{Finding: cluster.Crashed}, nil
			}
			return &cluster.HeartbeatResponse{Process: "successor"}, nil
		}}))
		require.Zero(t, after)
		require.Equal(t, verdict.Observation{
			Node: 2, Process: "watched", Address: "watched:9092", Finding: cluster.Crashed, Evidence: "another process answered", Witness: 3, Asked: 1,
		}, found)
	})
}

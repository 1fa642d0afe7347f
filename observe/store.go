package observe

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/regent/regent/coord"
)

// Measure returns a view of store whose calls are timed and counted. Give it to
// [regent.Start]. Closing store closes the view too.
func (m *Monitor) Measure(store *coord.Store) *coord.Store {
	// A rate misses the first rise of a series that did not start at zero.
	for _, call := range []storeCall{callGet, callChildren, callCommit, callHeartbeat} {
		m.store.latency.WithLabelValues(string(call))
		m.store.failures.WithLabelValues(string(call))
	}
	return store.Wrap(func(d coord.Driver) coord.Driver { return measuredDriver{d, m.store} })
}

type storeCall string

const (
	callGet       storeCall = "get"
	callChildren  storeCall = "children"
	callCommit    storeCall = "commit"
	callHeartbeat storeCall = "heartbeat"
)

type storeMeter struct {
	latency  *prometheus.HistogramVec
	failures *prometheus.CounterVec
	sessions prometheus.Counter
}

func newStoreMeter() *storeMeter {
	return &storeMeter{
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "regent_store_call_seconds", Help: "Time that calls to the store took.",
			Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10},
		}, []string{"call"}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "regent_store_failures_total", Help: "Calls to the store that failed, apart from missing nodes and lost races.",
		}, []string{"call"}),
		sessions: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "regent_store_sessions_total", Help: "Sessions opened. Each after the first replaces one that expired.",
		}),
	}
}

func (s *storeMeter) collectors() []prometheus.Collector {
	return []prometheus.Collector{s.latency, s.failures, s.sessions}
}

func (s *storeMeter) record(ctx context.Context, call storeCall, began time.Time, err error) {
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return // the caller left, which says nothing about the store
	}
	s.latency.WithLabelValues(string(call)).Observe(time.Since(began).Seconds())
	if failed(err) {
		s.failures.WithLabelValues(string(call)).Inc()
	}
}

// failed is false for the refusals that a sound store gives every day.
func failed(err error) bool {
	for _, ordinary := range []error{nil, coord.ErrNoNode, coord.ErrExists, coord.ErrBadVersion, coord.ErrNotEmpty} {
		if errors.Is(err, ordinary) {
			return false
		}
	}
	return true
}

type measuredDriver struct {
	coord.Driver
	meter *storeMeter
}

func (d measuredDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	d.meter.sessions.Inc()
	return measuredConn{conn, d.meter}, nil
}

type measuredConn struct {
	coord.Conn
	meter *storeMeter
}

func (c measuredConn) Get(ctx context.Context, paths []string) ([]coord.Node, error) {
	began := time.Now()
	nodes, err := c.Conn.Get(ctx, paths)
	c.meter.record(ctx, callGet, began, err)
	return nodes, err
}

func (c measuredConn) Children(ctx context.Context, path string) ([]string, error) {
	began := time.Now()
	names, err := c.Conn.Children(ctx, path)
	c.meter.record(ctx, callChildren, began, err)
	return names, err
}

func (c measuredConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	began := time.Now()
	results, err := c.Conn.Commit(ctx, ops)
	c.meter.record(ctx, callCommit, began, err)
	return results, err
}

func (c measuredConn) Heartbeat(ctx context.Context) error {
	began := time.Now()
	err := c.Conn.Heartbeat(ctx)
	c.meter.record(ctx, callHeartbeat, began, err)
	return err
}

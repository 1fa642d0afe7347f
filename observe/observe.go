// Package observe shows a node to Prometheus and to health probes.
//
// A [Monitor] is an [http.Handler] with five paths:
//
//	/metrics       the node's, the controller's and the store's figures
//	/alive         200 unless the node has stopped
//	/registered    200 while the node is in the store, on a live session
//	/in-sync       200 while it is registered and all its replicas are in sync
//	/safe-to-stop  200 while it could stop and leave each partition a leader and its min.insync.replicas
//
// A probe that fails answers 503 with the reason. A program with a registry of its
// own registers the Monitor there, as a [prometheus.Collector].
//
// Alert rules are in this package's folder, in alerts.yml.
package observe

import (
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/controller"
)

const (
	// healthAge is how long one reading of a node's health serves all callers. A
	// reading walks every partition under the broker's lock.
	healthAge  = 250 * time.Millisecond
	maxScrapes = 8
)

// source is what a Monitor needs of a [regent.Node].
type source interface {
	Health() broker.Health
	ControllerStats() controller.Stats
	SafeToStop() error
}

// Monitor reports on one node. It is safe for concurrent use, and has no
// goroutine of its own.
type Monitor struct {
	mux   *http.ServeMux
	store *storeMeter

	mu     sync.Mutex
	node   source // nil while it starts
	health broker.Health
	readAt time.Time
	// uncleanCount is the most unclean elections of this node that a scrape has shown, first at uncleanAt.
	uncleanCount, uncleanAt int64
}

// New returns a monitor that has no node yet. Until [Monitor.Watch] it is alive
// and not registered, so it can be served during a start that has to wait.
func New() *Monitor {
	m := &Monitor{mux: http.NewServeMux(), store: newStoreMeter()}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	m.mux.Handle("GET /alive", m.probe(whyNotAlive))
	m.mux.Handle("GET /registered", m.probe(whyNotRegistered))
	m.mux.Handle("GET /in-sync", m.probe(whyNotInSync))
	m.mux.Handle("GET /safe-to-stop", m.probe(m.whyNotSafeToStop))
	return m
}

// Watch makes node the one to report on, in place of any earlier one. Nil means
// that a node is starting.
func (m *Monitor) Watch(node *regent.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.node, m.readAt, m.uncleanCount = nil, time.Time{}, 0
	if node != nil {
		m.node = node
	}
}

// ServeHTTP serves the metrics and the probes. To serve them under a longer
// path, use [http.StripPrefix].
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, r) }

// reading is a node at one moment.
type reading struct {
	broker.Health
	controller controller.Stats
	starting   bool
}

func (m *Monitor) read() *reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.node == nil {
		return &reading{Health: broker.Health{Alive: true}, starting: true}
	}
	if time.Since(m.readAt) >= healthAge {
		m.health = m.node.Health()
		m.readAt = time.Now()
	}
	return &reading{Health: m.health, controller: m.node.ControllerStats()}
}

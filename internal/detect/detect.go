// Package detect says which nodes have stopped answering. It decides nothing: package
// verdict has the rules.
//
// A watcher keeps one connection to a process, with a heartbeat always open on it. When
// the process dies, the connection breaks and a new one is refused, which takes
// milliseconds. When it is frozen or cut off, the heartbeats go unanswered. In both cases
// the watcher asks other nodes to try the process themselves.
//
// Heartbeats have their own connections and goroutines, and take no lock, so they wait for
// no control traffic, event loop or handler.
package detect

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
)

// Detector tries other processes on behalf of one node.
type Detector struct {
	self      cluster.Broker
	transport cluster.Transport
	// after is time.After, unless a test stands in for a pause of the whole process.
	after func(time.Duration) <-chan time.Time
}

// New returns a detector, which holds nothing that needs closing.
func New(self cluster.Broker, transport cluster.Transport) *Detector {
	return &Detector{self: self, transport: transport, after: time.After}
}

// NewProcessID draws the id by which heartbeats tell a process from the next at its address.
func NewProcessID(random io.Reader) (cluster.ProcessID, error) {
	var id [12]byte
	if _, err := io.ReadFull(random, id[:]); err != nil {
		return "", fmt.Errorf("draw a process id: %w", err)
	}
	return cluster.ProcessID(hex.EncodeToString(id[:])), nil
}

// Detects reports whether a node takes part in failure detection.
func Detects(node cluster.Broker) bool {
	return node.Has(cluster.FeatureHeartbeats) && node.FailAfter > 0 && node.Process != ""
}

// longestHold bounds how long a heartbeat can make this node keep a call open.
const longestHold = time.Minute

// Answer answers a heartbeat on behalf of a process.
func Answer(ctx context.Context, self cluster.ProcessID, req *cluster.HeartbeatRequest) *cluster.HeartbeatResponse {
	if req.Hold > 0 {
		backoff.Sleep(ctx, min(req.Hold, longestHold))
	}
	return &cluster.HeartbeatResponse{Process: self}
}

// Testify tries a node as a witness does: for half its limit, which the watcher that asks
// has still to wait.
func (d *Detector) Testify(ctx context.Context, node cluster.Broker) cluster.Finding {
	return d.Probe(ctx, node, node.FailAfter/2)
}

// Probe tries a node once, for at most timeout.
func (d *Detector) Probe(ctx context.Context, node cluster.Broker, timeout time.Duration) cluster.Finding {
	l := d.open(ctx, d.addressOf(node), node.Process, 2*timeout)
	defer l.close()
	return l.await(ctx, timeout)
}

func (d *Detector) addressOf(node cluster.Broker) string {
	endpoint, _ := node.Endpoint(d.self.Endpoints[0].Listener)
	return endpoint.Address()
}

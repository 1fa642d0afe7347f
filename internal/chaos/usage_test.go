//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/internal/testserver"
)

// sample is what was in use, with the same topics and the same controller, after a round.
type sample struct {
	nodes [elders]usage
	// storeWatches is what the store's servers count, for all their clients.
	storeWatches int
}

// measure makes each elder the controller in turn, and takes a sample each time.
func (r *run) measure() {
	for i, elder := range r.nodes[:elders] {
		r.await("an elder's election", func(ctx context.Context) error {
			if err := r.converged(func(d *client.Description) error { return r.crown(ctx, elder, d) })(ctx); err != nil {
				return err
			}
			s := r.sample()
			if status, err := elder.ask(askStatus); err != nil || !status.Active {
				return fmt.Errorf("node %d lost its term while it was measured", elder.id)
			}
			r.note("with node %d as controller: %+v", elder.id, s)
			r.samples[i] = append(r.samples[i], s)
			return nil
		})
	}
}

// crown holds an election that only n can hear of, unless n is controller.
func (r *run) crown(ctx context.Context, n *node, d *client.Description) error {
	if d.Controller == n.id {
		return nil
	}
	for _, other := range r.nodes {
		if other != n {
			other.toStore.Stall()
			defer other.toStore.Heal()
		}
	}
	winner, _, err := r.client.ElectController(ctx)
	if err != nil {
		return err
	}
	return fmt.Errorf("node %d has only just been elected", winner)
}

// sample keeps the least of a few readings, so that work in flight does not count.
func (r *run) sample() (s sample) {
	for try := range 3 {
		for i, n := range r.nodes[:elders] {
			status, err := n.ask(askUsage)
			require.NoError(r.t, err)
			u, least := status.Usage, s.nodes[i]
			if try > 0 {
				u = usage{min(u.Goroutines, least.Goroutines), min(u.Watches, least.Watches), min(u.Files, least.Files), min(u.HeapKB, least.HeapKB)}
			}
			s.nodes[i] = u
		}
		r.pass(300 * time.Millisecond)
	}
	for _, addr := range r.server.Addrs() {
		s.storeWatches += r.watchesAt(addr)
	}
	return s
}

var watchCount = regexp.MustCompile(`(?m)^(?:zk_watch_count|etcd_debugging_mvcc_watcher_total)\s+(\d+)`)

func (r *run) watchesAt(addr string) (count int) {
	if r.server.Kind() == testserver.Postgres {
		return 0 // its clients keep their watches to themselves
	}
	question := "GET /metrics HTTP/1.0\r\n\r\n"
	if r.server.Kind() == testserver.ZooKeeper {
		question = "mntr"
	}
	r.await("a count of the store's watches", func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		_, _ = io.WriteString(conn, question)
		answer, _ := io.ReadAll(conn)
		found := watchCount.FindSubmatch(answer)
		if found == nil {
			return fmt.Errorf("%s answers %.200q", addr, answer)
		}
		count, err = strconv.Atoi(string(found[1]))
		return err
	})
	return count
}

// requireFlat compares the last third of the run with the first. Values move up
// and down, with the age of a session for one; a leak lifts even the lowest.
func (r *run) requireFlat() {
	for controller, samples := range r.samples {
		third := (len(samples) + 2) / 3
		flat := func(what string, slack int, value func(sample) int) {
			early, late := value(samples[0]), value(samples[len(samples)-1])
			r.t.Logf("controller %d, %s: %d after the first round, %d after the last", controller+1, what, early, late)
			for i := range third {
				early, late = max(early, value(samples[i])), min(late, value(samples[len(samples)-1-i]))
			}
			assert.LessOrEqual(r.t, late, early+slack, "%s grew, with node %d as controller", what, controller+1)
		}
		// Each other node may keep an idle connection to a former controller.
		for i := range elders {
			of := fmt.Sprint(" of node ", i+1)
			flat("goroutines"+of, 2*nodeCount, func(s sample) int { return s.nodes[i].Goroutines })
			flat("watches"+of, 0, func(s sample) int { return s.nodes[i].Watches })
			flat("open files"+of, nodeCount, func(s sample) int { return s.nodes[i].Files })
			flat("heap KB"+of, 512, func(s sample) int { return s.nodes[i].HeapKB })
		}
		flat("watches in the store", 0, func(s sample) int { return s.storeWatches })
	}
}

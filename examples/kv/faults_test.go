//go:build linux

package kv_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/examples/kv"
	"github.com/regent/regent/internal/testserver"
)

// make long runs this on every store.
func TestFaults(t *testing.T) { faults(t, testserver.Postgres) }

func faults(t *testing.T, kinds ...testserver.Kind) {
	t.Parallel()
	for _, build := range []struct {
		name  string
		edits []program.Edit
		want  error
	}{
		{name: "as it is"},
		{"without the leader epoch check of reads", []program.Edit{{
			File: "replicate.go", Old: "l.tracker.ConfirmRead(ctx)", New: "l.tracker.Position().Watermark, l.tracker.Writable(ctx)",
		}}, errNotLinearizable},
		{"without the leader epoch check of logs", []program.Edit{{
			File: "log.go", Old: "ours = endOfEpoch(tx, tail.Epoch)", New: "ours = mark{End: length(tx), Epoch: tail.Epoch}",
		}}, errLost},
	} {
		t.Run(build.name, func(t *testing.T) {
			t.Parallel()
			binary := program.Build(t, "./cmd/kv", build.edits...)
			for _, kind := range kinds {
				t.Run(string(kind), func(t *testing.T) {
					t.Parallel()
					require.ErrorIs(t, newWorld(t, kind, binary).suffer(), build.want)
				})
			}
		})
	}
}

// suffer goes through every fault, and returns what is wrong with the history. Each
// fault waits until it has had its effect, and returns the node that leads after it.
func (w *world) suffer() error {
	// First with no other traffic, so that a flaw is sure to show.
	leader := w.slowLink()
	if err := errors.Join(w.audit(leader, w.history.began), w.history.check()); err != nil {
		return err
	}
	stop := w.load()
	defer stop()
	w.awaitProgress()
	for _, fault := range []struct {
		name string
		do   func() *node
	}{
		{"kill -9 of the leader", w.killLeader},
		{"a pause of the leader", w.pauseLeader},
		{"kill -9 of the controller during a reassignment", w.killController},
		{"an empty disk", w.emptyDisk},
		{"a slow link from the controller", w.slowLink},
		{"verdicts on healthy nodes", w.judgeHealthyNodes},
		{"kill -9 of every node", w.killAll},
	} {
		began := time.Now()
		leader = fault.do()
		w.awaitProgress()
		if err := w.audit(leader, began); err != nil {
			return fmt.Errorf("after %s: %w", fault.name, err)
		}
		w.t.Logf("%s: %v", fault.name, time.Since(began).Round(100*time.Millisecond))
	}
	stop()
	count := func(write bool, outcome outcome) int {
		return len(w.history.where(func(o op) bool { return o.write == write && o.outcome == outcome }))
	}
	w.t.Logf("%d reads; writes: %d acknowledged, %d refused, %d unknown", count(false, done), count(true, done), count(true, refused), count(true, unknown))
	return errors.Join(w.audit(leader, w.history.began), w.history.check())
}

// slowLink deposes a leader that cannot hear of it, and then has it lead again.
func (w *world) slowLink() *node {
	_, n := w.cast()
	// On a busy machine, the leader may lose its role just before the link is held.
	for try := 1; !w.depose(n[0], n[1], n[2]); try++ {
		require.Less(w.t, try, 10, "no deposed leader took writes")
	}
	w.place(n...)
	return n[0]
}

// depose has the old leader asked to read what the next has overwritten, and to write
// wherever the next may have. It reports whether the old one took those writes.
func (w *world) depose(old, next, third *node) bool {
	keys := w.keysOfOnePartition(3)
	both, onlyNext, onlyOld := keys[0], keys[1], keys[2]
	w.place(old, next, third)
	w.awaitWhole()
	w.mustWrite(old, both)

	old.hold()
	defer old.heal()
	w.place(next, old, third)
	w.mustWrite(next, onlyNext)
	w.mustWrite(next, both)

	statuses := make([]int, len(w.history.where(func(o op) bool { return slices.Contains(keys, o.key) && o.outcome != refused })))
	var asking sync.WaitGroup
	asking.Go(func() { w.ask(w.ctx, old, op{key: both}) })
	for i := range statuses {
		asking.Go(func() { _, statuses[i] = w.ask(w.ctx, old, w.newWrite(onlyOld)) })
	}
	asking.Wait()
	require.NotContains(w.t, statuses, http.StatusNoContent, "a deposed leader has acknowledged a write")
	return !slices.ContainsFunc(statuses, func(status int) bool { return status != http.StatusGatewayTimeout })
}

func (w *world) keysOfOnePartition(n int) (keys []string) {
	for len(keys) < n {
		if key := fmt.Sprint("staged", w.serial.Add(1)); kv.PartitionOf(key).Partition == 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// withoutLeader takes the leader away until others have taken over and done work,
// and has it lead again.
func (w *world) withoutLeader(leave, comeBack func(*node)) *node {
	_, n := w.cast()
	w.place(n...)
	w.awaitWhole()
	leave(n[0])
	w.await("a failover", everyPartition(func(p *cluster.Partition) bool { return !client.Offline(p) && !slices.Contains(p.ISR, n[0].id) }))
	w.awaitProgress()
	comeBack(n[0])
	w.place(n...)
	return n[0]
}

func (w *world) kill(n *node) {
	require.False(w.t, n.Exited(), "node %d has ended by itself", n.id)
	n.Stop(syscall.SIGKILL)
	n.link.Close()
}

func (w *world) killLeader() *node { return w.withoutLeader(w.kill, w.start) }

func (w *world) pauseLeader() *node {
	return w.withoutLeader(func(n *node) { n.Signal(syscall.SIGSTOP) }, func(n *node) { n.Signal(syscall.SIGCONT) })
}

// killController leaves a move for its successor to finish. The move is to a node
// that has none of the data, and that cannot hear of its role until then.
func (w *world) killController() *node {
	controller, n := w.cast()
	w.place(controller, n[0], n[1])
	w.await("the deletion of the old replicas", func(*client.Description) bool {
		files, err := os.ReadDir(n[2].dir)
		return err == nil && len(files) == 1
	})
	n[2].hold()
	before := w.await("the start of the move", func(d *client.Description) bool {
		if everyPartition(client.Moving)(d) && d.Controller != n[2].id {
			return true
		}
		w.freeController(d)
		_, _ = w.assign(n[2], n[0], n[1])
		return false
	})
	controller = w.nodes[before.Controller]
	w.kill(controller)
	n[2].link.Strand() // the dead controller's word never arrives
	n[2].heal()
	w.await("a new controller", func(d *client.Description) bool { return d.ControllerEpoch > before.ControllerEpoch })
	w.awaitProgress()
	w.start(controller)
	w.await("the end of the move", everyPartition(func(p *cluster.Partition) bool { return !client.Moving(p) }))
	w.place(n[2], n[0], n[1])
	return n[2]
}

// emptyDisk brings the leader back at once, while it may still be in every ISR.
func (w *world) emptyDisk() *node {
	_, n := w.cast()
	w.place(n...)
	before := w.awaitWhole().Brokers[n[0].id]
	w.kill(n[0])
	require.NoError(w.t, os.RemoveAll(n[0].dir))
	w.start(n[0])
	w.await("new storage", func(d *client.Description) bool {
		return d.Brokers[n[0].id].Live && d.Brokers[n[0].id].Storage != before.Storage
	})
	w.place(n...)
	return n[0]
}

// judgeHealthyNodes has one node after another taken for crashed, the controller among them. Each
// keeps its session, serves clients and followers all along, and cannot hear what it has lost.
func (w *world) judgeHealthyNodes() *node {
	for round := range 8 {
		controller, n := w.cast()
		victim := n[rand.IntN(len(n))]
		if round%2 == 1 {
			victim = controller
		}
		victim.link.Close()
		w.await("a verdict", func(d *client.Description) bool {
			b := d.Brokers[victim.id]
			return b.Failure != nil && b.Failure.Verdict
		})
		time.Sleep(rand.N(500 * time.Millisecond)) // The verdict is lifted at any stage of the failover.
		victim.openLink(w.t)
		w.await("the end of the verdict", func(d *client.Description) bool { return d.Brokers[victim.id].Failure == nil })
	}
	_, n := w.cast()
	w.place(n...)
	return n[0]
}

func (w *world) killAll() *node {
	_, n := w.cast()
	for _, n := range w.nodes {
		w.kill(n)
	}
	for _, n := range w.nodes {
		w.start(n)
	}
	w.awaitProgress()
	w.place(n...)
	return n[0]
}

func TestOneCommandStartsThreeNodes(t *testing.T) {
	t.Parallel()
	addresses := []string{testserver.FreeAddr(t), testserver.FreeAddr(t), testserver.FreeAddr(t)}
	script := exec.Command("./run.sh")
	script.Env = []string{"KV_HTTP=" + strings.Join(addresses, " "), "KV_ETCD=" + testserver.FreeAddr(t)}
	p := program.Start(t, script, syscall.SIGTERM)
	p.AwaitOutput("Ready.")

	// These are the commands that it suggests.
	curl := func(args ...string) (out []byte, err error) {
		return exec.Command("curl", append([]string{"-sSfL", "--noproxy", "*"}, args...)...).Output()
	}
	require.Eventually(t, func() bool {
		_, err := curl("-X", "PUT", "-d", "blue", "http://"+addresses[0]+"/keys/sky")
		return err == nil
	}, program.Patience, 50*time.Millisecond)
	for _, address := range addresses {
		require.Eventually(t, func() bool {
			out, _ := curl("http://" + address + "/keys/sky")
			return string(out) == "blue"
		}, program.Patience, 50*time.Millisecond)
	}
	p.Stop(syscall.SIGINT)
	for _, address := range addresses {
		_, err := curl("http://" + address + "/keys/sky")
		require.EqualError(t, err, "exit status 7", "nothing listens any more")
	}
}

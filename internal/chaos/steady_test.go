//go:build chaos && linux

package chaos

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

// spinnersPerCore is how many processes compete with the nodes for each core.
const spinnersPerCore = 4

// TestSteady wants no verdict on healthy nodes: while other processes saturate every core, and
// when all nodes are paused together, as on a host that is suspended.
func TestSteady(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("REGENT_CHAOS_TIME"), "10m"))
	require.NoError(t, err, "REGENT_CHAOS_TIME")
	var runs []*run
	var operators []*operator
	for _, kind := range testserver.Kinds() {
		r := newRun(t, kind, 0)
		runs, operators = append(runs, r), append(operators, &operator{run: r, random: rand.New(rand.NewPCG(0, 2))})
	}
	requireNoVerdict := func(when string) {
		for _, r := range runs {
			r.await("convergence", r.converged())
			r.check(func(c *checker) {
				t.Logf("%v, %s: %+v", r.server, when, c.counts)
				require.Zero(t, c.counts.Verdicts, "verdicts on %v, %s", r.server, when)
			})
		}
	}

	func() {
		defer saturate(t)()
		for _, o := range operators {
			defer o.work()()
		}
		runs[0].pass(length)
	}()
	requireNoVerdict("with every core saturated")

	signalAll := func(sig syscall.Signal) {
		for _, r := range runs {
			for _, n := range r.nodes {
				n.signal(sig)
			}
		}
	}
	// The pauses end on both sides of the limit for silence, and of the session timeout.
	for pause := failAfter / 2; pause < 2*sessionTimeout; pause += failAfter / 2 {
		signalAll(syscall.SIGSTOP)
		runs[0].pass(pause)
		signalAll(syscall.SIGCONT)
		runs[0].pass(2 * failAfter)
	}
	requireNoVerdict("after all nodes were paused together")
}

// saturate starts processes that only spin, until stop is called.
func saturate(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var spinners []*exec.Cmd
	for range spinnersPerCore * runtime.NumCPU() {
		cmd := exec.CommandContext(ctx, "sh", "-c", "while :; do :; done")
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		require.NoError(t, cmd.Start())
		spinners = append(spinners, cmd)
	}
	return func() {
		cancel()
		for _, cmd := range spinners {
			_ = cmd.Wait() // It reports the kill.
		}
	}
}

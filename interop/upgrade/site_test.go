//go:build interop

package upgrade

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	// plainBroker never runs for controller.
	plainBroker cluster.BrokerID = 4
	patience                     = time.Minute
)

var everyNode = []cluster.BrokerID{1, 2, 3, plainBroker}

// version is a build of the regent command.
type version struct{ name, binary string }

type node struct {
	version version
	address string
	// process is nil while the node is down.
	process *kafkatest.Process
}

// expectedTopic is what the commands have asked for. Its replicas are written as for
// --replica-assignment.
type expectedTopic struct {
	replicas string
	settings cluster.Settings
	// id is zero until the store has shown it.
	id cluster.TopicID
}

// site is a cluster of processes on one store.
type site struct {
	t        *testing.T
	url      string
	client   *client.Client
	builds   []version
	nodes    map[cluster.BrokerID]*node
	topics   map[string]*expectedTopic
	history  *history
	stage    int
	commands int
}

func newSite(t *testing.T, server *testserver.Server, builds ...version) *site {
	root := server.FreshRoot()
	c, err := client.Connect(t.Context(), server.OpenAt(t, root), client.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	s := &site{
		t: t, url: server.URLAt(root), client: c, builds: builds,
		nodes: map[cluster.BrokerID]*node{}, topics: map[string]*expectedTopic{}, history: newHistory(),
	}
	for _, id := range everyNode {
		s.nodes[id] = &node{address: testserver.FreeAddr(t)}
	}
	return s
}

func (s *site) start(id cluster.BrokerID, v version, flags ...string) {
	n, role := s.nodes[id], "both"
	if id == plainBroker {
		role = "broker"
	}
	n.version = v
	args := []string{"broker", "--store", s.url, "--id", fmt.Sprint(id), "--listen", n.address, "--role", role, "--auto-rebalance=false"}
	n.process = kafkatest.Spawn(s.t, fmt.Sprintf("node %d (%s)", id, v.name), exec.Command(v.binary, append(args, flags...)...))
	s.await(fmt.Sprintf("node %d serves", id), func(*client.Description) error {
		if !strings.Contains(n.process.Log(), "is serving") {
			return fmt.Errorf("it has said only %q", n.process.Log())
		}
		return nil
	})
}

// stop asks a node to hand its partitions over and exit.
func (s *site) stop(id cluster.BrokerID) {
	n := s.nodes[id]
	n.process.Terminate(s.t)
	code, _ := n.process.ExitCode()
	require.Zero(s.t, code, "the exit code of node %d", id)
	n.process = nil
}

// kill leaves the node's session to expire.
func (s *site) kill(id cluster.BrokerID) {
	s.nodes[id].process.Kill()
	s.nodes[id].process = nil
}

func (s *site) versions() string {
	var parts []string
	for _, id := range everyNode {
		parts = append(parts, fmt.Sprintf("%d runs %s", id, s.nodes[id].version.name))
	}
	return strings.Join(parts, ", ")
}

// command runs a command. The versions take turns, and which goes first changes with the stage.
func (s *site) command(stdin string, args ...string) {
	s.run(s.builds[(s.stage+s.commands)%len(s.builds)], stdin, args...)
	s.commands++
}

func (s *site) run(v version, stdin string, args ...string) []byte {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, v.binary, append([]string{"--store", s.url}, args...)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	require.NoError(s.t, err, "%q of %s: %s", args, v.name, &stderr)
	return out
}

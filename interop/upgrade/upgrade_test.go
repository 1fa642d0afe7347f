//go:build interop

package upgrade

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/release"
	"github.com/regent/regent/internal/testserver"
)

func TestRollingUpgradeAndRollback(t *testing.T) {
	released := version{"the release", release.Command(t)}
	current := version{"this tree", filepath.Join(t.TempDir(), "regent")}
	out, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-o", current.binary, "../../cmd/regent").CombinedOutput()
	require.NoError(t, err, "%s", out)

	for _, kind := range []testserver.Kind{testserver.ZooKeeper, testserver.Etcd} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testserver.Start(t, kind, testserver.Options{}), released, current)
			for _, id := range everyNode {
				s.start(id, released)
			}
			s.create(keptTopic, "1:2:3,2:3:4,3:4:1,4:1:2")
			s.work(released)
			s.roll(released, current)
			s.roll(current, released)
		})
	}
}

// keptTopic lives through every stage, so each version carries on from the other's epochs.
const keptTopic = "kept"

// roll restarts the nodes one by one. The controller goes after the other candidates, so its
// successor has the other version, and the node that is no candidate goes last. That puts each
// version in charge of nodes of the other.
func (s *site) roll(from, to version) {
	controller := s.settle().Controller
	for _, id := range everyNode {
		if id != controller && id != plainBroker {
			s.restart(id, to)
		}
	}
	s.work(from)
	s.handOver(controller, to)
	s.work(to)
	s.restart(plainBroker, to)
	s.work(to)
}

func (s *site) restart(id cluster.BrokerID, v version, flags ...string) {
	s.stop(id)
	s.settle()
	s.start(id, v, flags...)
	s.settle()
}

// handOver restarts the controller while a move and a deletion wait for a stopped broker, so
// that one version has to finish what the other began.
func (s *site) handOver(controller cluster.BrokerID, to version) {
	s.create("doomed", "4:1")
	s.create("moving", "1:2")
	s.stop(plainBroker)
	s.settle()
	// Only a plan that is written to the store may name a broker that is down.
	s.command("", "store", "set", "/admin/reassign_partitions", s.plan("moving", "2:3:4"))
	s.command("", "topics", "delete", "doomed")
	delete(s.topics, "doomed")
	unfinished := func() {
		s.await("the move and the deletion are under way", func(d *client.Description) error {
			for _, t := range d.Topics {
				if t.Name == "doomed" && !t.Deleting || t.Name == "moving" && !t.Partitions[0].Moving() {
					return fmt.Errorf("the store has %+v", t)
				}
			}
			require.Len(s.t, d.Topics, len(s.topics)+1, "the deletion waits for the stopped broker")
			return nil
		})
	}
	unfinished()

	s.stop(controller)
	s.await("another node is the controller", s.hasController)
	s.start(controller, to)
	unfinished()
	s.start(plainBroker, s.nodes[plainBroker].version)
	s.settle()
	s.remove("moving")
}

// work does one of each kind of change under a controller of the given version.
func (s *site) work(leading version) {
	s.stage, s.commands = s.stage+1, 0
	before := s.settle()
	require.Equal(s.t, leading, s.nodes[before.Controller].version, "the controller's version")
	s.t.Logf("stage %d: %s; node %d is the controller", s.stage, s.versions(), before.Controller)

	topic := fmt.Sprint("stage-", s.stage)
	s.create(topic, "1:2,2:3,3:4")
	s.command("", "topics", "expand", topic, "--partitions=5", "--replica-assignment=4:1,1:3")
	s.topics[topic].replicas += ",4:1,1:3"
	s.settle()

	for _, name := range []string{topic, keptTopic} {
		s.command("", "configs", "set", "topics", name, fmt.Sprint("retention.ms=", s.stage))
		s.topics[name].settings["retention.ms"] = fmt.Sprint(s.stage)
	}
	s.settle()

	s.command(s.plan(topic, "3:4,4:1,1:2,2:3,2:4:1"), "reassign", "execute", "-")
	s.settle()

	// The victims take turns, so nodes of both versions are lost.
	others := slices.DeleteFunc(slices.Clone(everyNode), func(id cluster.BrokerID) bool { return id == before.Controller })
	victim := others[s.stage%len(others)]
	// Only the victim has a short session, so that a slow machine ends no other.
	s.restart(victim, s.nodes[victim].version, "--session-timeout=3s")
	s.command("", "elect", "preferred")
	s.kill(victim)
	s.settle()
	s.start(victim, s.nodes[victim].version)
	s.settle()

	s.command("", "elect", "preferred")
	for _, t := range s.settle().Topics {
		for _, p := range t.Partitions {
			require.Equal(s.t, p.Replicas[0], p.Leader, "the leader of %s-%d", t.Name, p.ID)
		}
	}

	// The topic of the stage before may have been made by the other version.
	if s.stage > 1 {
		s.remove(fmt.Sprint("stage-", s.stage-1))
	}
	require.Equal(s.t, before.ControllerEpoch, s.settle().ControllerEpoch, "one controller did all of this stage's work")
	s.compareDescriptions()
}

func (s *site) create(topic, replicas string) {
	s.command("", "topics", "create", topic, "--replica-assignment", replicas, "--config", "segment.ms=60000")
	s.topics[topic] = &expectedTopic{replicas: replicas, settings: cluster.Settings{"segment.ms": "60000"}}
	s.settle()
}

// plan returns the text of a plan, and expects the topic on those replicas from now on.
func (s *site) plan(topic, replicas string) string {
	var moves []string
	for i, list := range strings.Split(replicas, ",") {
		moves = append(moves, fmt.Sprintf(`{"topic":%q,"partition":%d,"replicas":[%s]}`, topic, i, strings.ReplaceAll(list, ":", ",")))
	}
	s.topics[topic].replicas = replicas
	return `{"version":1,"partitions":[` + strings.Join(moves, ",") + `]}`
}

func (s *site) remove(topic string) {
	s.command("", "topics", "delete", topic)
	delete(s.topics, topic)
	s.settle()
}

//go:build interop

package decisions

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

var update = flag.Bool("update", false, "compare nothing, and put the scenarios that run into "+recording)

// kafkaCandidate is Kafka's controller, in a broker that is given no replicas.
type kafkaCandidate struct{ broker *kafkatest.Broker }

func (o kafkaCandidate) address() string { return o.broker.Addr }

// depose makes the claim name another broker. Kafka resigns, and waits for the claim to go.
func (kafkaCandidate) depose(w *world) {
	w.commit(coord.Set("/controller", []byte(`{"version":2,"brokerid":998,"timestamp":"0","kraftControllerEpoch":-1}`), w.read("/controller")[0].Version))
	kafkatest.Await(w.t, "Kafka's controller resigns", func() error {
		if err := w.governing(); !errors.Is(err, cluster.ErrNotController) {
			return errors.Join(errors.New("it has not"), err)
		}
		return nil
	})
}

func (kafkaCandidate) resume(w *world) { w.remove("/controller") }

// wipe leaves nothing of a scenario in the store. The next one starts with a takeover, so nothing
// is left in the controller either.
func (o kafkaCandidate) wipe(w *world) {
	o.depose(w)
	for _, id := range w.live() {
		w.kill(id)
	}
	paths := []string{planNode, electionNode}
	for _, folder := range []string{topics, markers, settings, "/config/changes"} {
		for _, name := range w.children(folder) {
			if name != sentinel {
				paths = append(paths, folder+"/"+name)
			}
		}
	}
	for _, path := range paths {
		require.NoError(w.t, w.session.DeleteTree(w.t.Context(), path))
	}
}

// TestSameDecisions plays each scenario under Kafka's controller and then under Regent's, on the
// same ZooKeeper.
func TestSameDecisions(t *testing.T) {
	// Nothing here crashes ZooKeeper, and each step takes a dozen writes.
	zk := testserver.Start(t, testserver.ZooKeeper, testserver.Options{Settings: map[string]string{"forceSync": "no"}})
	// Kafka logs a stack trace for each election that finds nobody.
	c := kafkatest.NewCluster(t, kafkatest.Options{ZooKeeper: zk, LogLevel: "FATAL"})
	kafka := kafkaCandidate{c.Start(controllerID)[0]}
	kafkatest.Await(t, "Kafka's broker is the controller", func() error {
		_, err := kafkatest.Call(t.Context(), kafka.address(), &cluster.ListReassignmentsRequest{})
		return err
	})
	recorded := map[string]string{}
	_, all := readRecording(t)
	for _, tr := range all {
		recorded[tr.name] = tr.String()
	}

	source := "Kafka " + c.Version
	text, total, played := source+"\n", newTally(), 0
	run := func(name string, script func(w *world, play func(steps ...string))) {
		tr, wiped := transcript{name: name}, true
		t.Run(name, func(t *testing.T) {
			played, wiped = played+1, false
			w := newWorld(t, c.Store, kafka, fmt.Sprintf("s%d.", played))
			script(w, func(steps ...string) {
				for _, step := range steps {
					tr.outcomes = append(tr.outcomes, w.play(step))
				}
			})
			kafka.wipe(w)
			if wiped = true; *update {
				recorded[name] = tr.String()
				return
			}
			total.compare(t, tr, zk.Open(t))
			require.Equal(t, recorded[name], tr.String(), "Kafka did not do what %s says; -update rewrites it", recording)
		})
		text += "\n" + recorded[name]
		require.True(t, wiped, "no scenario can follow this one:\n%v", tr)
	}
	for _, s := range scripted {
		run(s.name, func(_ *world, play func(...string)) { play(strings.Split(s.steps, "; ")...) })
	}
	for seed := range uint64(randomScenarios) {
		run(fmt.Sprint("seed ", seed+1), func(w *world, play func(...string)) {
			d := &dice{Rand: rand.New(rand.NewPCG(seed+1, 0)), w: w}
			play("start 1 2 3 4 5")
			for n := 0; n < randomSteps; {
				steps := d.next()
				play(steps...)
				n += len(steps)
			}
		})
	}
	if !*update {
		fmt.Print(total.summary(source))
		return
	}
	require.NoError(t, os.WriteFile(recording, []byte(text), 0o644))
}

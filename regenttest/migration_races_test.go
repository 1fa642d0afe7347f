package regenttest

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// atStep returns a report of progress that calls strike once, when the named stage is first complete.
func atStep(t *testing.T, doing string, strike func()) func(client.Stage) {
	struck := false
	t.Cleanup(func() { assert.True(t, struck, "the stage %q was never complete", doing) })
	return func(s client.Stage) {
		if !struck && strings.HasPrefix(s.Name, doing) && s.Done == s.Total {
			struck = true
			strike()
		}
	}
}

// migrateWith runs the command, and tells each report of its progress.
func (w *twoStores) migrateWith(reports ...func(client.Stage)) error {
	command := w.process()
	c := w.connect(command, nil).WithProgress(func(s client.Stage) {
		for _, report := range reports {
			report(s)
		}
	})
	_, err := client.Migrate(w.t.Context(), c, client.Migration{To: command.stores[target]})
	return err
}

func TestANodeThatRegistersJustBeforeTheStopIsRefusedBeforeTheCopy(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		// Nothing holds back the writes of Kafka's brokers, and this one would be gone when the copy ends.
		kafka := w.byHand(source)
		err := w.migrateWith(atStep(t, "waiting for nodes", func() {
			registration := layout.EncodeBroker(cluster.Broker{Endpoints: []cluster.Endpoint{{Host: "kafka", Port: 9092}}}, time.Now())
			_, err := kafka.Commit(t.Context(), coord.CreateEphemeral(layout.BrokerPath(5), registration))
			require.NoError(t, err)
		}), func(s client.Stage) {
			if s.Name == "writing nodes" && s.Done == 0 {
				assert.NoError(t, kafka.Close(t.Context()))
			}
		})
		require.ErrorContains(t, err, "nodes [5] have not registered")
		assert.Equal(t, [2]layout.Phase{}, w.phases())
	})
}

func TestALateNodeWithoutANextStoreWritesNothingWhileChangesAreStopped(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		// The stores' own check fails the test if the source takes a write, such as an election.
		w.atPhase(source, layout.Stopped, func() {
			w.ending.Go(func() { assert.NoError(t, w.nodes[1].Close()) })
		})
		err := w.migrateWith(atStep(t, "waiting for nodes", func() {
			w.start(4, func(cfg *regent.Config) { cfg.NextStore = nil })
		}))
		require.ErrorContains(t, err, "nodes [4] have not registered")
	})
}

func TestTheFirstSingleOwnerTopicDoesNotEndAMigration(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		require.NoError(t, w.migrateWith(atStep(t, "waiting for nodes", func() {
			w.create(cluster.NewTopic{Name: "shards", Partitions: 3, SingleOwner: &cluster.SingleOwner{}})
		})))
		assert.Len(t, topicNamed(w.describe(), "shards").Partitions, 3)
	})
}

func TestWorkThatSpansTheSwitchStartsAgainInTheTarget(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		var file bytes.Buffer
		saved, err := client.SaveBackup(t.Context(), w.admin.WithProgress(atStep(t, "reading nodes", func() {
			require.NoError(t, w.migrateWith())
			w.describe() // Any other use of the client takes it to the target.
		})), &file)
		require.NoError(t, err)
		assert.Equal(t, 1, saved.Topics)
		assert.Contains(t, file.String(), `"layout":"compact"`)
	})
}

func TestANodeThatStartsWhileChangesAreStoppedWaits(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		started := make(chan error, 1)
		require.NoError(t, w.migrateWith(atStep(t, "writing nodes", func() {
			w.ending.Go(func() { _, err := w.tryStart(4, nil); started <- err })
			time.Sleep(45 * time.Second)
		})))
		require.NoError(t, <-started)
		w.await(migrationPatience, w.converged)
	})
}

// abandonCopy has the command die once its copy is complete.
func (w *twoStores) abandonCopy(then func()) {
	command := w.process()
	w.atPhase(target, layout.Copied, func() { command.dead.Store(true); then() })
	_, err := w.migrate(command)
	require.Error(w.t, err)
	w.onWrite(nil)
}

// forceIsRefused asks the source too if withSource is set.
func (w *twoStores) forceIsRefused(want string, withSource bool) {
	command := w.process()
	var lost *coord.Store
	if withSource {
		lost = command.stores[source]
	}
	_, err := client.ForceMigration(w.t.Context(), lost, client.Migration{To: command.stores[target]}, client.Config{})
	require.ErrorContains(w.t, err, want)
	assert.Equal(w.t, layout.Copied, w.phases()[target])
}

func TestACopyWithoutNodesCannotBeForced(t *testing.T) {
	onTwoStores(t, func(_ *testing.T, w *twoStores) {
		w.closeNodes()
		w.abandonCopy(func() {})
		w.forceIsRefused("no node was running", false)
	})
}

func TestACopyWhoseStoreMissedTheAbortCannotBeForced(t *testing.T) {
	onTwoStores(t, func(_ *testing.T, w *twoStores) {
		w.abandonCopy(w.servers[target].Stop)
		w.create(cluster.NewTopic{Name: "later", Assignment: [][]cluster.BrokerID{{3}}})
		time.Sleep(time.Minute)
		w.servers[target].Start() // It gives the nodes' old sessions their whole timeout again.
		w.forceIsRefused("have not confirmed", false)
	})
}

func TestACopyCannotBeForcedWhileItsSourceAnswers(t *testing.T) {
	onTwoStores(t, func(_ *testing.T, w *twoStores) {
		w.abandonCopy(func() {})
		w.forceIsRefused("still answers", true)
	})
}

func TestACopyCanBeForcedWhenItsSourceIsSilent(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		w.abandonCopy(w.servers[source].Stop)
		command := w.process()
		_, err := client.ForceMigration(t.Context(), command.stores[source], client.Migration{To: command.stores[target]}, client.Config{})
		require.NoError(t, err)
		assert.Empty(t, w.phases()[target])
	})
}

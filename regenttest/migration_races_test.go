package regenttest

import (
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
func atStep(t *testing.T, doing string, strike func()) func(client.Step) {
	struck := false
	t.Cleanup(func() { assert.True(t, struck, "the stage %q was never complete", doing) })
	return func(s client.Step) {
		if !struck && strings.HasPrefix(s.Doing, doing) && s.Done == s.Total {
			struck = true
			strike()
		}
	}
}

// migrateWith runs the command, and tells each report of its progress.
func (w *twoStores) migrateWith(reports ...func(client.Step)) error {
	command := w.process()
	c := w.connect(command, nil).WithProgress(func(s client.Step) {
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
		}), func(s client.Step) {
			if s.Doing == "writing nodes" && s.Done == 0 {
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

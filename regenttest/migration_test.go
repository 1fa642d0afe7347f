package regenttest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/layout"
)

const migrationPatience = 2 * time.Minute

// onTwoStores runs a test on nodes 1 to 3, of which 1 is the controller, with a topic "t" on all.
func onTwoStores(t *testing.T, test func(*testing.T, *twoStores)) {
	synctest.Test(t, func(t *testing.T) {
		w := newTwoStores(t)
		for id := range cluster.BrokerID(3) {
			w.start(1+id, nil)
			w.await(migrationPatience, w.converged)
		}
		w.create(cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{{1, 2, 3}, {2, 3, 1}, {3, 1, 2}}})
		test(t, w)
	})
}

func (w *twoStores) create(topic cluster.NewTopic) {
	w.t.Helper()
	w.await(migrationPatience, func() error {
		if _, err := w.admin.CreateTopic(w.t.Context(), topic); !errors.Is(err, cluster.ErrTopicExists) {
			return err
		}
		return nil
	})
	w.await(migrationPatience, w.converged)
}

// migrate runs the command as a process of its own.
func (w *twoStores) migrate(command *tappedProcess) (client.Migrated, error) {
	return client.Migrate(w.t.Context(), w.connect(command, nil), client.Migration{To: command.stores[target], MaxPause: 30 * time.Second})
}

func (w *twoStores) outage(store int, length time.Duration) {
	w.servers[store].Stop()
	w.ending.Go(func() {
		time.Sleep(length)
		w.servers[store].Start()
	})
}

// byHand is a session that nothing guards or checks.
func (w *twoStores) byHand(store int) *coord.Session {
	opened := w.servers[store].Store()
	w.t.Cleanup(func() { _ = opened.Close() })
	s, err := opened.Connect(w.t.Context(), coord.SessionConfig{})
	require.NoError(w.t, err)
	return s
}

// migrationFault strikes right after a write.
type migrationFault struct {
	name string
	// kills is the node that dies, if any.
	kills  cluster.BrokerID
	strike func(w *twoStores, command *tappedProcess) (replyLost bool)
}

var migrationFaults = []migrationFault{
	{"the reply is lost", 0, func(*twoStores, *tappedProcess) bool { return true }},
	{"the command dies", 0, func(_ *twoStores, command *tappedProcess) bool { command.dead.Store(true); return false }},
	{"the controller dies", 1, func(w *twoStores, _ *tappedProcess) bool { w.kill(1); return false }},
	{"a node dies", 2, func(w *twoStores, _ *tappedProcess) bool { w.kill(2); return false }},
	{"the source is away briefly", 0, func(w *twoStores, _ *tappedProcess) bool { w.outage(source, 5*time.Second); return true }},
	{"the target is away briefly", 0, func(w *twoStores, _ *tappedProcess) bool { w.outage(target, 5*time.Second); return true }},
	{"the source is away for long", 0, func(w *twoStores, _ *tappedProcess) bool { w.outage(source, 50*time.Second); return true }},
	{"the target is away for long", 0, func(w *twoStores, _ *tappedProcess) bool { w.outage(target, 50*time.Second); return true }},
	{"an operator aborts", 0, func(w *twoStores, _ *tappedProcess) bool {
		w.ending.Go(func() {
			if _, err := client.AbortMigration(w.t.Context(), w.admin); !errors.Is(err, client.ErrMoved) {
				assert.NoError(w.t, err)
			}
		})
		return false
	}},
}

var everyWrite = flag.Bool("every-write", false, "have each fault of a migration strike after every write, and not after every fifth")

func TestAMigrationSurvivesAFaultAfterEachWrite(t *testing.T) {
	stride := 5
	if *everyWrite {
		stride = 1
	}
	for i, fault := range migrationFaults {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			outcomes := map[string]int{}
			// The faults start at different writes, so that each write is followed by some.
			for write, struck := 1+i%stride, true; struck && !t.Failed(); write += stride {
				t.Run(fmt.Sprint("write ", write), func(t *testing.T) {
					onTwoStores(t, func(_ *testing.T, w *twoStores) {
						var outcome string
						outcome, struck = w.suffer(fault, write)
						outcomes[outcome]++
					})
				})
			}
			t.Log(outcomes)
		})
	}
}

// suffer has a fault strike after the given write of a migration, counted up to the first election
// in the target. It reports false if there are fewer.
func (w *twoStores) suffer(fault migrationFault, write int) (outcome string, struck bool) {
	t, ctx := w.t, w.t.Context()
	w.addSettings(70)
	drawn := w.start(regent.AutoID, nil)
	require.NoError(t, drawn.Close())
	delete(w.nodes, drawn.ID())
	w.create(cluster.NewTopic{Name: "doomed", Assignment: [][]cluster.BrokerID{{3}}})
	firstProducer, _, err := w.nodes[3].ProducerIDs(ctx)
	require.NoError(t, err)
	before := w.describe()

	command, writes, elected := w.process(), 0, false
	w.onWrite(func(store int, ops []coord.Op) bool {
		if elected {
			return false
		}
		elected = store == target && slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Path == layout.Controller })
		if writes++; writes == 2 { // A change is on its way as the migration begins.
			w.ending.Go(func() { w.deleteWhenPossible("doomed") })
		}
		if writes != write {
			return false
		}
		struck = true
		return fault.strike(w, command)
	})
	_, err = w.migrate(command)
	w.ending.Wait()

	// Nobody helps: the cluster takes changes again by itself, on one store or the other.
	w.create(cluster.NewTopic{Name: "first", Assignment: [][]cluster.BrokerID{{3}}})
	w.onWrite(func(int, []coord.Op) bool { return false })
	if struck && fault.kills != 0 {
		w.await(migrationPatience, func() error { _, err := w.tryStart(fault.kills, nil); return err })
		w.await(migrationPatience, w.converged)
	}
	if outcome = "moved"; w.phases()[source] != layout.Moved {
		require.Error(t, err, "the command has reported success")
		outcome = "stayed, and moved at the next run"
	}
	w.await(migrationPatience, func() error { _, err := w.migrate(w.process()); return err })
	w.create(cluster.NewTopic{Name: "second", Assignment: [][]cluster.BrokerID{{3}}})
	require.Equal(t, [2]layout.Phase{layout.Moved, ""}, w.phases())

	w.checkNothingWentBack(before, struck && fault.kills != 0)
	nextProducer, _, err := w.nodes[3].ProducerIDs(ctx)
	require.NoError(t, err)
	assert.Greater(t, nextProducer, firstProducer)
	assert.Greater(t, w.start(regent.AutoID, nil).ID(), drawn.ID())
	return outcome, struck
}

func (w *twoStores) addSettings(clients int) {
	var ops []coord.Op
	for i := range clients {
		ops = append(ops, coord.Create(fmt.Sprint("/config/clients/c", i), layout.EncodeSettings(cluster.Settings{"n": fmt.Sprint(i)}, "")))
	}
	_, err := w.byHand(source).Commit(w.t.Context(), ops...)
	require.NoError(w.t, err)
}

func (w *twoStores) deleteWhenPossible(topic string) {
	for began := time.Now(); time.Since(began) < migrationPatience; time.Sleep(time.Second) {
		if _, err := w.admin.DeleteTopic(w.t.Context(), topic); err == nil || errors.Is(err, cluster.ErrUnknownTopicOrPartition) {
			return
		}
	}
	w.t.Errorf("topic %s could not be deleted", topic)
}

func topicNamed(d *client.Description, name string) client.Topic {
	return d.Topics[slices.IndexFunc(d.Topics, func(t client.Topic) bool { return t.Name == name })]
}

func (w *twoStores) checkNothingWentBack(before *client.Description, leadersMayChange bool) {
	t, after := w.t, w.describe()
	var names []string
	for _, topic := range after.Topics {
		names = append(names, topic.Name)
	}
	assert.Equal(t, []string{"first", "second", "t"}, names)
	for i, p := range topicNamed(after, "t").Partitions {
		was := topicNamed(before, "t").Partitions[i]
		require.NoError(t, invariant.Step(invariant.Partition{}, was.PartitionState, p.PartitionState))
		if !leadersMayChange {
			assert.Equal(t, was.PartitionState, p.PartitionState)
		}
	}
	for id := range 3 {
		assert.Greater(t, after.Brokers[id].Epoch, before.Brokers[id].Epoch)
	}
	assert.Equal(t, "69", w.nodes[3].Settings(cluster.Entity{Type: cluster.ClientEntity, Name: "c69"})["n"])
	w.mu.Lock()
	defer w.mu.Unlock()
	assert.False(t, w.deleted["t"] || w.deleted["first"], "a replica was deleted")
}

// atPhase calls strike once, right after a store's transfer has reached the phase.
func (w *twoStores) atPhase(store int, phase layout.Phase, strike func()) {
	struck := false
	w.onWrite(func(int, []coord.Op) bool {
		if !struck && w.phase[store] == phase {
			struck = true
			strike()
		}
		return false
	})
}

func TestABrokerThatDiesWhileChangesAreStoppedIsReplacedRightAfter(t *testing.T) {
	t.Run("crash", func(t *testing.T) { replacedRightAfter(t, func(w *twoStores) { w.kill(2) }) })
	t.Run("close", func(t *testing.T) {
		replacedRightAfter(t, func(w *twoStores) {
			w.ending.Go(func() {
				time.Sleep(10 * time.Millisecond)
				assert.NoError(t, w.nodes[2].Close())
				assert.Equal(t, layout.Stopped, w.phases()[source], "it has closed too late for this test")
			})
		})
	})
}

func replacedRightAfter(t *testing.T, die func(*twoStores)) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		w.atPhase(source, layout.Stopped, func() { die(w) })
		_, err := w.migrate(w.process())
		require.NoError(t, err)
		// Its sessions would last for seconds more.
		w.await(time.Second, func() error {
			if p, err := w.nodes[3].Partition(cluster.TopicPartition{Topic: "t", Partition: 1}); err != nil || p.Leader != 3 {
				return fmt.Errorf("the partition is %+v (%w)", p, err)
			}
			return nil
		})
	})
}

func TestChangesResumeSoonAfterTheCommandDies(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		command := w.process()
		w.atPhase(source, layout.Stopped, func() { command.dead.Store(true) })
		w.ending.Go(func() { _, _ = w.migrate(command) })
		time.Sleep(time.Second)
		require.Contains(t, w.describe().Report.Waiting[0].Text, "changes are stopped while the cluster migrates")
		_, err := w.migrate(w.process())
		require.ErrorContains(t, err, "is under way")
		time.Sleep(6 * time.Second)
		format, err := w.byHand(source).Get(t.Context(), layout.Format)
		require.NoError(t, err)
		assert.JSONEq(t, `{"version":1}`, string(format.Data), "the first release can run here again")
	})
}

func TestNodesAbortAPauseThatOutlastsItsLimit(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		hand := w.byHand(source)
		stuck := layout.Transfer{ID: "stuck", Phase: layout.Stopped, MaxPauseMillis: 5000}
		_, err := hand.Commit(t.Context(),
			coord.Set(layout.Format, layout.WithTransfer(layout.EncodeFormat(), stuck), coord.AnyVersion), coord.CreateEphemeral(layout.TransferToken(stuck.ID), nil))
		require.NoError(t, err)
		began := time.Now()
		w.create(cluster.NewTopic{Name: "later", Assignment: [][]cluster.BrokerID{{3}}})
		assert.WithinRange(t, time.Now(), began.Add(5*time.Second), began.Add(8*time.Second))
	})
}

func TestAnOperatorDecidesWhenTheSourceIsLost(t *testing.T) {
	for _, phase := range []layout.Phase{layout.Filling, layout.Copied} {
		onTwoStores(t, func(t *testing.T, w *twoStores) {
			before := w.nodes[2].Roles()
			w.atPhase(target, phase, w.servers[source].Stop)
			command := w.process()
			_, err := w.migrate(command)
			require.ErrorContains(t, err, "its outcome is unknown")
			time.Sleep(time.Minute)
			require.Equal(t, phase, w.phases()[target])
			require.Equal(t, before, w.nodes[2].Roles())

			w.onWrite(nil)
			_, err = client.ForceMigration(t.Context(), nil, client.Migration{To: command.stores[target]}, client.Config{})
			if phase == layout.Filling {
				require.ErrorContains(t, err, "no complete copy")
				return
			}
			require.NoError(t, err)
			w.admin, err = client.Connect(t.Context(), command.stores[target], client.Config{Transport: &w.network})
			require.NoError(t, err)
			w.create(cluster.NewTopic{Name: "later", Assignment: [][]cluster.BrokerID{{3}}})
			assert.Equal(t, before, w.nodes[2].Roles())
		})
	}
}

func TestACopyFromBeforeAnAbortCannotBeForced(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		command := w.process()
		w.atPhase(target, layout.Copied, func() { command.dead.Store(true) })
		_, _ = w.migrate(command)
		require.Equal(t, [2]layout.Phase{"", layout.Copied}, w.phases())
		_, err := client.ForceMigration(t.Context(), nil, client.Migration{To: w.process().stores[target]}, client.Config{})
		require.ErrorContains(t, err, "may have gone on")
	})
}

func TestWhoWasAwayFollowsOrStopsWithAMessage(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		stale := w.connect(w.process(), nil)
		_, err := w.migrate(w.process())
		require.NoError(t, err)
		_, err = stale.Describe(t.Context())
		require.ErrorIs(t, err, client.ErrMoved)
		_, err = client.AbortMigration(t.Context(), stale)
		require.ErrorIs(t, err, client.ErrMoved)

		other := memory.New()
		defer func() { _ = other.Close() }()
		for _, next := range []*coord.Store{nil, other} {
			_, err = w.tryStart(4, func(cfg *regent.Config) { cfg.NextStore = next })
			require.ErrorIs(t, err, client.ErrMoved)
		}
		own, err := w.start(4, nil).Client(t.Context())
		require.NoError(t, err)
		defer func() { _ = own.Close() }()
		w.await(migrationPatience, w.converged)
		_, err = own.CreateTopic(t.Context(), cluster.NewTopic{Name: "later", Assignment: [][]cluster.BrokerID{{4}}})
		require.NoError(t, err)

		format, err := w.byHand(source).Get(t.Context(), layout.Format)
		require.NoError(t, err)
		assert.Contains(t, string(format.Data), `"version":2`, "the first release must refuse the old root")
	})
}

func TestANodeThatLostItsRegistrationCannotLeadTheOldRoot(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		left := w.start(4, func(cfg *regent.Config) { cfg.NextStore, cfg.SessionTimeout = nil, time.Hour })
		w.await(migrationPatience, w.converged)
		w.nodes[4].dead.Store(true) // It is only cut off, and keeps its session.
		_, err := w.byHand(source).Commit(t.Context(), coord.Delete(layout.BrokerPath(4), coord.AnyVersion))
		require.NoError(t, err)
		_, err = w.migrate(w.process())
		require.NoError(t, err)
		time.Sleep(time.Minute)

		w.nodes[4].dead.Store(false)
		time.Sleep(time.Minute)
		require.ErrorIs(t, left.Err(), client.ErrMoved)
	})
}

func TestALeasedShardKeepsItsOwnerThroughAMigration(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		w.create(cluster.NewTopic{Name: "shards", Partitions: 3, SingleOwner: &cluster.SingleOwner{Lease: 3 * time.Second}})
		time.Sleep(10 * time.Second)
		before, roles := topicNamed(w.describe(), "shards"), w.nodes[2].Roles()
		_, err := w.migrate(w.process())
		require.NoError(t, err)
		for range 100 {
			time.Sleep(100 * time.Millisecond)
			require.Equal(t, roles, w.nodes[2].Roles())
		}
		assert.Equal(t, before, topicNamed(w.describe(), "shards"))
	})
}

func TestARefusedMigrationLeavesBothStoresAsTheyWere(t *testing.T) {
	onTwoStores(t, func(t *testing.T, w *twoStores) {
		ctx, command, hand := t.Context(), w.process(), [2]*coord.Session{w.byHand(source), w.byHand(target)}
		writes := 0
		refused := func(want string, to *coord.Store) {
			t.Helper()
			time.Sleep(2 * time.Second)
			writes = 0
			w.onWrite(func(int, []coord.Op) bool { writes++; return false })
			_, err := client.Migrate(ctx, w.admin, client.Migration{To: to})
			require.ErrorContains(t, err, want)
			w.onWrite(nil)
		}
		withNode := func(configure func(*regent.Config), test func()) {
			node := w.start(4, configure)
			test()
			require.NoError(t, node.Close())
			delete(w.nodes, 4)
		}
		byHand := func(store int, op coord.Op, test func()) {
			_, err := hand[store].Commit(ctx, op)
			require.NoError(t, err)
			test()
			require.NoError(t, hand[store].DeleteTree(ctx, op.Path))
		}
		unwritten := func(want string, to *coord.Store) func() {
			return func() {
				refused(want, to)
				assert.Zero(t, writes, want)
			}
		}
		to := command.stores[target]
		unwritten("is the source itself", command.stores[source])()
		byHand(target, coord.Create("/other", nil), unwritten("not empty: it holds /other", to))
		withNode(func(cfg *regent.Config) { cfg.NextStore = nil }, unwritten("nodes [4] were given no next store", to))
		kafka := layout.EncodeBroker(cluster.Broker{Endpoints: []cluster.Endpoint{{Host: "kafka", Port: 9092}}}, time.Now())
		byHand(source, coord.CreateEphemeral(layout.BrokerPath(5), kafka), unwritten("nodes [5] lack it", to))

		down := memory.NewServer()
		unreachable := down.Store()
		defer func() { _ = unreachable.Close() }()
		down.Stop()
		withNode(func(cfg *regent.Config) { cfg.NextStore = unreachable }, func() { refused("nodes [4] have not registered", to) })
		left, err := hand[target].Children(ctx, "/")
		require.NoError(t, err)
		assert.Empty(t, left)

		interrupted, interrupt := context.WithCancel(ctx)
		w.atPhase(source, layout.Stopped, interrupt)
		_, err = client.Migrate(interrupted, w.admin, client.Migration{To: to})
		require.ErrorContains(t, err, "the cluster stays on")
		assert.Equal(t, [2]layout.Phase{}, w.phases())
	})
}

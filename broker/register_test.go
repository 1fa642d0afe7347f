package broker_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func withID(id cluster.BrokerID) func(*broker.Config) {
	return func(c *broker.Config) { c.Self.ID = id }
}

func controllerOnly(c *broker.Config) { c.Self.ControllerOnly = true }

func elsewhere(c *broker.Config) { c.Self.Endpoints = described(7).Endpoints }

func TestRegistrationCarriesTheNodeAndGivesItsEpoch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(func(c *broker.Config) { c.Self.Storage, c.Self.ServiceAddress = "disk", "node1:80" })
		stored, err := layout.DecodeBroker(1, w.node(layout.BrokerPath(1)))
		require.NoError(t, err)
		assert.Equal(t, w.Self(), stored)
		assert.NotEmpty(t, stored.Process)
		assert.Equal(t, w.clusterID, w.ClusterID())
		assert.EqualValues(t, 9, w.ControllerID())

		w.elect(8)
		synctest.Wait()
		assert.EqualValues(t, 8, w.ControllerID())
	})
}

func TestAutomaticIDComesFromTheStore(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(withID(cluster.NoBroker))
		assert.EqualValues(t, 1001, w.ID())
		assert.Equal(t, []string{"1001"}, w.children(layout.BrokerIDs))
	})
}

func TestALiveRivalIsLeftAlone(t *testing.T) {
	for name, c := range map[string]struct {
		tweaks []func(*broker.Config)
		want   string
	}{
		"same id":               {[]func(*broker.Config){elsewhere}, "broker id 1 is already registered"},
		"same id in other role": {[]func(*broker.Config){elsewhere, controllerOnly}, "broker id 1 is already registered"},
		"same address":          {[]func(*broker.Config){withID(cluster.NoBroker)}, "address node1:1 is already registered by broker 1"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				before, sequence := w.node(layout.BrokerPath(1)), w.node(layout.BrokerSeqID)
				_, err := w.launch(c.tweaks...)
				require.ErrorContains(t, err, c.want)
				assert.Contains(t, w.logs.String(), "waiting for that session")
				assert.Equal(t, before, w.node(layout.BrokerPath(1)))
				assert.Equal(t, sequence, w.node(layout.BrokerSeqID))
				assert.Empty(t, w.children(layout.Candidates))
			})
		})
	}
}

func TestADeadRivalWithALongerTimeoutIsWaitedOut(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		sessions, err := w.store.Keep(w.ctx, coord.SessionConfig{Timeout: time.Minute})
		require.NoError(t, err)
		w.start(func(c *broker.Config) { c.Sessions = sessions })
		first := w.Self()
		require.NoError(t, w.Close())
		crash, cancel := context.WithCancel(w.ctx)
		cancel()
		_ = sessions.Close(crash)

		began := time.Now()
		w.start()
		assert.Greater(t, time.Since(began), 40*time.Second)
		assert.Greater(t, w.Epoch(), first.Epoch)
		assert.NotEqual(t, first.Process, w.Self().Process)
	})
}

func TestOfTwoRolesRacingForAnIDOneWins(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		// The other registration lands between this node's check and its write.
		fallBehind := w.lagging(layout.CandidatePath(1))
		_, err := w.admin.Commit(w.ctx, coord.CreateEphemeral(layout.CandidatePath(1), layout.EncodeBroker(described(7), time.Now())))
		require.NoError(t, err)
		fallBehind()
		_, err = w.launch()
		require.ErrorContains(t, err, "broker id 1 is already registered")
		assert.Empty(t, w.children(layout.BrokerIDs))
	})
}

func TestAnotherClustersStoreIsRefusedUntouched(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		_, err := w.launch(func(c *broker.Config) { c.ClusterID = "other" })
		require.ErrorContains(t, err, w.clusterID)

		w.store, err = w.store.Sub("/mistyped")
		require.NoError(t, err)
		_, err = w.launch(w.holding(broker.Replica{TopicPartition: t0, TopicID: idA}))
		require.ErrorContains(t, err, "holds no cluster")
		assert.False(t, w.node("/mistyped").Exists)

		_, err = w.launch(func(c *broker.Config) { c.Replicas = []broker.Replica{{TopicPartition: t0}} })
		require.ErrorContains(t, err, "Replicas needs ClusterID")
		assert.Empty(t, w.service.told())
	})
}

func TestALostRegistrationIsMadeAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		for _, lose := range []func(){
			func() { w.server.Expire(w.node(layout.BrokerPath(1)).Owner) },
			func() { require.NoError(t, w.admin.DeleteTree(w.ctx, layout.BrokerPath(1))) },
		} {
			before, old := w.Self(), w.control()
			lose()
			pass(sessionTimeout)
			assert.Greater(t, w.Epoch(), before.Epoch)
			assert.EqualValues(t, w.node(layout.BrokerPath(1)).Created, w.Epoch())
			assert.Equal(t, before.Process, w.Self().Process)
			assert.True(t, w.Health().Registered)
			_, err := w.send(&cluster.UpdateMetadataRequest{Control: old})
			assert.ErrorIs(t, err, cluster.ErrStaleBrokerEpoch)
		}
	})
}

func TestTheBrokerStopsWhenItCannotComeBack(t *testing.T) {
	for want, meanwhile := range map[string]func(*world){
		"already registered": func(w *world) {
			_, err := w.admin.Commit(w.ctx, coord.CreateEphemeral(layout.BrokerPath(1), layout.EncodeBroker(described(7), time.Now())))
			require.NoError(w.t, err)
		},
		"holds no cluster": func(w *world) { require.NoError(w.t, w.admin.DeleteTree(w.ctx, layout.ClusterID)) },
		"store was closed": func(w *world) { require.NoError(w.t, w.store.Close()) },
	} {
		t.Run(want, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.start()
				w.server.Expire(w.node(layout.BrokerPath(1)).Owner)
				meanwhile(w)
				<-w.Done()
				require.ErrorContains(t, w.Err(), want)
				assert.False(t, w.Health().Alive)
				assert.Equal(t, w.Err(), w.Health().Problem)
			})
		})
	}
}

func TestAnOutageIsToldAndChangesNoRole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.tell(topic(idA, part(0, 1, 0, 1, 2, 3)))
		doubts := make(chan bool, 8)
		w.service.on(func(u broker.Update) { doubts <- u.InDoubt })

		w.server.Stop()
		pass(3 * sessionTimeout)
		assert.True(t, <-doubts)
		assert.False(t, w.Health().Registered)
		assert.Equal(t, broker.Lead, w.role(t0).Kind)
		assert.NoError(t, w.service.last().Context().Err())
		assert.Len(t, w.Metadata().Topics, 1)

		w.server.Start()
		pass(sessionTimeout)
		assert.False(t, <-doubts)
		assert.Empty(t, doubts)
		assert.True(t, w.Health().InSync)
	})
}

func TestAControllerOnlyNodeHoldsMetadataAndNoReplica(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start(controllerOnly)
		assert.Empty(t, w.children(layout.BrokerIDs))
		assert.Equal(t, []string{"1"}, w.children(layout.Candidates))
		w.metadata(topic(idA, part(0, 2, 0, 2)))
		assert.Len(t, w.Metadata().Topics, 1)
		assert.Equal(t, []cluster.Code{cluster.ErrUnknownTopicOrPartition}, w.roles(topic(idA, part(0, 1, 1, 1))))
		assert.Empty(t, w.Roles())
	})
}

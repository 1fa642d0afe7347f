package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

func TestControlRequestsAreFenced(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.elect(9)
		w.conn = 5
		w.tell(topic(idA, part(0, 2, 0, 1, 2)))
		w.service.told()

		own := w.Epoch()
		for name, c := range map[string]struct {
			controller cluster.ControllerEpoch
			broker     cluster.BrokerEpoch
			conn       uint64
			want       cluster.Code
		}{
			"earlier registration": {2, own - 1, 5, cluster.ErrStaleBrokerEpoch},
			"later registration":   {2, own + 1, 5, cluster.ErrStaleBrokerEpoch},
			"no registration":      {2, cluster.UnknownBrokerEpoch, 5, cluster.ErrStaleBrokerEpoch},
			"deposed controller":   {1, own, 6, cluster.ErrStaleControllerEpoch},
			"epoch never elected":  {99, own, 6, cluster.ErrInvalidRequest},
			"older connection":     {2, own, 4, cluster.ErrBrokerNotAvailable},
		} {
			w.conn = c.conn
			control, lead := cluster.Control{ControllerEpoch: c.controller, BrokerEpoch: c.broker}, []cluster.Topic{topic(idA, part(0, 1, 7, 1))}
			for _, req := range []cluster.Request{
				&cluster.LeaderAndISRRequest{Control: control, Topics: lead},
				&cluster.UpdateMetadataRequest{Control: control, Topics: lead},
				&cluster.StopReplicaRequest{Control: control, Replicas: []cluster.ReplicaStop{deletionOf(t0, idA)}},
			} {
				_, err := w.send(req)
				assert.ErrorIs(t, err, c.want, "%s: %T", name, req)
			}
		}
		assert.Empty(t, w.service.told())
		leader, err := w.Leader(t0)
		require.NoError(t, err)
		assert.Equal(t, described(2), leader)

		w.conn = 5
		w.metadata() // none of them has locked out the real controller
		w.elect(8)
		w.conn = 2
		w.metadata() // and a new one may have connected earlier
	})
}

func TestANewEpochIsNotJudgedByALaggingRead(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fallBehind := w.lagging(layout.ControllerEpoch)
		w.start()
		w.put(layout.ControllerEpoch, []byte("2"))
		w.epoch = 2
		fallBehind()
		w.metadata()
	})
}

func TestAStoreThatWentBackIsNamedAndDeletesNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.elect(9)
		w.elect(9)
		w.tell(topic(idA, part(0, 1, 5, 1), part(1, 1, 5, 1)))
		w.service.told()

		require.NoError(t, w.admin.DeleteTree(w.ctx, layout.EpochTokens+"/3"))
		w.put(layout.ControllerEpoch, []byte("1"))
		w.elect(9)
		synctest.Wait()
		require.ErrorIs(t, w.Health().Problem, broker.ErrStoreWentBack)
		assert.Contains(t, w.logs.String(), "restored from a backup")
		assert.Nil(t, w.Hint().Topics)

		w.elect(9)
		w.elect(9)
		assert.Equal(t, []cluster.Code{cluster.ErrFencedLeaderEpoch}, w.completeRoles(topic(idA, part(0, 2, 3, 2))))
		pass(time.Minute)
		require.ErrorContains(t, w.Health().Problem, "the leader epoch of t-0 is 3, and was 5")
		assert.Empty(t, w.service.told())

		w.elect(9)
		assert.Empty(t, w.completeRoles(topic(idA, part(0, 2, 100, 2), part(1, 2, 100, 2))))
		assert.NoError(t, w.Health().Problem)
	})
}

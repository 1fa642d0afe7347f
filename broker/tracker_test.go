package broker_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

const maxLag = 8 * time.Second

// leadership is broker 1 leading t-0 at leader epoch 4, with a log that ends at 10.
type leadership struct {
	*broker.Tracker
	w *world
}

func track(w *world, watermark int64, isr ...cluster.BrokerID) leadership {
	w.start()
	w.controller.answersISR(accept)
	w.tell(topic(idA, part(0, 1, 4, isr...)))
	tracker, err := w.service.last().Track(broker.TrackerConfig{End: 10, Watermark: watermark, MaxLag: maxLag})
	require.NoError(w.t, err)
	return leadership{tracker, w}
}

func progress(id cluster.BrokerID, end int64, round uint64) broker.Progress {
	return broker.Progress{Follower: id, BrokerEpoch: described(id).Epoch, TopicID: idA, LeaderEpoch: 4, End: end, Round: round}
}

// fetch never has the latest round unless it is given, and so does not wait.
func (l leadership) fetch(id cluster.BrokerID, end int64) {
	_, err := l.Fetched(l.w.ctx, progress(id, end, 0))
	require.NoError(l.w.t, err)
	synctest.Wait()
}

func (l leadership) echo(id cluster.BrokerID, round uint64) {
	begin(func() error { _, err := l.Fetched(l.w.ctx, progress(id, 10, round)); return err })
}

func (l leadership) write(end int64) pending {
	l.Appended(end)
	return begin(func() error { return l.WaitAcknowledged(l.w.ctx, end) })
}

func (l leadership) read() pending {
	return begin(func() error { _, err := l.ConfirmRead(l.w.ctx); return err })
}

func TestAWriteNeedsTheWholeISR(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 10, 1, 2, 3)
		write := l.write(12)
		l.fetch(2, 12)
		l.fetch(3, 11)
		require.True(t, write.waiting())
		assert.EqualValues(t, 11, l.Position().Watermark)
		l.fetch(3, 12)
		require.NoError(t, <-write)
		l.fetch(3, 0)
		assert.EqualValues(t, 12, l.Position().Watermark, "it never goes back")
	})
}

func TestAWriteNeedsAProposedISRToo(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 10, 1)
		w.controller.answers(nil)
		l.fetch(2, 10)
		assert.Equal(t, ids{1, 2}, w.role(t0).Proposed)
		write, read := l.write(11), l.read()
		w.controller.answersISR(refuse(cluster.ErrIneligibleReplica))
		pass(time.Minute)
		require.True(t, write.waiting())
		require.True(t, read.waiting())

		w.controller.answersISR(accept) // the voiding
		require.NoError(t, <-write)
		require.NoError(t, <-read)
		assert.Equal(t, ids{1}, w.role(t0).ISR)
	})
}

func TestALaggingFollowerCountsUntilItsRemovalIsStored(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 10, 1, 2, 3)
		w.controller.answers(nil)
		write := l.write(11)
		// Broker 2 is always one fetch behind, and broker 3 is stuck.
		for end := int64(12); end < 30; end++ {
			l.Appended(end)
			l.fetch(2, end-1)
			l.fetch(3, 10)
			pass(time.Second)
		}
		assert.Equal(t, ids{1, 2}, w.role(t0).Proposed)
		require.True(t, write.waiting())
		w.controller.answersISR(accept)
		require.NoError(t, <-write)
		assert.Equal(t, ids{1, 2}, w.role(t0).ISR)

		l.fetch(2, 29)
		pass(maxLag)
		assert.Equal(t, ids{1}, w.role(t0).ISR, "a silent follower would block every read")
	})
}

func TestAFollowerJoinsAtTheWatermarkAndTheEpochsStart(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 5, 1, 2)
		l.fetch(3, 7)
		assert.Empty(t, w.controller.requests(), "above the watermark, but below the epoch's start")
		l.Appended(20)
		l.fetch(2, 20)
		l.fetch(3, 15)
		assert.Empty(t, w.controller.requests(), "below the watermark")

		w.peers[2].Epoch++
		w.metadata()
		l.fetch(3, 20)
		assert.Empty(t, w.controller.requests(), "the broker has restarted since")

		p := progress(3, 20, 0)
		p.BrokerEpoch++
		_, err := l.Fetched(w.ctx, p)
		require.NoError(t, err)
		synctest.Wait()
		assert.Equal(t, cluster.ISRMember{ID: 3, Epoch: 301}, w.controller.isrChanges()[0].ISR[2])
		assert.Equal(t, ids{1, 2, 3}, w.role(t0).ISR)
	})
}

func TestANewLeaderServesNothingBeforeItsInheritedEnd(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 5, 1, 2)
		calls := []pending{begin(func() error { return l.Writable(w.ctx) }), l.read()}
		_, err := l.Fetched(w.ctx, progress(2, 9, l.Position().Round))
		require.NoError(t, err)
		for _, call := range calls {
			require.True(t, call.waiting())
		}
		l.fetch(2, 10)
		for _, call := range calls {
			require.NoError(t, <-call)
		}
	})
}

func TestAReadIsConfirmedByFetchesThatBeganAfterIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 10, 1, 2, 3)
		before := l.Position().Round
		var woken broker.Position
		poll := begin(func() (err error) { woken, err = l.Fetched(w.ctx, progress(2, 10, before)); return err })
		require.True(t, poll.waiting())

		read := l.read()
		require.False(t, poll.waiting())
		require.NoError(t, <-poll)
		l.echo(2, woken.Round)
		l.echo(3, before)
		l.echo(3, woken.Round+1)
		require.True(t, read.waiting())
		l.echo(3, woken.Round)
		require.False(t, read.waiting())
		require.NoError(t, <-read)
	})
}

func TestADeposedLeaderAcknowledgesAndReadsNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 10, 1, 2)
		w.controller.answersISR(refuse(cluster.ErrFencedLeaderEpoch))
		calls := []pending{l.write(11), l.read()}
		pass(time.Minute)
		w.tell(topic(idA, part(0, 2, 5, 2)))
		for _, call := range calls {
			assert.ErrorIs(t, <-call, broker.ErrReplaced)
		}
		assert.ErrorIs(t, l.Writable(w.ctx), broker.ErrReplaced)
		_, err := w.service.last().Track(broker.TrackerConfig{})
		assert.ErrorIs(t, err, cluster.ErrNotLeader)
	})
}

func TestWritesStopBelowTheMinimumISR(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.putSettings(brokerDefault, cluster.Settings{cluster.SettingMinISR: "2"})
		w.storeTopic("t", idA, ids{1, 2, 3})
		l := track(w, 10, 1, 2)
		require.NoError(t, l.Writable(w.ctx))
		require.ErrorIs(t, <-l.write(11), cluster.ErrNotEnoughReplicas, "the ISR shrank under the write")
		require.ErrorIs(t, l.Writable(w.ctx), cluster.ErrNotEnoughReplicas)
		require.NoError(t, <-l.read())

		require.NoError(t, w.set(topicT, cluster.SettingMinISR, "1"))
		require.NoError(t, l.Writable(w.ctx))
	})
}

func TestAFetchFromOutsideTheLeadershipIsRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 0, 1, 2)
		l.fetch(2, 1)
		for i, c := range []struct {
			spoil func(*broker.Progress)
			want  cluster.Code
		}{
			{func(p *broker.Progress) { p.LeaderEpoch-- }, cluster.ErrFencedLeaderEpoch},
			{func(p *broker.Progress) { p.LeaderEpoch++ }, cluster.ErrFencedLeaderEpoch},
			{func(p *broker.Progress) { p.TopicID = idB }, cluster.ErrInconsistentTopicID},
			{func(p *broker.Progress) { p.BrokerEpoch-- }, cluster.ErrStaleBrokerEpoch},
			{func(p *broker.Progress) { p.Follower = 4 }, cluster.ErrInvalidRequest},
			{func(p *broker.Progress) { p.End++ }, cluster.ErrInvalidRequest},
		} {
			p := progress(2, 10, 0)
			c.spoil(&p)
			_, err := l.Fetched(w.ctx, p)
			assert.ErrorIs(t, err, c.want, "case %d", i)
			if p.End > 10 {
				assert.NoError(t, l.Check(p), "a longer log is for the leader to have cut")
			} else {
				assert.ErrorIs(t, l.Check(p), c.want, "case %d", i)
			}
		}
		assert.EqualValues(t, 1, l.Position().Watermark)
	})
}

func TestTrackingClearsRecovering(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		w.controller.answersISR(accept)
		unclean := part(0, 1, 4, 1)
		unclean.Recovering = true
		w.tell(topic(idA, unclean))
		require.True(t, w.role(t0).Recovering)
		_, err := w.service.last().Track(broker.TrackerConfig{})
		require.NoError(t, err)
		synctest.Wait()
		assert.False(t, w.role(t0).Recovering)
	})
}

func TestAWriteNeedsAnISRThatTheServiceHasProposedItself(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		l := track(w, 10, 1)
		w.controller.answers(nil)
		// A handler that calls Dataless as well must not cut the tracker off.
		broker.Dataless{CatchUp: time.Hour}.Handle(w.ctx, broker.Update{Member: w.Member, Changes: []*broker.Change{w.service.last()}})
		begin(func() error {
			_, err := w.ChangeISR(w.ctx, w.role(t0), []cluster.ISRMember{{ID: 1}, {ID: 2}})
			return err
		})
		write := l.write(11)
		require.True(t, write.waiting())
		l.fetch(2, 11)
		require.NoError(t, <-write)
	})
}

package metastore

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

var (
	jobTopicID = cluster.TopicID{7}
	onBroker1  = cluster.Assignment{Replicas: []cluster.BrokerID{1}}
	ledBy1     = cluster.PartitionState{Leader: 1, LeaderEpoch: 3, ControllerEpoch: 1, ISR: onBroker1.Replicas}
)

// beginJob stores topic t with one partition, and starts a job that calls progress.
func (r *rig) beginJob(progress func(doing string, done, total int)) *Job {
	r.ensure()
	r.write(coord.Create(layout.TopicPath("t"), layout.EncodeTopic(layout.Topic{ID: jobTopicID, Partitions: []cluster.Assignment{onBroker1}, Extra: `"owner":"x"`})),
		coord.Create(layout.PartitionsPath("t"), layout.EncodeKeptID(jobTopicID)))
	sessions, err := r.store.Keep(r.Context(), coord.SessionConfig{})
	require.NoError(r, err)
	j, err := New(sessions).Begin(r.Context(), JobConfig{StepTimeout: time.Minute, Progress: progress})
	require.NoError(r, err)
	return j
}

func (r *rig) readTopic(j *Job) *StoredTopic {
	topics, err := j.Topics(r.Context(), []string{"t"})
	require.NoError(r, err)
	require.Len(r, topics, 1)
	return topics[0]
}

func firstStateOps(p cluster.PartitionID) []coord.Op {
	return []coord.Op{coord.Create(layout.PartitionPath("t", p), nil), coord.Create(layout.StatePath("t", p), layout.EncodeState(ledBy1, ""))}
}

func TestAChangeDuringAReadIsNotTakenForDamage(t *testing.T) {
	expanded := layout.EncodeTopic(layout.Topic{ID: jobTopicID, Partitions: []cluster.Assignment{onBroker1, onBroker1}})
	onEveryStore(t, func(r *rig) {
		// Each change is made once the job has finished the first stage of that name.
		changes := map[string][]coord.Op{}
		j := r.beginJob(func(doing string, done, total int) {
			if ops := changes[doing]; ops != nil && done == total {
				delete(changes, doing)
				r.write(ops...)
			}
		})
		for _, change := range []struct {
			stage string
			ops   []coord.Op
		}{
			{"reading partitions", firstStateOps(0)},
			{"reading topics", append(firstStateOps(1), coord.Set(layout.TopicPath("t"), expanded, 0))},
			{"reading deletions", []coord.Op{coord.Create(layout.DeleteTopicPath("t"), nil), coord.Delete(layout.StatePath("t", 1), 0)}},
		} {
			changes[change.stage] = change.ops
			topic := r.readTopic(j)
			require.Empty(r, changes)
			require.Nil(r, topic.Damage, change.stage)
			require.Empty(r, topic.DamagedStates, change.stage)
		}
		r.write(coord.Delete(layout.DeleteTopicPath("t"), 0))
		require.Equal(r, RemovedState, r.readTopic(j).DamagedStates[1].Kind)
	})
}

func TestRepairRaisesThePartitionEpochThoughRepliesAreLost(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		applied, losing := false, false
		j := r.beginJob(func(doing string, done, total int) {
			if losing && strings.HasPrefix(doing, "writing") && done < total {
				applied = !applied
				r.loseNextReply(applied)
			}
		})
		state := ledBy1
		state.PartitionEpoch = 4
		w := TopicRewrite{
			Name: "t", Read: r.readTopic(j), ID: jobTopicID, RepairedEpoch: 3,
			Assignments: []cluster.Assignment{onBroker1, onBroker1}, States: []cluster.Partition{{PartitionState: state}},
		}
		losing = true
		require.NoError(r, j.Repair(r.Context(), w))
		losing = false

		topic := r.readTopic(j)
		require.Len(r, topic.Partitions, 2)
		require.Equal(r, state, topic.Partitions[0].PartitionState)
		require.Equal(r, jobTopicID, topic.KeptID)
		require.EqualValues(r, 3, topic.RepairedEpoch)
		require.Contains(r, r.data(layout.TopicPath("t")), `"owner":"x"`)
		require.ErrorIs(r, j.Repair(r.Context(), w), ErrTopicChanged)
	})
}

func TestRepairWritesNoStateIntoATopicThatHasChanged(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		j := r.beginJob(nil)
		w := TopicRewrite{Name: "t", Read: r.readTopic(j), ID: jobTopicID, States: []cluster.Partition{{PartitionState: ledBy1}}}
		r.write(coord.Set(layout.TopicPath("t"), []byte(`{"partitions":{"0":[2]}}`), 0))
		require.ErrorIs(r, j.Repair(r.Context(), w), ErrTopicChanged)
		require.Empty(r, r.list(layout.PartitionsPath("t")))
	})
}

package metastore

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/meta"
)

// planPackedRepair stores the topic "x", and plans to raise its leader epoch to 1000.
func (r *rig) planPackedRepair() (*Job, TopicRewrite) {
	r.ensureCompact()
	r.putPacked("x", 1)
	keeper, err := r.store.Keep(r.Context(), coord.SessionConfig{Timeout: 20 * time.Second})
	require.NoError(r, err)
	r.Cleanup(func() { _ = keeper.Close(context.Background()) })
	job, err := New(keeper).Begin(r.Context(), JobConfig{StepTimeout: time.Minute})
	require.NoError(r, err)
	read, err := job.Topics(r.Context(), []string{"x"})
	require.NoError(r, err)
	p := read[0].Partitions[0]
	p.LeaderEpoch = 1000
	return job, TopicRewrite{Name: "x", Read: read[0], States: []cluster.Partition{p}}
}

func TestARepairWhoseReplyIsLostBeforeAnotherWrite(t *testing.T) {
	for name, c := range map[string]struct {
		applied bool
		written string
		want    error
		epoch   cluster.LeaderEpoch
	}{
		"applied":             {true, "other", nil, 1000},
		"not applied":         {false, "other", nil, 1000},
		"beaten by a rival's": {false, "x", ErrTopicChanged, 0},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryStore(t, func(r *rig) {
				job, w := r.planPackedRepair()
				r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
					if c.applied {
						_, err := commit()
						require.NoError(r, err)
					}
					r.putPacked(c.written, 1)
					return nil, coord.ErrUnknownOutcome
				})
				assert.ErrorIs(r, job.Repair(r.Context(), w), c.want)
				now, err := job.Topics(r.Context(), []string{"x"})
				require.NoError(r, err)
				assert.Equal(r, c.epoch, now[0].Partitions[0].LeaderEpoch)
			})
		})
	}
}

func TestTheControllerKnowsItsPackedWriteAfterAnother(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensureCompact()
		r.putPacked("x", 1)
		var image packed.Image
		_, err := image.Sync(packed.On(r.Context(), r.other))
		require.NoError(r, err)
		var sent []coord.Op
		rewriteState(image.Edit(r.other.Limits(), func(ops []coord.Op) error { sent = ops; return nil }), image.Topic("x"), 0)
		applied := func() bool {
			applied, err := (&fenced{ctx: r.Context(), Session: On(r.other)}).wasApplied(sent)
			require.NoError(r, err)
			return applied
		}
		require.False(r, applied())
		r.write(sent...)
		// Any write to another page replaces these two.
		r.write(coord.Set(packed.Manifest, nil, coord.AnyVersion), coord.Set(packed.Folder+"/table-0", nil, coord.AnyVersion))
		assert.True(r, applied())
	})
}

func rewriteState(w *packed.Writer, t *packed.Topic, id cluster.PartitionID) {
	p, _ := t.Partition(id)
	write := meta.StateWrite{Topic: &meta.TopicRef{Name: t.Name, Revision: t.Revision()}, Partition: id, Over: meta.Present, State: p.PartitionState}
	w.PutStates([]meta.StateWrite{write}, make([]meta.Written, 1))
}

func TestARepairGetsInBetweenABusyControllersWrites(t *testing.T) {
	store := memory.New()
	t.Cleanup(func() { _ = store.Close() })
	session, err := store.Connect(t.Context(), coord.SessionConfig{Timeout: time.Minute})
	require.NoError(t, err)
	r := &rig{T: t, store: store, other: session}
	r.Session = session
	job, w := r.planPackedRepair()
	const partitions = 400_000
	ids := []cluster.BrokerID{1, 2, 3}
	draft, err := packed.NewDraft(packed.Content{
		Attributes: packed.Attributes{Name: "big", ID: cluster.TopicID{9}},
		Partitions: slices.Repeat([]cluster.Partition{{Assignment: cluster.Assignment{Replicas: ids}, PartitionState: cluster.PartitionState{Leader: 1, ISR: ids}}}, partitions),
	})
	require.NoError(t, err)
	r.editPacked(func(_ *packed.Image, w *packed.Writer) { w.Put(draft) })

	// The controller writes several times while the whole image is decoded once, on any machine.
	var image packed.Image
	began := time.Now()
	_, err = image.Sync(packed.On(t.Context(), session))
	require.NoError(t, err)
	pace := time.NewTicker(time.Since(began) / 4)
	defer pace.Stop()
	repaired := make(chan error, 1)
	go func() { repaired <- job.Repair(t.Context(), w) }()
	for {
		select {
		case err := <-repaired:
			require.NoError(t, err)
			return
		case <-pace.C:
			_, err = image.Sync(packed.On(t.Context(), session))
			require.NoError(t, err)
			rewriteState(image.Edit(session.Limits(), func(ops []coord.Op) error {
				_, err := session.Commit(t.Context(), ops...)
				return err
			}), image.Topic("big"), partitions/2)
		}
	}
}

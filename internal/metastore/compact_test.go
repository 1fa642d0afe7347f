package metastore

import (
	"crypto/rand"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
)

func (r *rig) ensureCompact() {
	_, err := r.meta().EnsureLayout(r.Context(), rand.Reader, cluster.LayoutCompact)
	require.NoError(r, err)
}

// editPacked writes as a controller would, on the session that is never interfered with.
func (r *rig) editPacked(change func(*packed.Image, *packed.Writer)) {
	var image packed.Image
	_, err := image.Sync(packed.On(r.Context(), r.other))
	require.NoError(r, err)
	w := image.Edit(r.other.Limits(), func(ops []coord.Op) error {
		r.write(ops...)
		return nil
	})
	change(&image, w)
	require.NoError(r, w.Close())
}

// putPacked stores a topic whose one partition is assigned to broker 1, and has the given ISR.
func (r *rig) putPacked(name string, isr ...cluster.BrokerID) {
	draft, err := packed.NewDraft(packed.Content{
		Attributes: packed.Attributes{Name: name, ID: cluster.TopicID{name[0]}},
		Partitions: []cluster.Partition{{
			Assignment: cluster.Assignment{Replicas: []cluster.BrokerID{1}}, PartitionState: cluster.PartitionState{Leader: 1, ISR: isr},
		}},
	})
	require.NoError(r, err)
	r.editPacked(func(_ *packed.Image, w *packed.Writer) { w.Put(draft) })
}

func TestOnlyAVerifiedReadReleasesAReplica(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensureCompact()
		r.putPacked("left", 1)
		earlier := map[string]string{}
		for _, name := range r.list(packed.Folder) {
			earlier[packed.Folder+"/"+name] = r.data(packed.Folder + "/" + name)
		}
		r.putPacked("staying", 1, 2)
		asked := []cluster.TopicPartition{{Topic: "left"}, {Topic: "staying"}, {Topic: "staying", Partition: 1}, {Topic: "absent"}}
		want := []ReplicaRecord{
			{TopicID: cluster.TopicID{'l'}, Unassigned: true, Released: true},
			{TopicID: cluster.TopicID{'s'}, Unassigned: true},
			{TopicID: cluster.TopicID{'s'}},
			{TopicGone: true},
		}
		read := func() []ReplicaRecord {
			records, err := r.meta().ReplicaRecords(r.Context(), 2, asked)
			require.NoError(r, err)
			return records
		}
		require.Equal(r, want, read())

		for path, old := range earlier {
			healthy := []byte(r.data(path))
			for _, spoil := range []coord.Op{coord.Set(path, []byte(old), coord.AnyVersion), coord.Set(path, healthy[1:], coord.AnyVersion), coord.Delete(path, coord.AnyVersion)} {
				r.write(spoil)
				if records := read(); path != packed.Folder+"/page-0" {
					assert.Equal(r, want, records, "%v", spoil)
				} else {
					for _, record := range records[:3] {
						assert.ErrorContains(r, record.Damage, path)
						assert.Equal(r, ReplicaRecord{Damage: record.Damage}, record)
					}
					assert.True(r, records[3].TopicGone)
				}
			}
			r.write(coord.Create(path, healthy))
		}

		require.NoError(r, r.other.DeleteTree(r.Context(), "/regent"))
		_, err := r.meta().ReplicaRecords(r.Context(), 2, asked)
		assert.ErrorAs(r, err, new(*packed.Unusable))
	})
}

func TestSettingsAreNotStoredForAPackedTopicThatGoesMeanwhile(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensureCompact()
		r.putPacked("t", 1)
		r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
			r.editPacked(func(image *packed.Image, w *packed.Writer) { w.Remove(image.Topic("t")) })
			return commit()
		})
		change := cluster.SettingsChange{Entity: settingsEntity("t"), Edits: []cluster.Edit{{Key: "a", Value: "1"}}}
		results := r.meta().ChangeSettings(r.Context(), &cluster.AlterSettingsRequest{Changes: []cluster.SettingsChange{change}}, nil)
		assert.ErrorIs(r, results[0], cluster.ErrUnknownTopicOrPartition)
		assert.Empty(r, r.list(topicSettingsFolder))
	})
}

func TestOfTwoFirstNodesWithDifferentLayoutsOneIsRefused(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
			_, err := On(r.other).Ensure(r.Context(), rand.Reader)
			require.NoError(r, err)
			return commit()
		})
		_, err := r.meta().EnsureLayout(r.Context(), rand.Reader, cluster.LayoutCompact)
		assert.ErrorContains(r, err, `the cluster has the layout "kafka"`)
		assert.False(r, slices.Contains(r.list("/regent"), "packed"))
		assert.JSONEq(r, `{"version":1}`, r.data(layout.Format))
	})
}

package metastore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/xslices"
)

func settingsRequest(edit cluster.Edit, entities ...cluster.Entity) *cluster.AlterSettingsRequest {
	return &cluster.AlterSettingsRequest{Changes: xslices.Map(entities, func(e cluster.Entity) cluster.SettingsChange {
		return cluster.SettingsChange{Entity: e, Edits: []cluster.Edit{edit}}
	})}
}

func (r *rig) change(e cluster.Entity, edit cluster.Edit) error {
	return r.meta().ChangeSettings(r.Context(), settingsRequest(edit, e), nil)[0]
}

func (r *rig) requireSettings(e cluster.Entity, want cluster.Settings, notices int) {
	r.Helper()
	got, err := r.meta().Settings(r.Context(), e)
	require.NoError(r, err)
	require.Equal(r, []EntitySettings{{Entity: e, Settings: want}}, got)
	require.Len(r, r.list(layout.ConfigChanges), notices)
}

var (
	topicT = cluster.Entity{Type: cluster.TopicEntity, Name: "t"}
	userCN = cluster.Entity{Type: cluster.UserEntity, Name: "CN=a/b 😀"}
)

func set(key, value string) cluster.Edit { return cluster.Edit{Key: key, Value: value} }

func TestChangeSettingsWritesAndAnnouncesTogether(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		require.ErrorIs(r, r.change(topicT, set("a", "1")), cluster.ErrUnknownTopicOrPartition)
		r.write(coord.Create(layout.TopicPath("t"), nil))
		r.beforeNextCommit(coord.Delete(layout.TopicPath("t"), 0))
		require.ErrorIs(r, r.change(topicT, set("a", "1")), cluster.ErrUnknownTopicOrPartition)

		r.write(coord.Create(layout.TopicPath("t"), nil))
		req := settingsRequest(set("a", "1"), topicT)
		refuse := func(cluster.Entity, cluster.Settings) error { return errors.New("no") }
		require.ErrorIs(r, r.meta().ChangeSettings(r.Context(), req, refuse)[0], cluster.ErrInvalidSettings)
		req.ValidateOnly = true
		require.NoError(r, r.meta().ChangeSettings(r.Context(), req, nil)[0])
		require.ErrorIs(r, r.change(topicT, set(cluster.SettingMinISR, "0")), cluster.ErrInvalidSettings)
		r.requireSettings(topicT, cluster.Settings{}, 0)

		r.beforeNextCommit(coord.Create(layout.SettingsPath(topicT), []byte(`{"config":{"b":"2"},"owner":"x"}`)))
		require.NoError(r, r.change(topicT, set("a", "1")))
		require.Equal(r, `{"version":1,"config":{"a":"1","b":"2"},"owner":"x"}`, r.data(layout.SettingsPath(topicT)))
		notices := r.list(layout.ConfigChanges)
		require.Len(r, notices, 1)
		require.Regexp(r, `^config_change_\d{10}$`, notices[0])
		require.Equal(r, `{"version":2,"entity_path":"topics/t"}`, r.data(layout.ConfigChanges+"/"+notices[0]))

		r.write(coord.Set(layout.SettingsPath(topicT), []byte("junk"), coord.AnyVersion))
		require.ErrorContains(r, r.change(topicT, set("a", "1")), "/config/topics/t cannot be read")
		require.Equal(r, "junk", r.data(layout.SettingsPath(topicT)))
	})
}

func TestChangeSettingsAppliesOnceThoughRepliesAreLost(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		for i, applied := range []bool{true, false, true} {
			r.loseNextReply(applied)
			require.NoError(r, r.change(userCN, set("a", strconv.Itoa(i))))
			r.requireSettings(userCN, cluster.Settings{"a": strconv.Itoa(i)}, i+1)
		}
	})
}

func TestConcurrentChangesOfSettingsAllCount(t *testing.T) {
	onEveryStore(t, func(r *rig) { // without Ensure, as if the folders had been removed by hand
		var group errgroup.Group
		want := cluster.Settings{}
		for _, key := range []string{"a", "b", "c", "d", "e", "f"} {
			want[key] = "1"
			group.Go(func() error { return r.change(userCN, set(key, "1")) })
		}
		require.NoError(r, group.Wait())
		r.requireSettings(userCN, want, len(want))
	})
}

func TestAUserWithoutSettingsKeepsNoNode(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		parent := cluster.Entity{Type: cluster.UserEntity, Name: cluster.DefaultEntity}
		requireUsers := func(want ...cluster.Entity) {
			users, err := r.meta().Entities(r.Context(), cluster.UserEntity)
			require.NoError(r, err)
			require.True(r, slices.Equal(want, users), "%v", users)
		}
		require.NoError(r, errors.Join(r.change(userCN, set("a", "1")), r.change(parent, set("a", "1"))))
		r.write(coord.Create("/config/users/100%", nil))
		requireUsers(parent, userCN)

		unset := cluster.Edit{Op: cluster.EditUnset, Key: "a"}
		require.NoError(r, r.change(userCN, unset))
		r.beforeNextCommit(coord.Create(layout.SettingsPath(parent)+"/clients", nil))
		require.NoError(r, r.change(parent, unset))
		requireUsers(parent)
		r.requireSettings(parent, cluster.Settings{}, 4)

		_, err := r.meta().Entities(r.Context(), "changes")
		require.ErrorIs(r, err, cluster.ErrInvalidRequest)
	})
}

// manySettings makes n topics, and returns them with as many users.
func (r *rig) manySettings(n int) (entities []cluster.Entity) {
	var ops []coord.Op
	for i := range n {
		name := fmt.Sprintf("t%04d", i)
		ops = append(ops, coord.Create(layout.TopicPath(name), nil))
		entities = append(entities, cluster.Entity{Type: cluster.TopicEntity, Name: name}, cluster.Entity{Type: cluster.UserEntity, Name: name})
	}
	for batch := range slices.Chunk(ops, r.Limits().MaxOps) {
		r.write(batch...)
	}
	return entities
}

func (r *rig) registerWith(id cluster.BrokerID, features ...cluster.Feature) {
	self := cluster.Broker{ID: id, Endpoints: []cluster.Endpoint{{Host: "node", Port: int32(id)}}, ControllerOnly: id%2 == 0, Features: features}
	_, rival, err := On(r.other).Register(r.Context(), self)
	require.NoError(r, err)
	require.Nil(r, rival)
}

// announced returns the entities of each notice.
func (r *rig) announced() (notices [][]cluster.Entity) {
	nodes, err := r.GetMany(r.Context(), xslices.Map(r.list(layout.ConfigChanges), func(name string) string { return layout.ConfigChanges + "/" + name }))
	require.NoError(r, err)
	return xslices.Map(nodes, func(node coord.Node) []cluster.Entity {
		entities, err := layout.DecodeSettingsNotice(node.Data)
		require.NoError(r, err)
		return entities
	})
}

func TestManyChangesShareANoticeOnlyWhileEveryNodeCanReadIt(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		entities := r.manySettings(300)
		r.registerWith(1, cluster.FeatureBulkNotices)
		r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
			r.registerWith(2)
			return commit()
		})
		require.NoError(r, errors.Join(r.meta().ChangeSettings(r.Context(), settingsRequest(set("a", "1"), entities...), nil)...))

		notices := r.announced()
		require.Equal(r, entities, slices.Concat(notices...))
		require.Greater(r, len(notices[0]), r.Limits().MaxOps/2)
		require.Len(r, notices, 1+len(entities)-len(notices[0]), "each change after the first transaction has a notice of its own")
		stored, err := r.meta().Settings(r.Context(), entities...)
		require.NoError(r, err)
		for _, s := range stored {
			require.Equal(r, cluster.Settings{"a": "1"}, s.Settings)
		}
	})
}

func TestOneEntitysTroubleFailsNoOtherOfItsRequest(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		r.registerWith(1, cluster.FeatureBulkNotices)
		entities := r.manySettings(3)
		r.write(coord.Create(layout.SettingsPath(entities[1]), []byte("junk")))
		r.beforeNextCommit(coord.Delete(layout.TopicPath(entities[2].Name), 0), coord.Create(layout.SettingsPath(entities[3]), []byte(`{"config":{"a":"0"}}`)))
		req := settingsRequest(cluster.Edit{Op: cluster.EditAppend, Key: "a", Value: "1"}, append(entities, cluster.Entity{Type: "disks"}, entities[0])...)
		req.Changes[7].Edits[0].Value = "2"
		refuse := func(e cluster.Entity, _ cluster.Settings) error {
			if e == entities[4] {
				return errors.New("no")
			}
			return nil
		}
		require.Equal(r,
			[]cluster.Code{0, cluster.ErrInvalidSettings, cluster.ErrUnknownTopicOrPartition, 0, cluster.ErrInvalidSettings, 0, cluster.ErrInvalidRequest, 0},
			xslices.Map(r.meta().ChangeSettings(r.Context(), req, refuse), cluster.CodeOf))
		require.Equal(r, [][]cluster.Entity{{entities[0], entities[3], entities[5]}, {entities[0]}}, r.announced())
		r.requireSettings(entities[0], cluster.Settings{"a": "1,2"}, 2)
		r.requireSettings(entities[3], cluster.Settings{"a": "0,1"}, 2)
	})
}

func TestLargeSettingsAreSpreadOverTransactions(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		r.registerWith(1, cluster.FeatureBulkNotices)
		entities := r.manySettings(10)
		req := settingsRequest(set("a", strings.Repeat("x", cluster.MaxSettingsBytes-1)), entities...)
		// JSON takes six bytes for each of these, which leaves room for little else.
		req.Changes[5].Edits = []cluster.Edit{set("a", strings.Repeat("\x01", cluster.MaxSettingsBytes-1))}
		require.NoError(r, errors.Join(r.meta().ChangeSettings(r.Context(), req, nil)...))
		require.Equal(r, entities, slices.Concat(r.announced()...))
	})
}

func TestManyChangesApplyOnceThoughAReplyIsLost(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		r.registerWith(1, cluster.FeatureBulkNotices)
		entities := r.manySettings(5)
		for i, applied := range []bool{true, false} {
			r.loseNextReply(applied)
			require.NoError(r, errors.Join(r.meta().ChangeSettings(r.Context(), settingsRequest(set("a", strconv.Itoa(i)), entities...), nil)...))
			r.requireSettings(entities[9], cluster.Settings{"a": strconv.Itoa(i)}, i+1)
		}
	})
}

func TestAnOutageEndsARequestAndSaysWhatMayHaveApplied(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		entities := r.manySettings(2)
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		r.onNextCommit(func(func() ([]coord.Result, error)) ([]coord.Result, error) {
			cancel()
			return nil, coord.ErrUnknownOutcome
		})
		errs := r.meta().ChangeSettings(ctx, settingsRequest(set("a", "1"), entities[0], entities[1], entities[0], entities[2]), nil)
		require.Equal(r, []cluster.Code{cluster.ErrTimedOut, cluster.ErrTimedOut, cluster.ErrNotAttempted, cluster.ErrNotAttempted}, xslices.Map(errs, cluster.CodeOf))
	})
}

func TestASettingsNodeThatWasMadeAgainIsNotTakenForTheOneThatWasRead(t *testing.T) {
	unset := cluster.Edit{Op: cluster.EditUnset, Key: "a"}
	onEveryStore(t, func(r *rig) {
		r.ensure()
		byOther := func(e cluster.Entity, edit cluster.Edit) {
			require.NoError(r, On(r.other).ChangeSettings(r.Context(), settingsRequest(edit, e), nil)[0])
		}
		byOther(userCN, set("a", "old"))
		r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
			_, err := commit()
			require.NoError(r, err)
			byOther(userCN, set("a", "new"))
			return nil, coord.ErrUnknownOutcome
		})
		require.NoError(r, r.change(userCN, unset))
		r.requireSettings(userCN, cluster.Settings{"a": "new"}, 3)

		r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
			byOther(userCN, unset)
			byOther(userCN, set("b", "2"))
			return commit()
		})
		require.NoError(r, r.change(userCN, set("c", "3")))
		r.requireSettings(userCN, cluster.Settings{"b": "2", "c": "3"}, 6)
	})
}

func TestAChangeNeverReachesALaterTopicOfTheSameName(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		path := layout.SettingsPath(topicT)
		r.write(coord.Create(layout.TopicPath("t"), nil), coord.Create(path, nil))
		for _, loseReply := range []bool{false, true} {
			r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
				if loseReply {
					_, err := commit()
					require.NoError(r, err)
				}
				r.write(coord.Delete(layout.TopicPath("t"), 0), coord.Delete(path, coord.AnyVersion), settingsRemovedOp(cluster.TopicEntity))
				r.write(coord.Create(layout.TopicPath("t"), nil), coord.Create(path, []byte(`{"config":{"b":"2"}}`)))
				if loseReply {
					return nil, coord.ErrUnknownOutcome
				}
				return commit()
			})
			require.ErrorContains(r, r.change(topicT, set("a", "1")), "deleted and made again")
			require.Equal(r, `{"config":{"b":"2"}}`, r.data(path))
		}
	})
}

func TestTopicsAreFoundWithOrWithoutTheirPartitions(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensure()
		r.write(coord.Create(layout.TopicPath("new"), nil), coord.Create(layout.TopicPath("old"), nil), coord.Create(layout.PartitionsPath("old"), nil))
		existing, err := r.meta().ExistingTopics(r.Context(), []string{"new", "none", "old"})
		require.NoError(r, err)
		require.Equal(r, map[string]bool{"new": true, "old": true}, existing)
	})
}

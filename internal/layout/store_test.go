package layout

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/testserver"
)

type commitFunc func(commit func() ([]coord.Result, error)) ([]coord.Result, error)

// rig is a session on an empty root, whose next transaction a test can take over.
type rig struct {
	*testing.T
	*coord.Session
	// other is a session that is never interfered with.
	other *coord.Session
	next  atomic.Pointer[commitFunc]
}

type riggedDriver struct {
	coord.Driver
	rig *rig
}

func (d riggedDriver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return riggedConn{conn, d.rig}, err
}

type riggedConn struct {
	coord.Conn
	rig *rig
}

func (c riggedConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	commit := func() ([]coord.Result, error) { return c.Conn.Commit(ctx, ops) }
	if f := c.rig.next.Swap(nil); f != nil {
		return (*f)(commit)
	}
	return commit()
}

func (r *rig) onNextCommit(f commitFunc) { r.next.Store(&f) }

func (r *rig) beforeNextCommit(ops ...coord.Op) {
	r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
		r.write(ops...)
		return commit()
	})
}

func (r *rig) loseNextReply(applied bool) {
	r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
		if applied {
			_, err := commit()
			require.NoError(r, err)
		}
		return nil, coord.ErrUnknownOutcome
	})
}

func (r *rig) write(ops ...coord.Op) {
	_, err := r.other.Commit(r.Context(), ops...)
	require.NoError(r, err)
}

func (r *rig) list(path string) []string {
	names, err := r.Children(r.Context(), path)
	require.NoError(r, err)
	return names
}

func (r *rig) data(path string) string {
	n, err := r.Get(r.Context(), path)
	require.NoError(r, err)
	return string(n.Data)
}

func (r *rig) ensure() {
	for _, path := range Skeleton() {
		r.write(coord.Create(path, nil))
	}
}

func (r *rig) change(e cluster.Entity, edits ...cluster.Edit) error {
	return ChangeSettings(r.Context(), r.Session, cluster.SettingsChange{Entity: e, Edits: edits}, nil, false)
}

func (r *rig) requireSettings(e cluster.Entity, want cluster.Settings, notices int) {
	r.Helper()
	got, err := ReadSettings(r.Context(), r.Session, e)
	require.NoError(r, err)
	require.Equal(r, want, got)
	require.Len(r, r.list(ConfigChanges), notices)
}

func onEveryStore(t *testing.T, test func(*rig)) {
	run := func(t *testing.T, store *coord.Store) {
		r := &rig{T: t}
		cfg := coord.SessionConfig{Timeout: 20 * time.Second}
		var err error
		r.other, err = store.Connect(t.Context(), cfg)
		require.NoError(t, err)
		r.Session, err = store.Wrap(func(d coord.Driver) coord.Driver { return riggedDriver{d, r} }).Connect(t.Context(), cfg)
		require.NoError(t, err)
		test(r)
		require.Nil(t, r.next.Load(), "the expected transaction never came")
	}
	t.Run("memory", func(t *testing.T) {
		store := memory.New()
		defer func() { require.NoError(t, store.Close()) }()
		run(t, store)
	})
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) { run(t, testserver.Shared(t, kind).Open(t)) })
	}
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
		r.write(coord.Create(TopicPath("t"), nil))
		r.beforeNextCommit(coord.Delete(TopicPath("t"), 0))
		require.ErrorIs(r, r.change(topicT, set("a", "1")), cluster.ErrUnknownTopicOrPartition)

		r.write(coord.Create(TopicPath("t"), nil))
		change := cluster.SettingsChange{Entity: topicT, Edits: []cluster.Edit{set("a", "1")}}
		require.NoError(r, ChangeSettings(r.Context(), r.Session, change, nil, true))
		refuse := func(cluster.Entity, cluster.Settings) error { return errors.New("no") }
		require.ErrorIs(r, ChangeSettings(r.Context(), r.Session, change, refuse, false), cluster.ErrInvalidSettings)
		require.ErrorIs(r, r.change(topicT, set(cluster.SettingMinISR, "0")), cluster.ErrInvalidSettings)
		r.requireSettings(topicT, cluster.Settings{}, 0)

		r.beforeNextCommit(coord.Create(SettingsPath(topicT), []byte(`{"config":{"b":"2"},"owner":"x"}`)))
		require.NoError(r, r.change(topicT, set("a", "1")))
		require.Equal(r, `{"version":1,"config":{"a":"1","b":"2"},"owner":"x"}`, r.data(SettingsPath(topicT)))
		notices := r.list(ConfigChanges)
		require.Len(r, notices, 1)
		require.Regexp(r, `^config_change_\d{10}$`, notices[0])
		require.Equal(r, `{"version":2,"entity_path":"topics/t"}`, r.data(ConfigChanges+"/"+notices[0]))

		r.write(coord.Set(SettingsPath(topicT), []byte("junk"), coord.AnyVersion))
		require.ErrorContains(r, r.change(topicT, set("a", "1")), "/config/topics/t cannot be read")
		require.Equal(r, "junk", r.data(SettingsPath(topicT)))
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
			users, err := ListEntities(r.Context(), r.Session, cluster.UserEntity)
			require.NoError(r, err)
			require.True(r, slices.Equal(want, users), "%v", users)
		}
		require.NoError(r, errors.Join(r.change(userCN, set("a", "1")), r.change(parent, set("a", "1"))))
		r.write(coord.Create("/config/users/100%", nil))
		requireUsers(parent, userCN)

		unset := cluster.Edit{Op: cluster.EditUnset, Key: "a"}
		require.NoError(r, r.change(userCN, unset))
		r.beforeNextCommit(coord.Create(SettingsPath(parent)+"/clients", nil))
		require.NoError(r, r.change(parent, unset))
		requireUsers(parent)
		r.requireSettings(parent, cluster.Settings{}, 4)

		_, err := ListEntities(r.Context(), r.Session, "changes")
		require.ErrorIs(r, err, cluster.ErrInvalidRequest)
	})
}

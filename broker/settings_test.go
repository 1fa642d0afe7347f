package broker_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

var (
	topicT        = cluster.Entity{Type: cluster.TopicEntity, Name: "t"}
	brokerDefault = cluster.Entity{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity}
)

func (w *world) set(e cluster.Entity, key, value string) error {
	change := cluster.SettingsChange{Entity: e, Edits: []cluster.Edit{{Key: key, Value: value}}}
	return w.must(&cluster.AlterSettingsRequest{Changes: []cluster.SettingsChange{change}}).(*cluster.SettingsResponse).Results[0].Err
}

func (w *world) putSettings(e cluster.Entity, s cluster.Settings) {
	w.put(layout.SettingsPath(e), layout.EncodeSettings(s, ""))
}

func TestATopicsSettingsComeBeforeItsFirstRole(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		fallBehind := w.lagging(layout.SettingsPath(topicT))
		w.start()
		w.tell(cluster.Topic{Name: "old", ID: idB, Partitions: []cluster.Partition{part(0, 1, 0, 1)}})
		w.service.told()
		w.service.settings()

		w.putSettings(topicT, cluster.Settings{"k": "v"})
		fallBehind()
		w.server.Stop()
		w.roles(topic(idA, part(0, 1, 0, 1)), cluster.Topic{Name: "old", ID: idB, Partitions: []cluster.Partition{part(0, 2, 1, 2)}})
		assert.Equal(t, []string{"follow old-0/b@1"}, w.service.told(), "only the new topic waits for the store")

		w.server.Start()
		pass(sessionTimeout)
		assert.Equal(t, []broker.EntitySettings{{Entity: topicT, Settings: cluster.Settings{"k": "v"}}}, w.service.settings())
		assert.Equal(t, []string{"lead t-0/a@0"}, w.service.told())
	})
}

func TestChangedSettingsReachTheService(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.storeTopic("t", idA, ids{2})
		w.start(func(c *broker.Config) {
			c.ValidateSettings = func(_ cluster.Entity, s cluster.Settings) error {
				if s["k"] == "bad" {
					return errors.New("k is bad")
				}
				return nil
			}
		})
		for _, e := range []cluster.Entity{topicT, brokerDefault, {Type: cluster.ClientEntity, Name: "a/b"}, {Type: cluster.UserEntity, Name: "CN=x"}} {
			require.NoError(t, w.set(e, "k", "v"))
			assert.ErrorContains(t, w.set(e, "k", "bad"), "k is bad")
			assert.Equal(t, []broker.EntitySettings{{Entity: e, Settings: cluster.Settings{"k": "v"}}}, w.service.settings())
			assert.Equal(t, cluster.Settings{"k": "v"}, w.Settings(e))
		}

		w.put(layout.SettingsPath(topicT), []byte("junk"))
		w.put(layout.ConfigChanges+"/garbled", []byte("junk"))
		synctest.Wait()
		told := w.service.settings()
		require.Len(t, told, 1)
		assert.Error(t, told[0].Err)
		assert.Equal(t, cluster.Settings{"k": "v"}, told[0].Settings)
	})
}

func TestANewSessionReadsAllSettingsAgain(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		user := cluster.Entity{Type: cluster.UserEntity, Name: "u"}
		w.putSettings(user, cluster.Settings{"k": "v"})
		w.start()
		assert.Len(t, w.service.settings(), 1)

		require.NoError(t, w.admin.DeleteTree(w.ctx, layout.SettingsPath(user)))
		w.putSettings(brokerDefault, cluster.Settings{"k": "w"})
		w.server.Expire(w.node(layout.BrokerPath(1)).Owner)
		pass(sessionTimeout)
		told := w.service.settings()
		require.Len(t, told, 2)
		assert.Equal(t, broker.EntitySettings{Entity: brokerDefault, Settings: cluster.Settings{"k": "w"}}, told[0])
		assert.Equal(t, user, told[1].Entity)
		assert.Empty(t, told[1].Settings)
	})
}

func TestSettingsAreDescribedThroughAnOutage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.storeTopic("t", idA, ids{2})
		w.putSettings(topicT, cluster.Settings{"k": "v"})
		w.putSettings(brokerDefault, cluster.Settings{cluster.SettingMinISR: "2", "threads": "4"})
		w.start()
		w.metadata(topic(idA, part(0, 2, 0, 2)))
		check := func() {
			results := w.must(&cluster.DescribeSettingsRequest{Entities: []cluster.Entity{
				topicT, {Type: cluster.TopicEntity, Name: "none"}, {Type: "disks"}, {Type: cluster.BrokerEntity, Name: "1"},
			}}).(*cluster.SettingsResponse).Results
			assert.Len(t, results[0].Declared, 2)
			assert.Equal(t, cluster.SettingsResult{
				Declared: results[0].Declared,
				Entity:   topicT, Own: cluster.Settings{"k": "v"}, Inherited: cluster.Settings{cluster.SettingMinISR: "2"},
				BuiltIn: cluster.Settings{cluster.SettingMinISR: "1", cluster.SettingUncleanElection: "false"},
			}, results[0])
			assert.ErrorIs(t, results[1].Err, cluster.ErrUnknownTopicOrPartition)
			assert.ErrorIs(t, results[2].Err, cluster.ErrInvalidRequest)
			assert.Equal(t, "4", results[3].Inherited["threads"])
		}
		check()
		w.server.Freeze()
		defer w.server.Thaw()
		pass(sessionTimeout)
		check()
		assert.ErrorIs(t, w.set(topicT, "k", "w"), cluster.ErrTimedOut)
	})
}

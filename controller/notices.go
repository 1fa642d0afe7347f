package controller

import (
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

const (
	// A settings notice is purged after noticeLife, or when maxNotices newer ones
	// exist. A broker that misses notices has lost its session, and reads all anew.
	noticeLife = 15 * time.Minute
	maxNotices = 10_000
)

var defaultBroker = cluster.Entity{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity}

func topicSettingsPath(name string) string {
	return layout.SettingsPath(cluster.Entity{Type: cluster.TopicEntity, Name: name})
}

// consumeNotices hands each notice in a folder to read, then calls act, and
// removes the notices. An unreadable one is reported and removed too: it only
// says where to look, and a takeover would drop it unread.
func (r *reign) consumeNotices(folder string, read func(data []byte) error, act func() error) error {
	paths, err := r.childPaths(folder)
	if err != nil {
		return err
	}
	nodes, err := r.read(paths...)
	if err != nil {
		return err
	}
	for i, node := range nodes {
		if !node.Exists {
			continue
		}
		if cause := read(node.Data); cause != nil {
			r.noteDropped("", paths[i], "unreadable notice: "+cause.Error())
		}
	}
	if err := act(); err != nil {
		return err
	}
	return r.remove(paths...)
}

// readISRNotices takes in the ISRs that older Kafka brokers write themselves.
func (r *reign) readISRNotices() error {
	named := map[cluster.TopicPartition]bool{}
	return r.consumeNotices(layout.ISRChanges, func(data []byte) error {
		names, err := layout.DecodePartitionList(data)
		for _, name := range names {
			named[name] = true
		}
		return err
	}, func() error {
		var parts []*partition
		for _, name := range slices.SortedFunc(maps.Keys(named), cluster.TopicPartition.Compare) {
			if p := r.lookup(name); p != nil && p.topic.inPlay() {
				parts = append(parts, p)
			}
		}
		return r.readStates(parts)
	})
}

// readLogDirNotices sends a broker that reports trouble all its roles again:
// the answer says which replicas have failed, or recovered.
func (r *reign) readLogDirNotices() error {
	brokers := map[cluster.BrokerID]bool{}
	return r.consumeNotices(layout.LogDirEvents, func(data []byte) error {
		id, err := layout.DecodeLogDirEvent(data)
		if err == nil {
			brokers[id] = true
		}
		return err
	}, func() error {
		for id := range brokers {
			if ch, roles := r.channels[id], r.allRoles(id); ch != nil && roles != nil {
				news := newBacklog()
				news.roles = roles
				ch.offer(news)
			}
		}
		return nil
	})
}

// readSettingsNotices reads the settings that new notices name, and purges the
// old notices.
func (r *reign) readSettingsNotices() error {
	paths, err := r.childPaths(layout.ConfigChanges)
	if err != nil {
		return err
	}
	now := time.Now()
	seen := make(map[string]time.Time, len(paths))
	var unread, old []string
	for i, path := range paths {
		since, ok := r.notices[path]
		if !ok {
			since, unread = now, append(unread, path)
		}
		if left := noticeLife - now.Sub(since); left <= 0 || len(paths)-i > maxNotices {
			old = append(old, path)
		} else {
			seen[path] = since
			r.events.postAfter(evSettings, left)
		}
	}
	r.notices = seen
	if !r.inOffice.Load() {
		unread = nil // the takeover reads all settings after this
	}
	if err := r.rereadSettings(unread); err != nil {
		return err
	}
	return r.remove(old...)
}

func (r *reign) rereadSettings(notices []string) error {
	nodes, err := r.read(notices...)
	if err != nil {
		return err
	}
	named := map[string]*topic{}
	for _, node := range nodes {
		entities, _ := layout.DecodeSettingsNotice(node.Data)
		for _, e := range entities {
			if e.Type == cluster.TopicEntity && r.topics[e.Name] != nil {
				named[e.Name] = r.topics[e.Name]
			}
		}
	}
	for path, note := range r.journal.unreadable {
		if t := r.topics[note.Topic]; t != nil && path == topicSettingsPath(t.name) {
			named[t.name] = t // whoever mends a node by hand leaves no notice
		}
	}
	if err := r.readTopicSettings(sorted(named)); err != nil {
		return err
	}
	node, err := r.readOne(layout.SettingsPath(defaultBroker))
	if err != nil {
		return err
	}
	if r.defaults, err = r.decodeSettings(layout.SettingsPath(defaultBroker), "", node.Data); err != nil {
		return err
	}
	if r.census.Offline > 0 {
		for _, p := range r.counted(r.topics, offline) {
			r.unsettle(p) // an unclean election may be allowed now
		}
	}
	return nil
}

func (r *reign) readTopicSettings(topics []*topic) error {
	paths := mapSlice(topics, func(t *topic) string { return topicSettingsPath(t.name) })
	nodes, err := r.read(paths...)
	for i, node := range nodes {
		t := topics[i]
		settings, err := r.decodeSettings(paths[i], t.name, node.Data)
		if err != nil {
			return err
		}
		t.unclean = nil
		if value, ok := settings.Bool(cluster.SettingUncleanElection); ok {
			t.unclean = &value
		}
	}
	return err
}

// decodeSettings reads unreadable settings as the safe ones, and watches for
// their repair.
func (r *reign) decodeSettings(path, topic string, data []byte) (cluster.Settings, error) {
	settings, _, cause := layout.DecodeSettings(data)
	if r.noteUnreadable(path, topic, cause); cause == nil {
		if r.watches[path] == nil {
			return settings, nil
		}
		r.unwatch(path)
		mended := defaultBroker
		if topic != "" {
			mended = cluster.Entity{Type: cluster.TopicEntity, Name: topic}
		}
		_, err := r.commit(layout.SettingsNoticeOp(mended)) // brokers read again only on a notice
		return settings, err
	}
	if r.watches[path] == nil {
		r.events.post(evSettings) // it may be mended before the watch is armed
	}
	err := r.watch([]string{path}, coord.WatchNode, func(int) { r.events.post(evSettings) })
	return cluster.Settings{cluster.SettingUncleanElection: "false"}, err
}

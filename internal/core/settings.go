package core

import (
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/meta"
)

// Every node lists all notices of changed settings at each change, so they must not pile
// up. But Kafka's brokers, and Regent's without [cluster.FeatureBulkNotices], cannot tell
// that they have missed one. Beside those, a notice is kept for noticeLife, or until
// maxNotices newer ones exist: a node that lags that far has lost its session, and reads
// all settings anew. Otherwise only fewNotices are kept for longer than shortNoticeLife.
const (
	noticeLife      = 15 * time.Minute
	maxNotices      = 10_000
	shortNoticeLife = time.Second
	fewNotices      = 16
)

// settings follows the settings that the controller acts on or counts by, and removes old notices
// of changed settings.
type settings struct {
	c *Controller
	// unclean and minISR are the defaults for topics, if they are stored.
	unclean *bool
	minISR  int
	list    listing
	// seen has when each notice was first listed.
	seen map[string]time.Time
}

func newSettings(c *Controller) settings { return settings{c: c, list: listing{due: c.newAlarm()}} }

// allowUnclean reports whether a topic may have a leader from outside the ISR.
func (s *settings) allowUnclean(t *topic) bool {
	switch {
	case t.unclean != nil:
		return *t.unclean
	case s.unclean != nil:
		return *s.unclean
	}
	return s.c.cfg.UncleanElection
}

// load lists the notices without reading them, since the takeover then reads all settings.
func (s *settings) load() {
	list := &meta.List{Kind: meta.SettingsNotices}
	s.c.do(list, func() {
		s.noteListed(list.Result)
		s.purge(list.Result)
	})
	s.read(nil, nil)
}

// read reads the settings of the given topics, and the defaults. then may be nil.
func (s *settings) read(topics []string, then func()) {
	if !slices.Contains(topics, "") {
		topics = append(topics, "")
	}
	read := &meta.ReadSettings{Topics: topics}
	s.c.do(read, func() {
		var repaired []string
		for i, name := range topics {
			if s.take(name, read.Result[i]) {
				repaired = append(repaired, name)
			}
		}
		if s.announceRepaired(repaired); then != nil {
			then()
		}
	})
}

// take takes in a topic's settings, or with no name the defaults, and reports whether
// they were unreadable until now. Unreadable settings count as the safe ones.
func (s *settings) take(name string, stored meta.StoredSettings) (repaired bool) {
	c := s.c
	t, setting, minISR, offlineOnes := c.topics.byName[name], &s.unclean, &s.minISR, c.topics.counted(offline)
	if t != nil {
		setting, minISR, offlineOnes = &t.unclean, &t.minISR, t.counted(offline)
	} else if name != "" {
		return false
	}
	if now := health.MinISR(stored.Values); now != *minISR {
		if *minISR = now; t == nil || t.counts[existing] > 0 {
			c.topics.recountLater(t)
		}
	}
	was := *setting
	*setting = nil
	if value, ok := stored.Values.Bool(cluster.SettingUncleanElection); ok || stored.Damage != nil {
		*setting = &value
	}
	if now := *setting; (was == nil) != (now == nil) || was != nil && *was != *now {
		for p := range offlineOnes {
			c.leaders.markDirty(p) // An unclean election may be allowed now.
		}
	}
	return c.quarantine.note(meta.Key{Kind: meta.Settings, Topic: name}, stored.Damage)
}

// announceRepaired leaves the notice that whoever repairs settings by hand does not.
func (s *settings) announceRepaired(topics []string) {
	if len(topics) > 0 {
		s.c.do(&meta.AnnounceSettings{Topics: topics}, nil)
	}
}

// readNotices reads the settings that new notices name.
func (s *settings) readNotices() bool {
	c := s.c
	if !s.list.due.take() {
		return false
	}
	list := &meta.List{Kind: meta.SettingsNotices}
	c.do(list, func() {
		read := &meta.ReadNotices{Kind: meta.SettingsNotices, Names: s.noteListed(list.Result)}
		if len(read.Names) == 0 {
			s.purge(list.Result)
			return
		}
		c.do(read, func() {
			var named set[string]
			for _, e := range read.Result.Entities {
				if e.Type == cluster.TopicEntity && c.topics.byName[e.Name] != nil {
					named.add(e.Name)
				}
			}
			s.read(named.take(c.stepSize(longStep)), nil)
			for named.len() > 0 {
				c.loader.stale.add(named.pop()) // Reading a topic reads its settings too.
			}
			s.purge(list.Result)
		})
	})
	return true
}

// noteListed returns the notices that are new.
func (s *settings) noteListed(names []string) (fresh []string) {
	seen := make(map[string]time.Time, len(names))
	for _, name := range names {
		since, known := s.seen[name]
		if !known {
			since, fresh = s.c.now, append(fresh, name)
		}
		seen[name] = since
	}
	s.seen = seen
	s.list.listed(len(names))
	return fresh
}

// purge removes the oldest of the listed notices, and sets the alarm for the next.
func (s *settings) purge(names []string) {
	c := s.c
	life, early := noticeLife, len(names) > fewNotices && c.takeover.loaded && c.announcer.allHave(cluster.FeatureBulkNotices)
	if early {
		life = shortNoticeLife
	}
	old := max(0, len(names)-maxNotices)
	for old < len(names) && !c.now.Before(s.seen[names[old]].Add(life)) {
		old++
	}
	if old = min(old, c.stepSize(shortStep)); old > 0 {
		c.do(&meta.RemoveNotices{Kind: meta.SettingsNotices, Names: names[:old], Early: early}, nil)
	}
	if !c.takeover.loaded && len(names) > fewNotices {
		life = shortNoticeLife // By then it is known which features the nodes have.
	}
	if old < len(names) {
		s.list.due.set(s.seen[names[old]].Add(life))
	}
}

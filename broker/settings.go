package broker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

// settingsStage says how far a held topic's first settings have come.
type settingsStage uint8

const (
	settingsUnwanted settingsStage = iota
	settingsWanted
	settingsReading
	settingsRead
)

type settingsCache struct {
	stored map[cluster.Entity]cluster.Settings // without the empty ones
	wanted map[cluster.Entity]bool
	reload bool
	// notices holds those that have been acted on. Only readSettings uses it.
	notices map[string]bool
}

func newSettingsCache() settingsCache {
	return settingsCache{stored: map[cluster.Entity]cluster.Settings{}, wanted: map[cluster.Entity]bool{}, reload: true}
}

func topicEntity(name string) cluster.Entity {
	return cluster.Entity{Type: cluster.TopicEntity, Name: name}
}

func defaultEntity(t cluster.EntityType) cluster.Entity {
	return cluster.Entity{Type: t, Name: cluster.DefaultEntity}
}

// wantSettings needs m.mu held.
func (m *Member) wantSettings(e cluster.Entity) {
	m.settings.wanted[e] = true
	m.wake.settings.ring()
}

// forgetSettings drops those of a topic that is gone. It needs m.mu held.
func (m *Member) forgetSettings(topic string) {
	if m.view.topics[topic] == nil && m.held[topic] == nil {
		delete(m.settings.stored, topicEntity(topic))
	}
}

// readSettings reads, in one batch, all that is wanted or has been announced.
func (m *Member) readSettings(ctx context.Context, s *coord.Session) error {
	m.mu.Lock()
	c := &m.settings
	wanted, reload := c.wanted, c.reload
	c.wanted, c.reload = map[cluster.Entity]bool{}, false
	for e := range wanted {
		if t := m.heldTopicOf(e); t != nil && t.settings == settingsWanted {
			t.settings = settingsReading
		}
	}
	m.mu.Unlock()

	results, err := m.fetchChanged(ctx, s, wanted, reload)

	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		maps.Copy(c.wanted, wanted)
		c.reload = c.reload || reload
		return err
	}
	for _, result := range results {
		m.takeSettings(result)
	}
	return nil
}

func (m *Member) heldTopicOf(e cluster.Entity) *heldTopic {
	if e.Type != cluster.TopicEntity {
		return nil
	}
	return m.held[e.Name]
}

// fetchChanged adds to wanted what the notices name, and reads it all.
func (m *Member) fetchChanged(ctx context.Context, s *coord.Session, wanted map[cluster.Entity]bool, reload bool) ([]EntitySettings, error) {
	// The controller may know of a topic that this session's server does not yet.
	if len(wanted) > 0 {
		if err := refresh(ctx, s); err != nil {
			return nil, err
		}
	}
	names, err := children(ctx, s, layout.ConfigChanges)
	if err != nil {
		return nil, err
	}
	if !reload {
		if reload, err = m.readNotices(ctx, s, names, wanted); err != nil {
			return nil, err
		}
	}
	if reload {
		if err := m.listEntities(ctx, s, wanted); err != nil {
			return nil, err
		}
	}
	results, err := fetchSettings(ctx, s, slices.SortedFunc(maps.Keys(wanted), compareEntities))
	if err != nil {
		return nil, err
	}
	m.settings.notices = make(map[string]bool, len(names))
	for _, name := range names {
		m.settings.notices[name] = true
	}
	return results, nil
}

func compareEntities(a, b cluster.Entity) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
}

// readNotices reports whether a new notice does not say what has changed.
func (m *Member) readNotices(ctx context.Context, s *coord.Session, names []string, wanted map[cluster.Entity]bool) (unclear bool, err error) {
	var paths []string
	for _, name := range names {
		if !m.settings.notices[name] {
			paths = append(paths, layout.ConfigChanges+"/"+name)
		}
	}
	nodes, err := s.GetMany(ctx, paths)
	for i, node := range nodes {
		if entities, err := layout.DecodeSettingsNotice(node.Data); err == nil {
			for _, e := range entities {
				wanted[e] = true
			}
		} else {
			m.log.Warn("cannot read a notice of changed settings; reading all settings", "path", paths[i], "error", err)
			unclear = true
		}
	}
	return unclear, err
}

// listEntities adds every entity that has settings, or had.
func (m *Member) listEntities(ctx context.Context, s *coord.Session, wanted map[cluster.Entity]bool) error {
	for _, t := range []cluster.EntityType{cluster.TopicEntity, cluster.BrokerEntity, cluster.ClientEntity, cluster.UserEntity} {
		entities, err := metastore.On(s).Entities(ctx, t)
		if err != nil {
			return err
		}
		for _, e := range entities {
			wanted[e] = true
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for e := range m.settings.stored {
		wanted[e] = true
	}
	return nil
}

func fetchSettings(ctx context.Context, s *coord.Session, entities []cluster.Entity) ([]EntitySettings, error) {
	paths := make([]string, len(entities))
	for i, e := range entities {
		paths[i] = layout.SettingsPath(e)
	}
	nodes, err := s.GetMany(ctx, paths)
	if err != nil {
		return nil, err
	}
	results := make([]EntitySettings, len(entities))
	for i, node := range nodes {
		results[i].Entity = entities[i]
		if results[i].Settings, _, err = layout.DecodeSettings(node.Data); err != nil {
			results[i].Err = fmt.Errorf("%s: %w", paths[i], err)
		}
	}
	return results, nil
}

// takeSettings needs m.mu held.
func (m *Member) takeSettings(read EntitySettings) {
	e, stored := read.Entity, m.settings.stored
	if read.Err != nil {
		m.log.Warn("cannot read settings; keeping the last that could be read", "entity", e, "error", read.Err)
		read.Settings = stored[e]
	}
	t := m.heldTopicOf(e)
	first := t != nil && t.settings == settingsReading
	if !first && read.Err == nil && maps.Equal(read.Settings, stored[e]) {
		return
	}
	if stored[e] = read.Settings; len(read.Settings) == 0 {
		delete(stored, e)
	}
	if m.outbox.settings == nil {
		m.outbox.settings = map[cluster.Entity]EntitySettings{}
	}
	read.Settings = maps.Clone(read.Settings)
	m.outbox.settings[e] = read
	m.wake.handler.ring()
	if first {
		t.settings = settingsRead
		for _, id := range slices.Sorted(maps.Keys(t.replicas)) {
			m.offer(t.replicas[id])
		}
	}
}

// minISR needs m.mu held.
func (m *Member) minISR(topic string, builtIn int) int {
	for _, e := range []cluster.Entity{topicEntity(topic), defaultEntity(cluster.BrokerEntity)} {
		if stored := m.settings.stored[e]; stored[cluster.SettingMinISR] != "" {
			if n, ok := stored.Int(cluster.SettingMinISR); ok {
				return n
			}
		}
	}
	return builtIn
}

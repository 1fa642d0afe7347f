package broker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/metastore"
)

func topicEntity(name string) cluster.Entity {
	return cluster.Entity{Type: cluster.TopicEntity, Name: name}
}

func defaultEntity(t cluster.EntityType) cluster.Entity {
	return cluster.Entity{Type: t, Name: cluster.DefaultEntity}
}

func compareEntities(a, b cluster.Entity) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
}

// readNumber counts the broker's reads of settings, from 1.
type readNumber uint64

// settingsCache holds the settings as they were last read, and the topics whose
// settings are to be read. Looking settings up takes no lock.
type settingsCache struct {
	// values maps each entity that has any to its settings, which are never changed.
	values sync.Map
	// version rises after each change of values.
	version atomic.Uint64
	wake    signal

	mu     sync.Mutex
	wanted map[cluster.Entity]bool
	begun  readNumber // the latest read that has begun
}

func newSettingsCache() *settingsCache {
	return &settingsCache{wake: newSignal(), wanted: map[cluster.Entity]bool{}}
}

// get returns settings that must not be changed.
func (c *settingsCache) get(e cluster.Entity) cluster.Settings {
	value, _ := c.values.Load(e)
	settings, _ := value.(cluster.Settings)
	return settings
}

func (c *settingsCache) set(e cluster.Entity, settings cluster.Settings) {
	if len(settings) == 0 {
		c.values.Delete(e)
	} else {
		c.values.Store(e, settings)
	}
	c.version.Add(1)
}

// minISR returns the least ISR size at which a topic takes writes.
func (c *settingsCache) minISR(topic string, builtIn int) int {
	return cmp.Or(health.MinISR(c.get(topicEntity(topic)), c.get(defaultEntity(cluster.BrokerEntity))), builtIn)
}

// want has a topic's settings read, and returns the number of the first read that can do so.
func (c *settingsCache) want(topic string) readNumber {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted[topicEntity(topic)] = true
	c.wake.send()
	return c.begun + 1
}

// beginRead takes what has been wanted since the last read began.
func (c *settingsCache) beginRead() (wanted map[cluster.Entity]bool, number readNumber) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.begun++
	wanted, c.wanted = c.wanted, map[cluster.Entity]bool{}
	return wanted, c.begun
}

// settingsReader keeps the cache up to date, and passes changes on to the handler.
// One goroutine runs it.
type settingsReader struct {
	replicas *replicaSet
	// announced is set when the store may hold notices that have not been read.
	announced atomic.Bool
	cursor    metastore.SettingsCursor
	// pausedUntil is when the notices may be listed again. New topics do not wait for that.
	pausedUntil time.Time
	// unread holds what was wanted and has not been read yet, as after a failed read.
	unread map[cluster.Entity]bool
}

func newSettingsReader(replicas *replicaSet) *settingsReader {
	r := &settingsReader{replicas: replicas, unread: map[cluster.Entity]bool{}}
	r.announced.Store(true) // so that no role is handed over before all settings have been read once
	return r
}

// noticed is called when the store has new notices. It does not block.
func (r *settingsReader) noticed() {
	r.announced.Store(true)
	r.replicas.settings.wake.send()
}

// read reads, in one batch, all that is wanted or has been announced.
func (r *settingsReader) read(ctx context.Context, session *metastore.Session) error {
	s := r.replicas
	wanted, number := s.settings.beginRead()
	maps.Copy(wanted, r.unread) // Seldom is anything left unread, and much may be wanted.
	if r.unread = wanted; len(r.unread) > 0 {
		// The controller may know of a topic that this session's server does not yet.
		if err := session.Refresh(ctx); err != nil {
			return err
		}
	}
	if !time.Now().Before(r.pausedUntil) && r.announced.Swap(false) {
		if err := r.readNotices(ctx, session); err != nil {
			r.announced.Store(true)
			return err
		}
	}
	if len(r.unread) == 0 {
		return nil
	}
	// The defaults come along, so that a new topic's first role never precedes their notice.
	entities, defaults := slices.SortedFunc(maps.Keys(r.unread), compareEntities), defaultEntity(cluster.BrokerEntity)
	if !r.unread[defaults] {
		entities = slices.Insert(entities, 0, defaults)
	}
	results, err := session.Settings(ctx, entities...)
	if err != nil {
		return err
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	step := s.stepper()
	for _, result := range results {
		if step.next(); result.Err == nil || r.unread[result.Entity] {
			r.take(EntitySettings(result), number)
		}
	}
	r.unread = map[cluster.Entity]bool{}
	return nil
}

// readNotices adds the entities whose settings have changed to those that are unread.
func (r *settingsReader) readNotices(ctx context.Context, session *metastore.Session) error {
	cache := r.replicas.settings
	changes, err := session.ChangedSettings(ctx, r.cursor)
	if err != nil {
		return err
	}
	if changes.Unreadable != nil {
		r.replicas.log.Warn("cannot read a notice of changed settings; reading all settings", "error", changes.Unreadable)
	}
	for _, e := range changes.Changed {
		r.unread[e] = true
	}
	if changes.All {
		for e := range cache.values.Range {
			r.unread[e.(cluster.Entity)] = true
		}
	}
	if r.cursor = changes.Next; changes.Pause > 0 {
		r.pausedUntil = time.Now().Add(changes.Pause)
		time.AfterFunc(changes.Pause, cache.wake.send)
	}
	return nil
}

// take needs the replica set's lock held.
func (r *settingsReader) take(read EntitySettings, number readNumber) {
	s, e := r.replicas, read.Entity
	cached := s.settings.get(e)
	if read.Err != nil {
		s.log.Warn("cannot read settings; keeping the last that could be read", "entity", e, "error", read.Err)
		read.Settings = cached
	}
	t := s.held[e.Name]
	first := e.Type == cluster.TopicEntity && t != nil && !t.hasSettings && t.settingsRead != 0 && t.settingsRead <= number
	if !first && read.Err == nil && maps.Equal(read.Settings, cached) {
		return
	}
	s.settings.set(e, read.Settings)
	read.Settings = maps.Clone(read.Settings)
	s.outbox.addSettings(read)
	if first {
		t.hasSettings = true
		for r := range t.replicas.all() {
			s.offer(r)
		}
	}
}

package core

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// quarantine holds the one rule for damage. What cannot be read, or contradicts a topic's
// id, takes out the smallest part that it touches: a partition for its state, a topic for
// its assignment. The controller writes nothing there and guesses nothing, brokers keep
// what they have, and it is read again until someone has repaired it.
type quarantine struct {
	c       *Controller
	damaged map[meta.Key]error
	// registrations are those that cannot be read. Their brokers count as gone.
	registrations []meta.Damage
	due           *alarm
}

// Damage is read again after recheckDelay, or recheckPause for each damaged thing if
// that is longer.
const (
	recheckDelay = 500 * time.Millisecond
	recheckPause = time.Millisecond
)

func newQuarantine(c *Controller) quarantine {
	return quarantine{c: c, damaged: map[meta.Key]error{}, due: c.newAlarm()}
}

func (q *quarantine) len() int { return len(q.damaged) + len(q.registrations) }

func (q *quarantine) add(key meta.Key, cause error) {
	if known := q.damaged[key]; known == nil || known.Error() != cause.Error() {
		q.logDamage(q.c.cfg.Layout.Locate(key), cause)
	}
	q.damaged[key] = cause
	q.flag(key, true)
	q.due.setAfter(recheckDelay)
}

func (q *quarantine) logDamage(location string, cause error) {
	q.c.log(Error, "something in the store is damaged, and is quarantined until it is repaired", "path", location, "error", cause)
}

// release ends a quarantine, and reports whether there was one.
func (q *quarantine) release(key meta.Key) bool {
	if q.damaged[key] == nil {
		return false
	}
	delete(q.damaged, key)
	q.flag(key, false)
	if key.Kind == meta.TopicDoc || key.Kind == meta.State {
		q.c.members.debtSettled()
		q.c.announcer.quarantineEnded()
		q.c.members.replicasDropped()
	}
	return true
}

// note adds or releases, as the cause says.
func (q *quarantine) note(key meta.Key, cause error) (released bool) {
	if cause == nil {
		return q.release(key)
	}
	q.add(key, cause)
	return false
}

// flag marks a topic or partition, so that checking it costs no lookup.
func (q *quarantine) flag(key meta.Key, quarantined bool) {
	t := q.c.topics.byName[key.Topic]
	switch p := t.partition(key.Partition); {
	case key.Kind == meta.TopicDoc && t != nil:
		t.quarantined = quarantined
	case key.Kind == meta.State && p != nil && p.quarantined != quarantined:
		if p.quarantined = quarantined; quarantined {
			t.quarantinedStates++
			p.setDirty(false)
		} else {
			t.quarantinedStates--
		}
	}
}

// releaseTopic ends every quarantine of a topic that is gone or is being deleted.
func (q *quarantine) releaseTopic(t *topic) {
	q.release(t.key())
	q.release(meta.Key{Kind: meta.Settings, Topic: t.Name})
	for _, p := range t.partitions {
		if p.quarantined {
			q.release(p.key())
		}
	}
}

// isUnwritable reports whether something is quarantined although it can be read. It stays
// so until it has changed.
func (q *quarantine) isUnwritable(key meta.Key) bool {
	return errors.Is(q.damaged[key], meta.ErrTooLarge)
}

func (q *quarantine) setRegistrations(damaged []meta.Damage) {
	for _, d := range damaged {
		if !slices.ContainsFunc(q.registrations, func(known meta.Damage) bool { return known.Location == d.Location }) {
			q.logDamage(d.Location, d.Cause)
		}
	}
	q.registrations = damaged
}

func (q *quarantine) keys() []meta.Key {
	return slices.SortedFunc(maps.Keys(q.damaged), func(a, b meta.Key) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Partition, b.Partition))
	})
}

// topics returns those that are quarantined in whole or in part.
func (q *quarantine) topics() (topics []*topic) {
	for _, key := range q.keys() {
		if key.Kind == meta.TopicDoc || key.Kind == meta.State {
			topics = append(topics, q.c.topics.byName[key.Topic])
		}
	}
	return slices.Compact(topics)
}

// refusal is the answer to a request about something that is quarantined.
func (q *quarantine) refusal(key meta.Key) error {
	return cluster.ErrUnknownTopicOrPartition.Errorf("%s is damaged, and is quarantined until it is repaired: run regent topics repair %.260s",
		q.c.cfg.Layout.Locate(key), key.Topic)
}

// recheck reads again the damage whose repair no watch would report.
func (q *quarantine) recheck() bool {
	c := q.c
	if !q.due.take() || len(q.damaged) == 0 {
		return false
	}
	q.due.setAfter(max(recheckDelay, time.Duration(len(q.damaged))*recheckPause))
	var settings []string
	for _, key := range q.keys() {
		switch key.Kind {
		case meta.TopicDoc:
			c.loader.stale.add(key.Topic)
		case meta.State:
			c.loader.readState(c.topics.byName[key.Topic].partitions[key.Partition])
		case meta.Settings:
			settings = append(settings, key.Topic)
		}
	}
	if len(settings) > 0 {
		c.settings.read(settings, nil)
	}
	return true
}

package core

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// queue hands out items in the order in which they came.
type queue[T any] struct{ items []T }

func (q *queue[T]) len() int { return len(q.items) }
func (q *queue[T]) first() T { return q.items[0] }

func (q *queue[T]) push(items ...T) {
	// Append grows a long list by only a quarter, and would copy a failover's five times over.
	if len(q.items)+len(items) > cap(q.items) {
		q.items = slices.Grow(q.items, max(len(q.items), len(items)))
	}
	q.items = append(q.items, items...)
}

func (q *queue[T]) pop() T {
	var none T
	item := q.items[0]
	if q.items[0], q.items = none, q.items[1:]; len(q.items) == 0 {
		q.items = nil
	}
	return item
}

// take removes and returns up to n items.
func (q *queue[T]) take(n int) []T {
	if n >= q.len() {
		taken := q.items
		q.items = nil
		return taken
	}
	taken := slices.Clone(q.items[:n])
	clear(q.items[:n])
	q.items = q.items[n:]
	return taken
}

// set is a queue that holds each item once.
type set[T comparable] struct {
	order queue[T]
	has   map[T]bool
}

func (s *set[T]) len() int { return s.order.len() }

func (s *set[T]) add(item T) {
	if s.has == nil {
		s.has = map[T]bool{}
	}
	if !s.has[item] {
		s.has[item] = true
		s.order.push(item)
	}
}

func (s *set[T]) pop() T {
	item := s.order.pop()
	if delete(s.has, item); s.len() == 0 {
		s.has = nil
	}
	return item
}

// take removes and returns up to n items.
func (s *set[T]) take(n int) []T {
	taken := make([]T, min(n, s.len()))
	for i := range taken {
		taken[i] = s.pop()
	}
	return taken
}

// alarm says when some work is due. The earliest is the core's [Output.Wake].
type alarm struct {
	c  *Controller
	at time.Time
}

func (c *Controller) newAlarm() *alarm {
	a := &alarm{c: c}
	c.alarms = append(c.alarms, a)
	return a
}

// set makes the work due no later than at.
func (a *alarm) set(at time.Time) {
	if a.at.IsZero() || at.Before(a.at) {
		a.at = at
	}
}

func (a *alarm) isSet() bool { return !a.at.IsZero() }

func (a *alarm) setAfter(d time.Duration) { a.set(a.c.now.Add(d)) }

// take reports whether the work is due, and if so clears the alarm.
func (a *alarm) take() bool {
	if a.at.IsZero() || a.at.After(a.c.now) {
		return false
	}
	a.at = time.Time{}
	return true
}

// A list of up to shortList names is read at once when it changes. A longer one is
// read at most once in listPause for each name, but at least every maxListPause.
const (
	shortList    = 256
	listPause    = 50 * time.Microsecond
	maxListPause = 5 * time.Second
)

// listing paces the reading of a list. A watch does not say what has changed, so
// reading a long list at each change would cost in proportion to its length.
type listing struct {
	due *alarm
	// length is the list's length as far as is known, and read when it was last read.
	length int
	read   time.Time
	// ownChange says that the controller has changed the list since, so that the
	// next notification is most likely about something that it knows.
	ownChange bool
}

func (l *listing) changed() {
	var pause time.Duration
	if l.length > shortList {
		pause = min(time.Duration(l.length)*listPause, maxListPause)
	}
	if l.ownChange || l.read.IsZero() {
		l.due.setAfter(pause)
	} else {
		l.due.set(l.read.Add(pause))
	}
}

// grew notes a change that the controller has made itself.
func (l *listing) grew(by int) { l.length, l.ownChange = l.length+by, true }

func (l *listing) listed(length int) { l.length, l.read, l.ownChange = length, l.due.c.now, false }

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

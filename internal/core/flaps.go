package core

import (
	"time"

	"github.com/regent/regent/cluster"
)

// A broker gets its leaderships back at once after its first verdict. After its second it
// waits for firstHold, and twice as long after each further one, up to longestHold. Verdicts
// that are forgiveAfter apart do not add up.
const (
	firstHold    = 10 * time.Second
	longestHold  = 10 * time.Minute
	forgiveAfter = 30 * time.Minute
)

// noteFailure counts a verdict in the broker's record, where the next controller finds it.
func (ms *membership) noteFailure(f cluster.Failure) {
	m := ms.byID[f.Broker]
	if m == nil || !m.isRegistered() || !f.Time.After(m.record.Failed) {
		return
	}
	if f.Time.Sub(m.record.Failed) > forgiveAfter {
		m.record.Failures = 0
	}
	m.record.Failures, m.record.Failed = m.record.Failures+1, f.Time
	ms.recordLater(m)
}

// noteReturn notes that a broker's verdict was lifted, which counts as joining again.
func (ms *membership) noteReturn(id cluster.BrokerID) {
	if m := ms.byID[id]; m != nil && m.isRegistered() {
		m.record.Joined = ms.c.now
		ms.recordLater(m)
	}
}

// mayLeadFrom returns from when rebalancing gives the broker its leaderships back.
func (m *member) mayLeadFrom() time.Time {
	if m.record.Failures < 2 || m.record.Joined.Sub(m.record.Failed) > forgiveAfter {
		return m.record.Joined
	}
	return m.record.Joined.Add(min(firstHold<<min(m.record.Failures-2, 16), longestHold))
}

// isFlapping reports whether the broker has failed too often to be given leaderships yet.
func (m *member) isFlapping(now time.Time) bool {
	return m.record.Failures >= 2 && now.Before(m.mayLeadFrom())
}

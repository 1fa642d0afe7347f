package controller

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
)

// loadRecords reads what earlier controllers have handled of each broker, so
// that a restart is noticed even if none of them saw it. lastSeen are the
// brokers in this node's own metadata.
func (r *reign) loadRecords(lastSeen []cluster.Broker) error {
	names, err := r.children(layout.BrokerRecords)
	if err != nil {
		return err
	}
	var ids []cluster.BrokerID
	for _, name := range names {
		if id, err := layout.ParseBrokerID(name); err == nil {
			ids = append(ids, id)
		}
	}
	nodes, err := r.read(mapSlice(ids, layout.BrokerRecordPath)...)
	graceEnd := r.graceEnd()
	for i, node := range nodes {
		m := r.member(ids[i])
		var cause error
		// An empty record matches no process, so the broker counts as restarted.
		if m.record, cause = layout.DecodeBrokerRecord(node.Data); cause != nil {
			r.log.Warn("a broker's record is unreadable; taking the broker as restarted", "broker", m.ID, "error", cause)
		}
		m.recorded, m.joined = true, m.record.Joined
		if time.Now().Before(graceEnd) && !m.record.Leaving {
			m.standing, m.silentUntil = fsm.Standing{Presence: fsm.Silent, Storage: m.record.Storage}, graceEnd
			if i := slices.IndexFunc(lastSeen, func(b cluster.Broker) bool { return b.ID == m.ID && !b.ControllerOnly }); i >= 0 {
				m.Broker = lastSeen[i]
			}
		}
	}
	r.recordsChanged = true
	return err
}

// saveRecords records each registration as handled. It runs once every partition
// that a restart concerns has been reconciled (none of those can wait), and before
// any broker hears the result: a controller that dies earlier leaves the next one
// to handle the restart again.
func (r *reign) saveRecords() error {
	if !r.recordsChanged {
		return nil
	}
	r.recordsChanged = false
	var faulty []string
	for name, t := range r.topics {
		if t.fault != "" {
			faulty = append(faulty, name)
		}
	}
	for _, id := range r.memberIDs() {
		m := r.members[id]
		if !m.recorded && !m.standing.Registered() {
			continue
		}
		if err := r.saveRecord(m, m.nextRecord(faulty)); err != nil {
			return err
		}
		for _, parts := range r.removed {
			noteLostStorage(parts, id, m.standing.LostStorage)
		}
		m.standing.Restarted, m.standing.LostStorage = false, ""
	}
	return nil
}

// nextRecord returns the record of m as it now stands. Topics that are out of
// play have not seen a restart, and are owed it until they are mended.
func (m *member) nextRecord(faulty []string) meta.BrokerRecord {
	next := m.record
	if m.standing.Registered() {
		next.Process, next.Storage, next.Epoch = m.Process, m.standing.Storage, m.Epoch
		next.Joined, next.Leaving = m.joined, m.standing.Presence == fsm.Leaving
	}
	owed := map[string]meta.Owed{}
	for _, name := range faulty {
		if earlier, ok := m.record.Owed[name]; ok || m.standing.Restarted {
			owed[name] = meta.Owed{LostStorage: cmp.Or(earlier.LostStorage, m.standing.LostStorage)}
		}
	}
	if !maps.EqualFunc(owed, next.Owed, func(a, b meta.Owed) bool { return a.LostStorage == b.LostStorage }) {
		next.Owed = owed
	}
	return next
}

func (r *reign) saveRecord(m *member, record meta.BrokerRecord) error {
	data := layout.EncodeBrokerRecord(record)
	if m.recorded && bytes.Equal(data, layout.EncodeBrokerRecord(m.record)) {
		return nil
	}
	m.record, m.recorded = record, true
	return r.put(layout.BrokerRecordPath(m.ID), data)
}

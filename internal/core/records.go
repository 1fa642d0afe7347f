package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// This file keeps the store's record of each broker, by which the next controller
// tells the restarts that have been handled from those that have not.

// restartSince reports whether the broker has restarted since a partition was decided,
// and which storage it had then, if it has other storage now.
func (m *member) restartSince(decided generation, topic string, p cluster.PartitionID) (restarted bool, lost cluster.StorageID) {
	if decided == 0 && len(m.record.Owed) > 0 {
		owed, isOwed := m.record.Owed[topic]
		if _, listed := slices.BinarySearch(owed.Partitions, p); isOwed && (listed || len(owed.Partitions) == 0 || p == anyPartition) {
			restarted, lost = true, owed.LostStorage
		}
	}
	for _, loss := range m.losses {
		if loss.at > decided {
			return true, cmp.Or(lost, loss.storage)
		}
	}
	return restarted || m.restarted > decided, lost
}

// markDecided notes that p has taken every restart into account, unless it cannot yet.
func (ms *membership) markDecided(p *partition) {
	was := p.undecided
	restarted := func(id cluster.BrokerID) bool { return ms.standing(p, id).Restarted }
	if p.undecided = slices.ContainsFunc(p.ISR, restarted) && ms.c.leaders.situation(p).Undecided(p.whole()); p.undecided {
		ms.undecided.add(p)
		return
	}
	if p.decided = ms.generation; was {
		ms.debtSettled()
	}
}

// confirmed has the undecided partitions looked at again, since a broker has answered.
func (ms *membership) confirmed() {
	for _, p := range ms.undecided.take(ms.undecided.len()) {
		if p.undecided {
			ms.c.leaders.markDirty(p)
		}
	}
}

// anyPartition stands for the partitions of a topic that has not been loaded.
const anyPartition cluster.PartitionID = -1

func (ms *membership) recordLater(m *member) {
	m.recordDue = true
	ms.recordsDue.add(m.ID)
}

// debtSettled has the records written again that may owe a restart to what was
// quarantined or undecided. They are written once that has been reconciled.
func (ms *membership) debtSettled() {
	if ms.owingAreDue {
		return
	}
	for _, id := range sortedKeys(ms.byID) {
		if m := ms.byID[id]; m.restarted > 0 || len(m.record.Owed) > 0 {
			ms.recordLater(m)
			ms.owingAreDue = true
		}
	}
}

// saveRecords records registrations as handled. It runs once every partition that a
// restart concerns has been reconciled, and before the broker is given a role or joins
// an ISR. If the controller dies earlier, the next one handles the restart again.
func (ms *membership) saveRecords() bool {
	if ms.recordsDue.len() == 0 {
		return false
	}
	ms.owingAreDue = false
	write := &meta.WriteBrokers{Records: map[cluster.BrokerID]meta.BrokerRecord{}}
	for _, id := range ms.recordsDue.take(ms.recordsDue.len()) {
		m := ms.byID[id]
		write.Records[id], m.recordDue = ms.currentRecord(m), false
	}
	ms.c.do(write, nil)
	return true
}

// maxOwedPartitions bounds a record's list for one topic. Past it, the restart is owed
// to the whole topic, which can cost a leader change but never data.
const maxOwedPartitions = 100

// currentRecord returns the record of m, with the restarts that quarantined topics and
// partitions have yet to take into account.
func (ms *membership) currentRecord(m *member) meta.BrokerRecord {
	record := m.record
	if m.restarted == 0 && len(record.Owed) == 0 {
		return record
	}
	// There may be too many undecided partitions to list. A record that matches no process has
	// the next controller handle the restart again for all, which can cost a leader change.
	for p := range ms.undecided.has {
		if standing := ms.standing(p, m.ID); p.undecided && p.managed() && slices.Contains(p.ISR, m.ID) && standing.Restarted && standing.LostStorage == "" {
			record.Process, record.Epoch = "", 0
			break
		}
	}
	record.Owed = map[string]meta.Owed{}
	oweAll := func(name string, decided generation) {
		if restarted, lost := m.restartSince(decided, name, anyPartition); restarted {
			record.Owed[name] = meta.Owed{LostStorage: lost}
		}
	}
	for name, cached := range ms.c.loader.cache {
		oweAll(name, cached.decided)
	}
	for _, t := range ms.c.quarantine.topics() {
		if len(t.partitions) == 0 {
			oweAll(t.Name, t.cached.decided)
		}
		var owed meta.Owed
		for _, p := range t.partitions {
			if restarted, lost := m.restartSince(p.decided, t.Name, p.ID); restarted && !p.managed() {
				owed.Partitions, owed.LostStorage = append(owed.Partitions, p.ID), cmp.Or(owed.LostStorage, lost)
			}
		}
		n := len(owed.Partitions)
		if n == len(t.partitions) || n > maxOwedPartitions {
			owed.Partitions = nil
		}
		if n > 0 {
			record.Owed[t.Name] = owed
		}
	}
	return record
}

// forgetDelay lets many changes share one search for brokers that nothing refers to.
const forgetDelay = time.Second

// replicasDropped notes that a broker may have lost its last replica.
func (ms *membership) replicasDropped() {
	if len(ms.departed) > 0 {
		ms.forgetDue.setAfter(forgetDelay)
	}
}

// forgetUnused removes the record of each broker that had a generated id, is gone, and
// is named by no partition. Nobody is given that id again, so such records would pile up.
func (ms *membership) forgetUnused() bool {
	if !ms.forgetDue.take() {
		return false
	}
	unused := map[cluster.BrokerID]bool{}
	for _, id := range ms.departed {
		unused[id] = true
	}
	for t := range ms.c.topics.all() {
		if t.quarantined {
			return false // Its assignment may name anyone.
		}
		for _, p := range t.partitions {
			for _, list := range [...][]cluster.BrokerID{p.Replicas, p.ISR, p.Queued} {
				for _, id := range list {
					delete(unused, id)
				}
			}
		}
	}
	if len(unused) == 0 {
		return false
	}
	ms.departed = slices.DeleteFunc(ms.departed, func(id cluster.BrokerID) bool { return unused[id] })
	for id := range unused {
		delete(ms.byID, id)
	}
	ms.c.do(&meta.WriteBrokers{Forgotten: sortedKeys(unused)}, nil)
	return true
}

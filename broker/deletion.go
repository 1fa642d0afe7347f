package broker

import (
	"maps"
	"time"

	"github.com/regent/regent/cluster"
)

// deleteRetry is the pause before the handler is given a failed delete again.
const deleteRetry = 2 * time.Second

// deletion is the removal of one replica's data. A partition has at most one,
// and its roles are held back while that is not done, so that a slow delete
// cannot hit what came after it.
type deletion struct {
	Replica
	// suspicion is set until the store has confirmed that the topic is gone.
	suspicion *suspicion
	// asked keeps a finished deletion on record until the controller is told.
	asked   bool
	running bool // queued, or with the service
	done    bool
	err     error // of the last try
}

// suspicion is a reason to delete that needs the store's confirmation. Only a
// read that began after it arose can give that, so each is its own value.
type suspicion struct{ Replica }

// deleteOnRequest returns nil if nothing of the named replica can be there.
func (m *Member) deleteOnRequest(name Replica) *deletion {
	r, d := m.replica(name.TopicPartition), m.deletions[name.TopicPartition]
	if d != nil && d.done && !sameTopic(d.TopicID, name.TopicID) {
		m.forgetDeletion(d)
		d = nil
	}
	meant := r == nil || sameTopic(r.id, name.TopicID)
	if r != nil && meant {
		if name.TopicID.IsZero() {
			name.TopicID = r.id
		}
		m.release(r)
	}
	switch {
	case d == nil && meant:
		d = &deletion{Replica: name}
		m.deletions[name.TopicPartition] = d
		m.begin(d)
	case d == nil, !sameTopic(d.TopicID, name.TopicID):
		return nil
	case d.suspicion != nil && d.TopicID == name.TopicID:
		m.begin(d)
	}
	d.asked = true
	return d
}

func (m *Member) begin(d *deletion) {
	d.suspicion, d.running = nil, true
	m.outbox.deletes = append(m.outbox.deletes, d)
	m.wake.handler.ring()
}

func (m *Member) finishDeletion(d *deletion, err error) {
	r := m.replica(d.TopicPartition)
	if r != nil && (err == nil) != (d.err == nil) {
		m.wake.failures.ring()
	}
	if err != nil && d.err == nil {
		m.log.Error("the service cannot delete a replica; trying again", "partition", d.TopicPartition, "error", err)
	}
	d.running, d.done, d.err = false, err == nil, err
	switch {
	case err != nil:
		m.wake.deletions.ring()
	case !d.asked || r != nil:
		m.forgetDeletion(d)
	}
	if r != nil {
		m.offer(r)
	}
	m.changed.broadcast()
}

func (m *Member) forgetDeletion(d *deletion) {
	if m.deletions[d.TopicPartition] == d {
		delete(m.deletions, d.TopicPartition)
	}
}

func (m *Member) retryDeletions() {
	for m.wake.deletions.wait(m.ctx) && sleep(m.ctx, deleteRetry) {
		m.mu.Lock()
		for _, d := range m.deletions {
			if d.err != nil && !d.running {
				m.begin(d)
			}
		}
		m.mu.Unlock()
	}
}

// startOver prepares for a complete state. Deletes go ahead of it, so nobody will
// ask about those that are done.
func (m *Member) startOver() {
	maps.DeleteFunc(m.deletions, func(_ cluster.TopicPartition, d *deletion) bool { return d.done })
	for r := range m.replicas() {
		r.omitted = true
	}
}

func (m *Member) suspectOmitted() {
	for r := range m.replicas() {
		if r.omitted {
			m.strays[r] = &suspicion{Replica{r.name(), r.id}}
			m.wake.strays.ring()
		}
	}
}

func (m *Member) suspectReplaced(r *replica) {
	name := Replica{r.name(), r.id}
	m.deletions[name.TopicPartition] = &deletion{Replica: name, suspicion: &suspicion{name}}
	m.wake.strays.ring()
}

package controller

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
)

// member is a broker that is, or once was, registered.
type member struct {
	// Broker is its latest registration.
	cluster.Broker
	standing fsm.Standing
	// record is what the store holds of it, if recorded.
	record   meta.BrokerRecord
	recorded bool
	// joined is when it last came from outside the cluster.
	joined time.Time
	// silentUntil ends the grace of a Silent broker.
	silentUntil time.Time
}

func (r *reign) member(id cluster.BrokerID) *member {
	if r.members[id] == nil {
		r.members[id] = &member{Broker: cluster.Broker{ID: id}}
	}
	return r.members[id]
}

// graceEnd returns until when a broker that vanishes now is waited for. It is
// in the past unless this node has lately been out of touch with the store.
func (r *reign) graceEnd() time.Time {
	return r.cfg.Sessions.LastGap().Add(cmp.Or(r.cfg.Grace, r.session.Timeout()))
}

// refreshBrokers compares the registrations with the context. All that changed
// is decided together, so no dead broker is elected on the way.
func (r *reign) refreshBrokers() error {
	brokers, err := r.readRegistrations(layout.BrokerIDs)
	if err != nil {
		return err
	}
	candidates, err := r.readRegistrations(layout.Candidates)
	if err != nil {
		return err
	}
	retired, err := r.readRetired(brokers)
	if err != nil {
		return err
	}
	for id := range brokers {
		r.member(id)
	}
	for id := range retired {
		r.member(id)
	}
	var changed []cluster.BrokerID
	for _, id := range r.memberIDs() {
		m := r.members[id]
		before := m.standing
		if registration, ok := brokers[id]; ok {
			r.present(m, registration)
		} else {
			r.absent(m, retired[id])
		}
		if m.standing != before {
			changed = append(changed, id)
		}
	}
	for _, p := range r.hostedBy(changed...) {
		r.unsettle(p)
	}
	for id, candidate := range candidates {
		if _, ok := brokers[id]; !ok {
			candidate.ControllerOnly = true
			brokers[id] = candidate
		}
	}
	r.connect(brokers)
	r.brokersChanged, r.journal.dirty = true, true
	return nil
}

// readRegistrations returns the readable registrations in a folder, and keeps a
// watch on each node there.
func (r *reign) readRegistrations(folder string) (map[cluster.BrokerID]cluster.Broker, error) {
	paths, err := r.childPaths(folder)
	if err != nil {
		return nil, err
	}
	for _, path := range r.registrations[folder] {
		if _, listed := slices.BinarySearch(paths, path); !listed {
			r.unwatch(path)
			r.noteUnreadable(path, "", nil)
		}
	}
	r.registrations[folder] = paths
	if err := r.watch(paths, coord.WatchNode, func(int) { r.events.post(evBrokers) }); err != nil {
		return nil, err
	}
	nodes, err := r.read(paths...)
	found := map[cluster.BrokerID]cluster.Broker{}
	for i, node := range nodes {
		if !node.Exists {
			continue
		}
		var b cluster.Broker
		id, cause := layout.ParseBrokerID(strings.TrimPrefix(paths[i], folder+"/"))
		if cause == nil {
			b, cause = layout.DecodeBroker(id, node)
		}
		if cause == nil && len(b.Endpoints) == 0 {
			cause = errors.New("it gives no address")
		}
		if r.noteUnreadable(paths[i], "", cause); cause == nil {
			found[id] = b
		}
	}
	return found, err
}

// readRetired returns the brokers that are gone for good, and removes the mark
// of any that has come back after all.
func (r *reign) readRetired(registered map[cluster.BrokerID]cluster.Broker) (map[cluster.BrokerID]bool, error) {
	names, err := r.children(layout.Retired)
	if err != nil {
		return nil, err
	}
	retired := map[cluster.BrokerID]bool{}
	var back []string
	for _, name := range names {
		id, err := layout.ParseBrokerID(name)
		if err != nil {
			continue
		}
		if _, ok := registered[id]; ok {
			back = append(back, layout.RetiredPath(id))
		} else {
			retired[id] = true
		}
	}
	return retired, r.remove(back...)
}

func (r *reign) present(m *member, registration cluster.Broker) {
	before := m.standing
	m.Broker = registration
	if before.Registered() && before.Epoch == registration.Epoch {
		return
	}
	next := fsm.Standing{Presence: fsm.Live, Epoch: registration.Epoch, Storage: cmp.Or(registration.Storage, m.record.Storage)}
	if m.recorded {
		last := cluster.Broker{Process: m.record.Process, Storage: m.record.Storage, Epoch: m.record.Epoch}
		next.Restarted, next.LostStorage = fsm.Restarted(last, registration)
		if m.record.Leaving && m.record.Epoch == registration.Epoch {
			next.Presence = fsm.Leaving
		}
	}
	m.standing = next
	if m.recorded && m.record.Epoch == registration.Epoch {
		return // an earlier controller has handled this registration
	}
	m.joined, r.recordsChanged = time.Now(), true
	text := "registered"
	switch {
	case next.LostStorage != "":
		text = "restarted with new storage"
	case next.Restarted:
		text = "restarted"
	case m.recorded:
		text = "registered again, still the same process"
	}
	r.log.Info("a broker registered", "broker", m.ID, "broker_epoch", m.Epoch, "restarted", next.Restarted, "new_storage", next.LostStorage != "")
	r.noteDecision("", brokerSubject(m.ID), text)
}

func (r *reign) absent(m *member, retired bool) {
	was, now := m.standing.Presence, time.Now()
	if was == fsm.Live {
		m.silentUntil = r.graceEnd()
	}
	switch {
	case retired:
		m.standing = fsm.Standing{Presence: fsm.Retired}
		if was != fsm.Retired && r.inOffice.Load() {
			r.noteDecision("", brokerSubject(m.ID), "was retired; nothing waits for it any more")
		}
	case (was == fsm.Live || was == fsm.Silent) && now.Before(m.silentUntil):
		m.standing.Presence = fsm.Silent
		r.events.postAfter(evBrokers, m.silentUntil.Sub(now))
	default:
		m.standing = fsm.Standing{}
		if was != fsm.Gone && was != fsm.Retired {
			r.log.Info("a broker is gone", "broker", m.ID)
			r.noteDecision("", brokerSubject(m.ID), "its session ended")
		}
	}
}

// connect keeps one channel open to each registration, and none to any other.
func (r *reign) connect(nodes map[cluster.BrokerID]cluster.Broker) {
	var closed []cluster.BrokerID
	for id, ch := range r.channels {
		if to, ok := nodes[id]; !ok || to.Epoch != ch.to.Epoch || !slices.Equal(to.Endpoints, ch.to.Endpoints) {
			ch.close()
			delete(r.channels, id)
			closed = append(closed, id)
		}
	}
	// What the old channel learnt, or was about to, the new one finds out again.
	for _, p := range r.hostedBy(closed...) {
		for _, id := range closed {
			if rep := p.replica(id); rep != nil {
				rep.failed, rep.phase = false, rep.phase.Answered(false)
			}
		}
		r.unsettle(p)
	}
	for _, id := range slices.Sorted(maps.Keys(nodes)) {
		if r.channels[id] == nil {
			r.channels[id] = r.openChannel(nodes[id])
		}
	}
}

// listBrokers returns the brokers for the metadata. The controller is always
// among them, since that is how Kafka's brokers and clients find it.
func (r *reign) listBrokers() []cluster.Broker {
	var list []cluster.Broker
	for _, m := range r.members {
		if m.standing.Up() && len(m.Endpoints) > 0 {
			b := m.Broker
			b.Leaving = m.standing.Presence == fsm.Leaving
			list = append(list, b)
		}
	}
	if self := r.cfg.Self; !slices.ContainsFunc(list, func(b cluster.Broker) bool { return b.ID == self.ID }) {
		self.ControllerOnly = true
		list = append(list, self)
	}
	slices.SortFunc(list, func(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// live reports whether a broker can be given new replicas.
func (r *reign) live(id cluster.BrokerID) bool {
	m := r.members[id]
	return m != nil && m.standing.Presence == fsm.Live
}

// checkSender refuses a request that is not from a broker's present registration.
func (r *reign) checkSender(s cluster.Sender, unregistered cluster.Code) error {
	m := r.members[s.Broker]
	if m == nil || !m.standing.Registered() {
		return unregistered.Errorf("broker %d is not registered", s.Broker)
	}
	if s.BrokerEpoch != m.Epoch {
		return cluster.ErrStaleBrokerEpoch
	}
	return nil
}

// catchUp reads the registrations if a request comes from one that is newer than
// the context's: the request may have overtaken the watch.
func (r *reign) catchUp(s cluster.Sender) error {
	if m := r.members[s.Broker]; m != nil && s.BrokerEpoch <= m.Epoch {
		return nil
	}
	if err := r.refreshBrokers(); err != nil {
		return err
	}
	return r.converge()
}

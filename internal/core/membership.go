package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/meta"
)

// generation counts the readings of the membership, from 1. A partition has taken a
// restart into account if it was reconciled in that restart's generation or later.
type generation uint32

// member is a broker that is, or once was, registered.
type member struct {
	// Broker is its latest registration.
	cluster.Broker
	presence fsm.Presence
	// silentUntil ends the grace of a silent broker.
	silentUntil time.Time
	// unconfirmed says that it takes heartbeats, and has not answered this controller's, or not lately.
	unconfirmed bool

	// record is the registration that was last handled, if known is set. recordDue
	// says that the store does not hold it yet. Its Owed lists the restarts that earlier
	// controllers left unhandled, and does not change during the term.
	record           meta.BrokerRecord
	known, recordDue bool
	// restarted is the generation of its latest restart in this term, and losses
	// lists those restarts at which it came back with other storage.
	restarted generation
	losses    []storageLoss
}

type storageLoss struct {
	at      generation
	storage cluster.StorageID
}

func (m *member) isRegistered() bool { return m.presence == fsm.Live || m.presence == fsm.Leaving }

// membership knows which brokers there are, and how each stands.
type membership struct {
	c          *Controller
	byID       map[cluster.BrokerID]*member
	registered int
	generation generation
	due        *alarm
	// doubted are brokers that have sent a request from a registration that is not known.
	doubted []cluster.BrokerID
	// cached are the brokers in this node's metadata at the takeover.
	cached []cluster.Broker

	// recordsDue has the brokers whose record must be written. owingAreDue says that
	// it already has every broker with a restart that some partition has yet to take into account.
	recordsDue  set[cluster.BrokerID]
	owingAreDue bool
	// firstGenerated and lastGenerated bound the ids that the store has handed out, and
	// departed lists the brokers with such an id that are gone.
	firstGenerated, lastGenerated cluster.BrokerID
	departed                      []cluster.BrokerID
	forgetDue                     *alarm
	// undecided has every partition of that kind, and perhaps some that were.
	undecided set[*partition]
	// racks counts those of the registered brokers. downSince is replaced, and never changed.
	racks     int
	downSince map[cluster.BrokerID]time.Time
	lastGap   time.Time
}

func newMembership(c *Controller) membership {
	return membership{c: c, byID: map[cluster.BrokerID]*member{}, cached: c.cfg.Cached.Brokers, due: c.newAlarm(), forgetDue: c.newAlarm()}
}

func (ms *membership) member(id cluster.BrokerID) *member {
	if ms.byID[id] == nil {
		ms.byID[id] = &member{Broker: cluster.Broker{ID: id}}
	}
	return ms.byID[id]
}

// load reads the membership for the first time, with what earlier controllers have
// handled of it, so that a restart is noticed even if none of them saw it.
func (ms *membership) load() {
	read := &meta.ReadMembers{Records: true}
	ms.c.do(read, func() {
		for _, id := range sortedKeys(read.Result.Records) {
			m := ms.member(id)
			m.record, m.known = read.Result.Records[id], true
			if len(m.record.Owed) > 0 {
				ms.recordLater(m)
			}
			// If this node has lately lost the store, so may a broker that is missing now.
			if grace := ms.graceEnd(read.Result); ms.c.now.Before(grace) && !m.record.Leaving {
				m.presence, m.silentUntil = fsm.Silent, grace
				if i := slices.IndexFunc(ms.cached, func(b cluster.Broker) bool { return b.ID == id && !b.ControllerOnly }); i >= 0 {
					m.Broker = ms.cached[i]
				}
			}
		}
		ms.c.pacer.load(read.Result.OwnMoves)
		ms.update(read.Result)
	})
}

// read reads the membership again, if it may have changed.
func (ms *membership) read() bool {
	if !ms.due.take() {
		return false
	}
	read := &meta.ReadMembers{Doubted: ms.doubted}
	ms.doubted = nil
	ms.c.do(read, func() { ms.update(read.Result) })
	return true
}

// update takes in who is registered, and marks dirty the partitions of every broker
// whose standing has changed. They are decided together, so that no broker is elected
// which has died at the same time.
func (ms *membership) update(now meta.Membership) {
	c := ms.c
	ms.generation++
	ms.firstGenerated, ms.lastGenerated = now.FirstGenerated, now.LastGenerated
	c.quarantine.setRegistrations(now.Damaged)
	registrations, retired := map[cluster.BrokerID]cluster.Broker{}, map[cluster.BrokerID]bool{}
	for _, b := range now.Brokers {
		registrations[ms.member(b.ID).ID] = b
	}
	for _, id := range now.Retired {
		retired[ms.member(id).ID] = true
	}

	var changed, returned []cluster.BrokerID
	ms.registered, ms.departed = len(now.Brokers), nil
	for _, id := range sortedKeys(ms.byID) {
		m := ms.byID[id]
		presence, epoch := m.presence, m.Epoch
		registration, isRegistered := registrations[id]
		if isRegistered {
			ms.present(m, registration)
		} else {
			graceEnd := ms.graceEnd(now)
			if soon := c.now.Add(restartGrace); slices.Contains(now.Restarting, id) && graceEnd.Before(soon) {
				graceEnd = soon
			}
			ms.absent(m, retired[id], graceEnd)
		}
		if isRegistered && retired[id] {
			returned = append(returned, id)
		}
		if m.presence != presence || m.Epoch != epoch {
			changed = append(changed, id)
		}
	}
	if len(returned) > 0 {
		c.do(&meta.WriteBrokers{Returned: returned}, nil)
	}
	ms.replicasDropped()

	closed := c.announcer.connect(now.Brokers, now.Candidates)
	c.failures.membersRead(now)
	c.policy.read(now.Balancer)
	if ms.sumUp(now); len(changed) > 0 {
		c.surveys.startAfresh()
	}
	for p := range c.topics.hostedBy(append(changed, closed...)...) {
		c.announcer.forgetAnswers(p, closed)
		c.leaders.markDirty(p)
	}
}

// sumUp keeps the figures that follow from all members together.
func (ms *membership) sumUp(now meta.Membership) {
	ms.lastGap, ms.downSince = now.LastGap, map[cluster.BrokerID]time.Time{}
	for id, m := range ms.byID {
		if m.presence == fsm.Gone {
			ms.downSince[id] = m.record.Down
		}
	}
	if racks := health.CountRacks(now.Brokers); racks != ms.racks {
		ms.racks = racks
		ms.c.topics.recountLater(nil)
	}
}

func (ms *membership) rackOf(id cluster.BrokerID) string {
	if m := ms.byID[id]; m != nil {
		return cmp.Or(m.Rack, m.record.Rack)
	}
	return ""
}

// lastFeatures returns those of a broker's latest registration, if that is known.
func (ms *membership) lastFeatures(id cluster.BrokerID) []cluster.Feature {
	switch m := ms.byID[id]; {
	case m == nil:
		return nil
	case len(m.Features) > 0:
		return m.Features
	default:
		return m.record.Features
	}
}

// restartGrace is how long a broker is waited for between two registrations. Were it taken for
// gone, it would leave an ISR whose other members may all have died with it.
const restartGrace = time.Second

// graceEnd returns until when a broker that vanishes now is waited for. That is in the
// past unless this node has lately been out of touch with the store, which can expire
// every session at once.
func (ms *membership) graceEnd(now meta.Membership) time.Time { return now.LastGap.Add(ms.c.cfg.Grace) }

func (ms *membership) present(m *member, registration cluster.Broker) {
	same := m.isRegistered() && m.Epoch == registration.Epoch
	if m.Process != registration.Process || !m.isRegistered() {
		m.unconfirmed = ms.c.cfg.DetectFailures && registration.Has(cluster.FeatureHeartbeats) && registration.FailAfter > 0
	}
	if m.Broker = registration; same {
		return
	}
	m.presence = fsm.Live
	kind := Registered
	if m.known {
		last := cluster.Broker{Process: m.record.Process, Storage: m.record.Storage, Epoch: m.record.Epoch}
		switch restarted, lost := fsm.Restarted(last, registration); {
		case lost != "":
			kind, m.restarted, m.losses = LostStorage, ms.generation, append(m.losses, storageLoss{ms.generation, lost})
		case restarted:
			kind, m.restarted = Restarted, ms.generation
		case last.Epoch != registration.Epoch:
			kind = RegisteredAgain
		default: // An earlier controller has handled this registration.
			if m.record.Leaving {
				m.presence = fsm.Leaving
			}
			return
		}
	}
	m.known, m.record = true, meta.BrokerRecord{
		Process: m.Process, Storage: cmp.Or(m.Storage, m.record.Storage), Epoch: m.Epoch, Joined: ms.c.now, Owed: m.record.Owed,
		Failures: m.record.Failures, Failed: m.record.Failed, Rack: m.Rack, Features: m.Features,
	}
	ms.recordLater(m)
	ms.c.log(Info, "a broker registered", "broker", m.ID, "broker_epoch", m.Epoch, "restarted", m.restarted == ms.generation, "new_storage", kind == LostStorage)
	ms.c.report.decisions.add(Decision{Kind: kind, Broker: m.ID})
}

func (ms *membership) absent(m *member, retired bool, graceEnd time.Time) {
	c, was := ms.c, m.presence
	if was == fsm.Live {
		m.silentUntil = graceEnd
	}
	switch {
	case retired:
		if m.presence = fsm.Retired; was != fsm.Retired && c.takeover.loaded {
			c.report.decisions.add(Decision{Kind: Retired, Broker: m.ID})
		}
	case (was == fsm.Live || was == fsm.Silent) && c.now.Before(m.silentUntil):
		m.presence = fsm.Silent
		ms.due.set(m.silentUntil)
		return
	default:
		if m.presence = fsm.Gone; was != fsm.Gone && was != fsm.Retired {
			c.log(Info, "a broker is gone", "broker", m.ID)
			c.report.decisions.add(Decision{Kind: SessionEnded, Broker: m.ID})
		}
		// It is stored, so that the wait for a repair outlasts this term.
		if m.record.Down.IsZero() {
			m.record.Down, m.record.Rack = c.now.UTC().Truncate(time.Millisecond), ms.rackOf(m.ID)
			m.record.Features = ms.lastFeatures(m.ID)
			if f := c.failures.standing[m.ID]; f.Verdict {
				m.record.Down = f.Time
			}
			ms.recordLater(m)
		}
	}
	if ms.firstGenerated <= m.ID && m.ID <= ms.lastGenerated {
		ms.departed = append(ms.departed, m.ID)
	}
}

// standing says how broker id stands towards p.
func (ms *membership) standing(p *partition, id cluster.BrokerID) (s fsm.Standing) {
	ms.fillStanding(&s, p, id)
	return s
}

// fillStanding runs some twenty times for each partition of a failover, so it copies no struct
// and skips what is rare.
func (ms *membership) fillStanding(s *fsm.Standing, p *partition, id cluster.BrokerID) {
	m := ms.byID[id]
	if m == nil {
		return
	}
	s.Presence, s.Epoch, s.Storage, s.Failed = m.presence, m.Epoch, m.record.Storage, slices.Contains(p.Failed, id)
	if failures := ms.c.failures.standing; len(failures) > 0 {
		f, stands := failures[id]
		s.Unreachable, s.Judged = stands, f.Verdict
	}
	s.Unconfirmed = s.Unreachable || m.unconfirmed
	if m.restarted > p.decided || len(m.record.Owed) > 0 {
		s.Restarted, s.LostStorage = m.restartSince(p.decided, p.topic.Name, p.ID)
	}
}

func (ms *membership) presence(id cluster.BrokerID) fsm.Presence {
	if m := ms.byID[id]; m != nil {
		return m.presence
	}
	return fsm.Gone
}

// isLive reports whether a broker can be given new replicas.
func (ms *membership) isLive(id cluster.BrokerID) bool {
	_, unreachable := ms.c.failures.standing[id]
	return ms.presence(id) == fsm.Live && !unreachable
}

// live returns the brokers that new partitions can be placed on, by id.
func (ms *membership) live() (brokers []cluster.Broker) {
	for _, id := range sortedKeys(ms.byID) {
		if ms.c.policy.isOpen(id) {
			brokers = append(brokers, ms.byID[id].Broker)
		}
	}
	return brokers
}

// forMetadata returns the brokers that nodes are told of. The controller is always among
// them, since that is how Kafka's brokers and clients find it.
func (ms *membership) forMetadata() []cluster.Broker {
	var list []cluster.Broker
	for _, m := range ms.byID {
		if (m.isRegistered() || m.presence == fsm.Silent) && len(m.Endpoints) > 0 {
			b := m.Broker
			b.Leaving = m.presence == fsm.Leaving
			list = append(list, b)
		}
	}
	if self := ms.c.cfg.Self; !slices.ContainsFunc(list, func(b cluster.Broker) bool { return b.ID == self.ID }) {
		self.ControllerOnly = true
		list = append(list, self)
	}
	for i := range list {
		b := &list[i] // Only its registration has these.
		b.Features, b.FailAfter, b.Capacity, b.LoadLimits, b.Serves = nil, 0, 0, nil, nil
	}
	slices.SortFunc(list, func(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

package core

import (
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// takeover loads the cluster at the start of a term. It repairs nothing itself: every
// partition comes in dirty and every node is new, so the ordinary duties do the rest.
type takeover struct {
	c *Controller
	// loaded says that all has been read. Nothing is decided before that.
	begun, loaded bool
	began         time.Time
}

// begin reads all but the topics, and leaves those to the loader.
func (t *takeover) begin() bool {
	if t.begun {
		return false
	}
	c := t.c
	t.begun, t.began = true, c.now
	c.report.load()
	c.notices.discard()
	c.settings.load()
	c.members.load()
	c.loader.list.due.set(c.now)
	c.loader.listTopics()
	c.deletions.list.due.set(c.now)
	c.deletions.listMarkers()
	return true
}

func (t *takeover) finish() bool {
	c := t.c
	t.loaded = true
	c.loader.trimCache()
	for topic := range c.topics.all() {
		// The last controller died while it gave this topic's partitions their first
		// leaders. The rest must have theirs before the topic can be announced.
		partlyCreated := slices.ContainsFunc(topic.partitions, (*partition).HasState)
		for _, p := range topic.partitions {
			p.needsNewEpoch = p.needsNewEpoch || t.mayBeIgnored(p)
			if c.leaders.markDirty(p); partlyCreated && p.lane == newLane {
				c.leaders.enqueue(p, handoverLane)
			}
		}
	}
	c.moves.planDue.set(c.now)
	c.elections.start()
	c.policy.storeFirst()
	c.report.decisions.add(Decision{Kind: BecameController, Broker: c.cfg.Self.ID})
	return true
}

// mayBeIgnored reports whether p is moving, and one of Kafka's brokers may know
// nothing of that. Kafka's controller stores a move before it raises the leader epoch,
// and if it died in between, those brokers would ignore the move for good.
func (t *takeover) mayBeIgnored(p *partition) bool {
	return p.Moving() && !p.isShard() && slices.ContainsFunc(p.ISR, func(id cluster.BrokerID) bool {
		m := t.c.members.byID[id]
		return m != nil && m.isRegistered() && m.Process == ""
	})
}

// outrank raises the controller epoch above one that the store holds. It is above
// already unless its counter was lost or set back.
func (t *takeover) outrank(stored cluster.ControllerEpoch) {
	c := t.c
	// Once decisions have begun, the store holds this controller's own epoch.
	if stored < c.epoch || stored == c.epoch && t.loaded {
		return
	}
	c.log(Warn, "the controller epoch is not above one that the store holds; raising it", "epoch", c.epoch, "stored", stored)
	raise := &meta.RaiseEpoch{Above: stored}
	c.do(raise, func() { c.epoch = raise.Result })
}

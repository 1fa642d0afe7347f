package core

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

const (
	// reportDelay lets many steps share one write of the report.
	reportDelay = 200 * time.Millisecond
	// maxNotes bounds each list, and maxNoteText each field of a note.
	maxNotes    = 100
	maxNoteText = 300
)

// report keeps in the store what operators see of the controller's work.
type report struct {
	c         *Controller
	decisions decisionLog
	// earlier has the decisions of earlier controllers.
	earlier, dropped []cluster.Note
	newlyDropped     bool
	stored           cluster.Report
	due              *alarm
}

func newReport(c *Controller) report {
	return report{c: c, decisions: decisionLog{c: c}, due: c.newAlarm()}
}

func newNote(at time.Time, topic, subject, text string) cluster.Note {
	clip := func(s string) string {
		if len(s) > maxNoteText {
			s = s[:maxNoteText] + "..."
		}
		return strings.ToValidUTF8(s, "?")
	}
	return cluster.Note{Time: at.UTC().Truncate(time.Millisecond), Topic: clip(topic), Subject: clip(subject), Text: clip(text)}
}

// keepLast appends to a list that keeps only its last maxNotes items.
func keepLast[T any](list []T, items ...T) []T {
	list = append(list, items...)
	return list[max(0, len(list)-maxNotes):]
}

// load carries on the last controller's history.
func (r *report) load() {
	read := &meta.ReadReport{}
	r.c.do(read, func() {
		if last := read.Result; last.ControllerEpoch <= lastEpoch {
			r.earlier, r.dropped = last.Decisions, last.Dropped
			r.c.takeover.outrank(last.ControllerEpoch)
		}
	})
}

// drop notes a request that was stored by hand, and is not carried out.
func (r *report) drop(topic, subject, why string) {
	r.c.log(Warn, "dropped a request", "subject", subject, "reason", why)
	r.dropped, r.newlyDropped = keepLast(r.dropped, newNote(r.c.now, topic, subject, why)), true
}

// changed notes that the report may be out of date.
func (r *report) changed() { r.due.setAfter(reportDelay) }

// save stores the report if it is due, and has changed.
func (r *report) save() bool { return r.due.take() && r.write() }

// saveDropped stores the report at once if it holds newly dropped requests.
func (r *report) saveDropped() {
	if r.newlyDropped {
		r.write()
	}
}

func (r *report) write() (changed bool) {
	now := cluster.Report{
		ControllerEpoch: r.c.epoch, Waiting: r.waiting(), Unreadable: r.unreadable(),
		Dropped: slices.Clone(r.dropped), Decisions: keepLast(slices.Clone(r.earlier), r.decisions.notes()...),
	}
	if r.newlyDropped = false; reflect.DeepEqual(now, r.stored) {
		return false
	}
	r.stored = now
	r.c.do(&meta.WriteReport{Report: now}, nil)
	return true
}

// conditions lists the first of many conditions, and counts the rest.
type conditions struct {
	notes []cluster.Note
	total int
}

func (l *conditions) full() bool { return len(l.notes) == maxNotes }

func (l *conditions) add(topic, subject, text string) {
	if !l.full() {
		l.notes = append(l.notes, newNote(time.Time{}, topic, subject, text))
	}
}

func (l *conditions) list() []cluster.Note {
	if l.full() && l.total > maxNotes {
		return append(l.notes, cluster.Note{Subject: "others", Text: fmt.Sprintf("%d more are not listed", l.total-maxNotes)})
	}
	return l.notes
}

func (r *report) unreadable() []cluster.Note {
	q := &r.c.quarantine
	l := conditions{total: q.len()}
	for _, d := range q.registrations {
		l.add("", d.Location, d.Cause.Error())
	}
	for _, key := range q.keys()[:min(len(q.damaged), maxNotes)] {
		l.add(key.Topic, r.c.cfg.Layout.Locate(key), q.damaged[key].Error())
	}
	slices.SortFunc(l.notes, func(a, b cluster.Note) int { return cmp.Compare(a.Subject, b.Subject) })
	return l.list()
}

// waiting lists the work that cannot go on, and why.
func (r *report) waiting() []cluster.Note {
	c := r.c
	l := conditions{total: len(c.failures.standing) + len(c.deletions.marked) + c.topics.counts[offline] + c.topics.counts[moving]}
	for _, id := range sortedKeys(c.failures.standing) {
		l.add("", brokerName(id), c.failures.standing[id].String())
	}
	for _, id := range sortedKeys(c.announcer.trouble) {
		if _, named := c.failures.standing[id]; !named {
			l.total++
			l.add("", brokerName(id), health.WhyStalled(c.announcer.trouble[id]))
		}
	}
	for _, id := range sortedKeys(c.members.byID) {
		if c.members.presence(id) == fsm.Silent {
			l.total++
			l.add("", brokerName(id), "vanished while the store was out of reach, and is given a moment to register again")
		}
	}
	for _, problem := range c.surveys.problems() {
		l.total++
		l.add(problem.Topic, problem.Subject, problem.Text)
	}
	for _, p := range c.owners.failed() {
		l.total++
		l.add(p.topic.Name, p.name().String(), fmt.Sprintf("has failed on broker %d, and no other live node serves its topic", p.Leader))
	}
	if c.surveys.latest.Stopped {
		l.total++
		l.add("", "the balancer", c.surveys.latest.Holds[0])
	}
	for _, name := range sortedKeys(c.deletions.marked)[:min(len(c.deletions.marked), maxNotes)] {
		l.add(name, name, "deletion waits for "+r.deletionWaitsFor(c.deletions.marked[name]))
	}
	for p := range c.topics.counted(offline) {
		if l.full() {
			break
		}
		if !p.topic.marked {
			l.add(p.topic.Name, p.name().String(), r.whyOffline(p))
		}
	}
	for p := range c.topics.counted(moving) {
		if l.full() {
			break
		}
		l.add(p.topic.Name, p.name().String(), r.whyMoving(p))
	}
	return l.list()
}

func (r *report) deletionWaitsFor(t *topic) string {
	c := r.c
	switch p := c.deletions.heldUpBy(t); {
	case t.quarantined:
		return c.cfg.Layout.Locate(t.key()) + " to be repaired"
	case t.erasing:
		return "its turn to be removed from the store"
	case t.deleting && t.singleOwner != nil && t.singleOwner.Lease > 0:
		return "the leases and the work of " + r.nameBrokers(c.deletions.awaited(t))
	case t.deleting:
		return r.nameBrokers(c.deletions.awaited(t))
	case p != nil && p.quarantined:
		return c.cfg.Layout.Locate(p.key()) + " to be repaired"
	}
	return fmt.Sprintf("the reassignment of %d of its partitions", t.counts[moving])
}

func (r *report) whyOffline(p *partition) string {
	switch {
	case p.isShard():
		return r.c.owners.whyWaiting(p)
	case !p.HasState():
		return "waits for its first leader, one of " + r.nameBrokers(p.Replicas)
	case len(p.ISR) == 0:
		return "has no leader, and no replica is known to be in sync: it needs an unclean election"
	case p.LostStorage != "":
		return fmt.Sprintf("has no leader: broker %d, the last in sync, lost its storage; it needs that storage back, or an unclean election", p.ISR[0])
	}
	return "has no leader: waits for " + r.nameBrokers(p.ISR) + ", or an unclean election"
}

func (r *report) whyMoving(p *partition) string {
	if p.isShard() {
		return r.c.owners.whyWaiting(p)
	}
	if p.waitsToMove() {
		return fmt.Sprintf("move to %v waits for room in the topic's node", p.Queued)
	}
	target := p.Assignment().Target()
	if awaited := r.c.leaders.situation(p).Awaited(p.whole()); len(awaited) > 0 {
		return fmt.Sprintf("move to %v waits for %s to join the ISR", target, r.nameBrokers(awaited))
	}
	return fmt.Sprintf("move to %v waits for one of those to lead", target)
}

func (r *report) nameBrokers(ids []cluster.BrokerID) string {
	return strings.Join(xslices.Map(ids, func(id cluster.BrokerID) string {
		switch m := r.c.members.byID[id]; {
		case m == nil:
			return brokerName(id) + " (never registered)"
		case m.presence == fsm.Retired:
			return brokerName(id) + " (retired)"
		case !m.isRegistered():
			return brokerName(id) + " (down)"
		case r.c.failures.standing[id].Finding != "":
			return brokerName(id) + " (does not answer)"
		}
		return brokerName(id)
	}), ", ")
}

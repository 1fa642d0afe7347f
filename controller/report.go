package controller

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

const (
	// reportDelay lets many events share one write of the report.
	reportDelay = 200 * time.Millisecond
	// maxNotes bounds each list, and maxNoteText each field of a note.
	maxNotes    = 100
	maxNoteText = 300
)

// journal is what the report is made from.
type journal struct {
	decisions, dropped []cluster.Note
	// unreadable is keyed by path.
	unreadable map[string]cluster.Note
	// dirty says that the report may have changed, newlyDropped that it has.
	dirty, newlyDropped bool
	stored              []byte
}

func brokerSubject(id cluster.BrokerID) string { return fmt.Sprintf("broker %d", id) }

func newNote(topic, subject, text string) cluster.Note {
	clip := func(s string) string {
		if len(s) > maxNoteText {
			s = s[:maxNoteText] + "..."
		}
		return strings.ToValidUTF8(s, "?")
	}
	return cluster.Note{Topic: clip(topic), Subject: clip(subject), Text: clip(text)}
}

func appendRecent(notes []cluster.Note, note cluster.Note) []cluster.Note {
	note.Time = time.Now().UTC().Truncate(time.Millisecond)
	return append(notes[max(0, len(notes)+1-maxNotes):], note)
}

func (r *reign) noteDecision(topic, subject, text string) {
	r.journal.decisions, r.journal.dirty = appendRecent(r.journal.decisions, newNote(topic, subject, text)), true
}

func (r *reign) noteDropped(topic, subject, text string) {
	r.log.Warn("dropped a request", "subject", subject, "reason", text)
	r.journal.dropped = appendRecent(r.journal.dropped, newNote(topic, subject, text))
	r.journal.dirty, r.journal.newlyDropped = true, true
}

// noteUnreadable records why a node cannot be read, or with nil that it can.
func (r *reign) noteUnreadable(path, topic string, cause error) {
	known, was := r.journal.unreadable[path]
	if cause == nil {
		delete(r.journal.unreadable, path)
		r.journal.dirty = r.journal.dirty || was
		return
	}
	if note := newNote(topic, path, cause.Error()); note != known {
		r.log.Error("a node is unreadable, and out of play until it is mended", "path", path, "error", cause)
		r.journal.unreadable[path], r.journal.dirty = note, true
	}
}

// loadReport carries on the last controller's history.
func (r *reign) loadReport() error {
	node, err := r.readOne(layout.Report)
	if err != nil {
		return err
	}
	report, cause := layout.DecodeReport(node.Data)
	if cause != nil || report.ControllerEpoch > lastEpoch {
		return nil // nothing depends on it, and the next write replaces it
	}
	r.journal.decisions, r.journal.dropped = report.Decisions, report.Dropped
	return r.raiseAbove(report.ControllerEpoch)
}

// saveDropped stores the report at once if it holds newly dropped requests.
func (r *reign) saveDropped() error {
	if !r.journal.newlyDropped {
		return nil
	}
	return r.saveReport()
}

func (r *reign) saveReport() error {
	j := &r.journal
	j.dirty, j.newlyDropped = false, false
	report := cluster.Report{ControllerEpoch: r.epoch(), Waiting: r.waiting(), Dropped: j.dropped, Decisions: j.decisions}
	var unreadable bounded
	for _, path := range slices.Sorted(maps.Keys(j.unreadable)) {
		unreadable.add(func() cluster.Note { return j.unreadable[path] })
	}
	report.Unreadable = unreadable.list()
	data := layout.EncodeReport(report)
	// Escaping can swell odd text past what the smallest stores hold.
	for ; len(data) > r.session.Limits().MaxValue; data = layout.EncodeReport(report) {
		report.Waiting, report.Unreadable = report.Waiting[:len(report.Waiting)/2], report.Unreadable[:len(report.Unreadable)/2]
		report.Dropped, report.Decisions = report.Dropped[(len(report.Dropped)+1)/2:], report.Decisions[(len(report.Decisions)+1)/2:]
	}
	if bytes.Equal(data, j.stored) {
		return nil
	}
	j.stored = data
	return r.put(layout.Report, data)
}

// bounded keeps the first notes, and counts the rest without building them.
type bounded struct {
	notes []cluster.Note
	more  int
}

func (b *bounded) add(note func() cluster.Note) {
	if len(b.notes) < maxNotes {
		b.notes = append(b.notes, note())
	} else {
		b.more++
	}
}

func (b *bounded) list() []cluster.Note {
	if b.more > 0 {
		return append(b.notes, newNote("", "others", fmt.Sprintf("%d more are not listed", b.more)))
	}
	return b.notes
}

// waiting lists the work that cannot go on, and why.
func (r *reign) waiting() []cluster.Note {
	var notes bounded
	for _, id := range slices.Sorted(maps.Keys(r.channels)) {
		if r.channels[id].outranked() {
			notes.add(func() cluster.Note {
				return newNote("", brokerSubject(id), "refuses this controller, having seen a higher epoch: was the store restored from an older backup?")
			})
		}
	}
	for _, id := range r.memberIDs() {
		if r.members[id].standing.Presence == fsm.Silent {
			notes.add(func() cluster.Note {
				return newNote("", brokerSubject(id), "vanished while the store was out of reach, and is given a moment to register again")
			})
		}
	}
	for _, t := range sorted(r.marked) {
		notes.add(func() cluster.Note { return newNote(t.name, t.name, "deletion waits for "+r.deletionWaitsFor(t)) })
	}
	if r.census.Offline > 0 {
		for _, p := range r.counted(r.topics, offline) {
			notes.add(func() cluster.Note { return newNote(p.topic.name, p.name().String(), r.whyOffline(p)) })
		}
	}
	for _, p := range r.movingPartitions() {
		notes.add(func() cluster.Note { return newNote(p.topic.name, p.name().String(), r.whyMoving(p)) })
	}
	return notes.list()
}

func (r *reign) deletionWaitsFor(t *topic) string {
	switch {
	case t.fault != "":
		return t.fault + " to be mended"
	case !t.deleting:
		return fmt.Sprintf("the reassignment of %d of its partitions", t.moving)
	}
	return r.nameBrokers(r.holdingUp(t))
}

func (r *reign) whyOffline(p *partition) string {
	switch {
	case !p.hasState():
		return "waits for its first leader, one of " + r.nameBrokers(p.Replicas)
	case p.LostStorage != "" && len(p.ISR) > 0:
		return fmt.Sprintf("has no leader: broker %d, the last in sync, lost its storage; it needs that storage back, or an unclean election", p.ISR[0])
	}
	return "has no leader: waits for " + r.nameBrokers(p.ISR) + ", or an unclean election"
}

func (r *reign) whyMoving(p *partition) string {
	if fsm.Waiting(p.unpacked()) {
		return fmt.Sprintf("move to %v waits for room in the topic's node", p.Queued)
	}
	if awaited := r.situation(p, 0).Awaited(p.unpacked()); len(awaited) > 0 {
		return fmt.Sprintf("move to %v waits for %s to join the ISR", p.assignment().Target(), r.nameBrokers(awaited))
	}
	return fmt.Sprintf("move to %v waits for one of those to lead", p.assignment().Target())
}

func (r *reign) nameBrokers(ids []cluster.BrokerID) string {
	return strings.Join(mapSlice(ids, func(id cluster.BrokerID) string {
		switch m := r.members[id]; {
		case m == nil:
			return brokerSubject(id) + " (never registered)"
		case m.standing.Presence == fsm.Retired:
			return brokerSubject(id) + " (retired)"
		case !m.standing.Registered():
			return brokerSubject(id) + " (down)"
		}
		return brokerSubject(id)
	}), ", ")
}

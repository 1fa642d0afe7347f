package core

import (
	"errors"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/verdict"
)

// ErrCutOff ends the term of a controller that cannot reach most nodes, while they reach each other.
var ErrCutOff = errors.New("this node cannot reach most of the others, although they reach each other")

// failures turns what the detector observes into stored failures, and lifts them again.
// Package fsm says what a failure means for each partition.
type failures struct {
	c *Controller
	// observed has the latest that this term has found out about each registered node.
	observed map[cluster.BrokerID]verdict.Observation
	// stored is what the store holds, and standing the part of it that decisions follow.
	stored, standing map[cluster.BrokerID]cluster.Failure
	// verdicts counts those that stand against brokers.
	verdicts int
	// given counts the verdicts that this term has given or taken over.
	given int64
	// objectors say that they reach nodes which this controller cannot.
	objectors []cluster.BrokerID
	due       bool
}

func newFailures(c *Controller) failures {
	return failures{c: c, observed: map[cluster.BrokerID]verdict.Observation{}}
}

func (fs *failures) note(o verdict.Observation) {
	if fs.c.announcer.recipients[o.Node].Process != o.Process {
		return
	}
	_, stands := fs.standing[o.Node]
	fs.observed[o.Node], fs.due = o, fs.due || stands || o.Failing() || len(fs.standing) > 0
	if m := fs.c.members.byID[o.Node]; m != nil {
		if m.unconfirmed = o.Finding != cluster.Answers; !m.unconfirmed {
			fs.c.members.confirmed()
		}
	}
	if o.Failing() && !stands {
		// A node that stops cleanly ends its session first, and that news may be on its way.
		fs.c.members.due.set(fs.c.now)
	}
}

// membersRead drops at once what was about processes that are no longer registered, so that
// none of it is held against their successors.
func (fs *failures) membersRead(now meta.Membership) {
	known := fs.standing
	if now.Failures != nil {
		fs.stored, known = now.Failures, now.Failures
	}
	for _, id := range sortedKeys(fs.observed) {
		if fs.c.announcer.recipients[id].Process != fs.observed[id].Process {
			delete(fs.observed, id)
		}
	}
	kept := map[cluster.BrokerID]cluster.Failure{}
	for _, id := range sortedKeys(known) {
		f := known[id]
		onItself := f.Verdict && id == fs.c.cfg.Self.ID
		if fs.c.cfg.DetectFailures && !onItself && verdict.Stands(f, fs.c.announcer.recipients[id].Broker, fs.c.epoch) {
			kept[id] = f
		}
	}
	fs.follow(kept)
	fs.objectors, fs.due = now.Objectors, true
}

// judge stores the failures that the observations call for, and then acts on them.
func (fs *failures) judge() bool {
	c := fs.c
	if !fs.due {
		return false
	}
	fs.due = false
	fs.dismissMassSilence()
	wanted := fs.wanted()
	if fs.isCutOff(wanted) {
		c.out.Err = ErrCutOff
		return true
	}
	write := &meta.WriteFailures{Failures: map[cluster.BrokerID]cluster.Failure{}}
	for _, id := range sortedKeys(wanted) {
		if wanted[id] != fs.stored[id] {
			write.Failures[id] = wanted[id]
		}
	}
	for _, id := range sortedKeys(fs.stored) {
		if _, stays := wanted[id]; !stays {
			write.Lifted = append(write.Lifted, id)
		}
	}
	if len(write.Failures)+len(write.Lifted) == 0 {
		return false
	}
	c.do(write, func() {
		fs.stored = wanted
		fs.follow(wanted)
	})
	return true
}

// wanted returns the failures that should stand. A verdict lasts until its process answers.
func (fs *failures) wanted() map[cluster.BrokerID]cluster.Failure {
	c, wanted := fs.c, map[cluster.BrokerID]cluster.Failure{}
	for _, id := range sortedKeys(c.announcer.recipients) {
		f, stands := fs.standing[id]
		switch o := fs.observed[id]; {
		case o.Finding == cluster.Answers:
			continue
		case o.Failing() && (!stands || !f.Verdict && o.Given()):
			f = o.Failure(c.cfg.Self.ID)
			f.Time = c.now.UTC().Truncate(time.Millisecond)
		case !stands:
			continue
		}
		f.ControllerEpoch = c.epoch
		wanted[id] = f
	}
	return wanted
}

// dismissMassSilence strikes out the witnesses of brokers that have fallen silent together.
// That is for good: when a network heals, the last to answer again has not failed. The count
// includes the brokers that are overdue, since no two reach their limit at once.
func (fs *failures) dismissMassSilence() {
	silent := 0
	for id, o := range fs.observed {
		if o.Quiet() && !fs.standing[id].Verdict && !fs.c.announcer.recipients[id].ControllerOnly {
			silent++
		}
	}
	for id, o := range fs.observed {
		fs.observed[id] = o.Amid(silent, fs.c.members.registered)
	}
}

func (fs *failures) isCutOff(failing map[cluster.BrokerID]cluster.Failure) bool {
	objecting := 0
	for _, id := range fs.objectors {
		if _, fails := failing[id]; fails {
			objecting++
		}
	}
	return fs.c.cfg.MayResign && 2*objecting > len(fs.c.announcer.recipients)-1
}

// follow makes decisions follow the given failures, and marks dirty what that may change.
func (fs *failures) follow(now map[cluster.BrokerID]cluster.Failure) {
	c, was, several := fs.c, fs.standing, fs.several()
	fs.standing, fs.verdicts = now, 0
	for id, f := range now {
		if f.Verdict && !c.announcer.recipients[id].ControllerOnly {
			fs.verdicts++
		}
	}
	var changed []cluster.BrokerID
	for _, id := range sortedKeys(now) {
		before, stood := was[id]
		if isNew := !stood || before.Verdict != now[id].Verdict; isNew || several != fs.several() {
			if changed = append(changed, id); isNew {
				fs.began(now[id])
			}
		}
	}
	for _, id := range sortedKeys(was) {
		if _, stands := now[id]; !stands {
			changed = append(changed, id)
			fs.ended(was[id])
		}
	}
	// Leaders learn from the metadata whom not to propose for an ISR.
	if len(changed) > 0 {
		c.announcer.brokersChanged = true
		c.surveys.startAfresh()
	}
	for p := range c.topics.hostedBy(changed...) {
		c.leaders.markDirty(p)
	}
}

func (fs *failures) several() bool { return fs.verdicts >= 2 }

func (fs *failures) began(f cluster.Failure) {
	kind := Unreachable
	if f.Verdict {
		kind, fs.given = Judged, fs.given+1
		fs.c.members.noteFailure(f)
	}
	fs.c.log(Warn, "a node does not answer", "broker", f.Broker, "address", f.Address, "evidence", f.Evidence, "witness", f.Witness, "verdict", f.Verdict)
	fs.c.report.decisions.add(Decision{Kind: kind, Broker: f.Broker})
}

func (fs *failures) ended(f cluster.Failure) {
	if o := fs.observed[f.Broker]; o.Process == f.Process && o.Finding == cluster.Answers {
		fs.c.log(Info, "a node answers again", "broker", f.Broker)
		fs.c.report.decisions.add(Decision{Kind: AnswersAgain, Broker: f.Broker})
		if f.Verdict {
			fs.c.members.noteReturn(f.Broker)
		}
	}
}

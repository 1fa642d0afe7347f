package core

import "github.com/regent/regent/internal/meta"

// notices reads the notices that brokers leave for the controller.
type notices struct {
	c                   *Controller
	isrDue, failuresDue *alarm
}

func newNotices(c *Controller) notices {
	return notices{c: c, isrDue: c.newAlarm(), failuresDue: c.newAlarm()}
}

// discard removes the notices unread, since a takeover learns all that they say.
func (n *notices) discard() {
	for _, kind := range []meta.Kind{meta.ISRNotices, meta.FailureNotices} {
		list := &meta.List{Kind: kind}
		n.c.do(list, func() {
			if len(list.Result) > 0 {
				n.c.do(&meta.RemoveNotices{Kind: kind, Names: list.Result}, nil)
			}
		})
	}
}

// readISRNotices takes in the ISRs that older Kafka brokers store themselves.
func (n *notices) readISRNotices() bool {
	return n.consume(meta.ISRNotices, n.isrDue, func(found meta.Notices) {
		for _, name := range found.Partitions {
			if p := n.c.topics.lookup(name); p != nil && p.managed() {
				n.c.loader.readState(p)
			}
		}
	})
}

// readFailureNotices sends a broker that reports trouble all its roles again. Its answer
// says which replicas have failed, or recovered.
func (n *notices) readFailureNotices() bool {
	return n.consume(meta.FailureNotices, n.failuresDue, func(found meta.Notices) { n.c.announcer.resendRoles(found.Brokers) })
}

// consume reads, acts on and removes one step's worth of notices. Removing them reports a
// change, which brings the next step. An unreadable notice is reported and removed too,
// since it only says where to look.
func (n *notices) consume(kind meta.Kind, due *alarm, act func(meta.Notices)) bool {
	c := n.c
	if !due.take() {
		return false
	}
	list := &meta.List{Kind: kind}
	c.do(list, func() {
		if len(list.Result) == 0 {
			return
		}
		read := &meta.ReadNotices{Kind: kind, Names: list.Result[:min(len(list.Result), c.stepSize(shortStep))]}
		c.do(read, func() {
			for _, d := range read.Result.Damaged {
				c.report.drop("", d.Location, "unreadable notice: "+d.Cause.Error())
			}
			act(read.Result)
			c.do(&meta.RemoveNotices{Kind: kind, Names: read.Names}, nil)
		})
	})
	return true
}

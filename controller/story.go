package controller

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// storyLength is how many changes of one story are told one by one.
const storyLength = 20

// story tells operators about changes that were decided together. It is given each
// change while the partition still shows what was before.
type story struct {
	r                      *reign
	why                    string
	told                   int
	leaderChanges, unclean int64
	// untold counts the changes of leader past storyLength, by reason.
	untold map[string]int
}

func (r *reign) newStory(why string) *story { return &story{r: r, why: why, untold: map[string]int{}} }

func (s *story) tell(p *partition, text func() string) {
	if s.told++; s.told <= storyLength {
		s.r.noteDecision(p.topic.name, p.name().String(), text())
	}
}

func (s *story) stateChanged(c *change) {
	p, next := c.p, &c.Next
	if !p.hasState() || next.Leader == p.Leader {
		return
	}
	s.leaderChanges++
	if c.Unclean {
		s.unclean++
		s.r.log.Warn("unclean election: data may be lost", "partition", p.name().String(), "leader", next.Leader, "former_isr", p.ISR)
	}
	if reason := s.reason(c); s.told >= storyLength {
		s.untold[reason]++
	} else {
		s.tell(p, func() string {
			return fmt.Sprintf("leader %s to %s: %s", leaderName(p.Leader), leaderName(next.Leader), reason)
		})
	}
}

func leaderName(id cluster.BrokerID) string {
	if id == cluster.NoBroker {
		return "none"
	}
	return strconv.Itoa(int(id))
}

func (s *story) reason(c *change) string {
	old := c.p.Leader
	standing := s.r.standing(c.p, old)
	switch {
	case c.Unclean:
		return "unclean election, data may be lost"
	case s.why != "":
		return s.why
	case old == cluster.NoBroker:
		return fmt.Sprintf("broker %d is back", c.Next.Leader)
	case standing.Failed:
		return fmt.Sprintf("broker %d's replica failed", old)
	case !standing.Up():
		return fmt.Sprintf("broker %d's session ended", old)
	case standing.LostStorage != "":
		return fmt.Sprintf("broker %d restarted with new storage", old)
	case standing.Restarted:
		return fmt.Sprintf("broker %d restarted", old)
	case standing.Presence == fsm.Leaving:
		return fmt.Sprintf("broker %d is shutting down", old)
	}
	return fmt.Sprintf("the partition moved off broker %d", old)
}

func (s *story) assignmentChanged(c *change) {
	p, next := c.p, &c.Next
	if c.Abandoned {
		s.r.noteDropped(p.topic.name, p.name().String(), fmt.Sprintf("the move to %v was cancelled: it led to a retired broker", p.assignment().Target()))
		return
	}
	s.tell(p, func() string {
		switch {
		case next.Moving():
			return fmt.Sprintf("began to move from %v to %v", next.Origin(), next.Target())
		case p.moving() && slices.Equal(next.Replicas, p.assignment().Origin()):
			return fmt.Sprintf("the move to %v was cancelled", p.assignment().Target())
		}
		return fmt.Sprintf("moved from %v to %v", p.assignment().Origin(), next.Replicas)
	})
}

func (s *story) end() {
	if s.told > storyLength {
		s.r.noteDecision("", "others", fmt.Sprintf("%d more partitions began or ended a move", s.told-storyLength))
	}
	for _, reason := range slices.Sorted(maps.Keys(s.untold)) {
		s.r.noteDecision("", "others", fmt.Sprintf("%d more leaders changed: %s", s.untold[reason], reason))
	}
	if s.leaderChanges > 0 {
		s.r.log.Info("changed leaders", "partitions", s.leaderChanges)
		s.r.meter.update(func(stats *Stats) {
			stats.LeaderChanges += s.leaderChanges
			stats.UncleanElections += s.unclean
		})
	}
}

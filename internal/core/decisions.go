package core

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/xslices"
)

// Decision is one entry of the decision log. Which fields are set depends on its kind.
type Decision struct {
	Time      time.Time
	Kind      DecisionKind
	Broker    cluster.BrokerID
	Topic     string
	Partition cluster.PartitionID
	// From and To are the replicas of a move, or the one leader of a leader change.
	From, To []cluster.BrokerID
	Count    int
	Reason   Reason
}

// DecisionKind says what a [Decision] was.
type DecisionKind uint8

// The kinds of decision.
const (
	// These are about a broker.
	BecameController DecisionKind = iota + 1
	Registered
	RegisteredAgain
	Restarted
	LostStorage
	BeganShutdown
	SessionEnded
	Unreachable
	Judged
	AnswersAgain
	Retired
	// These are about a topic.
	Created
	Expanded
	TopicDeleted
	// These are about a partition.
	LeaderChanged
	MoveBegan
	MoveCancelled
	MoveEnded
	// These count partitions that were too many to list.
	MoreLeadersChanged
	MoreMoves
)

// Reason says why a leader changed.
type Reason struct {
	Cause Cause
	// Broker is the one that the cause is about, if any.
	Broker cluster.BrokerID
}

// Cause is the kind of a [Reason].
type Cause uint8

// The causes of a leader change.
const (
	Unclean Cause = iota + 1
	PreferredRequested
	Rebalanced
	BackInSync
	Reassigned
	Planned
	TurnCame
	Balanced
	HadNoOwner
	LeaderReturned
	ReplicaFailed
	LeaderGone
	LeaderUnreachable
	LeaderLostStorage
	LeaderRestarted
	LeaderLeaving
	MovedAway
	ReleaseOverdue
)

func (r Reason) String() string {
	if r.Cause < LeaderReturned {
		return [...]string{
			Unclean:            "unclean election, data may be lost",
			PreferredRequested: "preferred election requested",
			Rebalanced:         "automatic rebalance",
			BackInSync:         "its preferred leader is back in sync",
			Reassigned:         "reassignment requested",
			Planned:            "the plan node lists it",
			TurnCame:           "its turn to move came",
			Balanced:           "the balancer moved it",
			HadNoOwner:         "the shard had no owner",
		}[r.Cause]
	}
	return fmt.Sprintf([...]string{
		LeaderReturned:    "broker %d is back",
		ReplicaFailed:     "broker %d's replica failed",
		LeaderGone:        "broker %d's session ended",
		LeaderUnreachable: "broker %d does not answer",
		LeaderLostStorage: "broker %d restarted with new storage",
		LeaderRestarted:   "broker %d restarted",
		LeaderLeaving:     "broker %d is shutting down",
		MovedAway:         "the partition moved off broker %d",
		ReleaseOverdue:    "broker %d did not finish within the release timeout",
	}[r.Cause], r.Broker)
}

// note puts the decision into words.
func (d Decision) note() cluster.Note {
	subject, text := cluster.TopicPartition{Topic: d.Topic, Partition: d.Partition}.String(), ""
	switch d.Kind {
	case Created:
		subject, text = d.Topic, "created with "+counted(d.Count, "partition")
	case Expanded:
		subject, text = d.Topic, fmt.Sprintf("expanded to %d partitions", d.Count)
	case TopicDeleted:
		subject, text = d.Topic, "deleted"
	case LeaderChanged:
		text = fmt.Sprintf("leader %s to %s: %v", leaderName(d.From[0]), leaderName(d.To[0]), d.Reason)
	case MoveBegan:
		text = fmt.Sprintf("began to move from %v to %v", d.From, d.To)
	case MoveCancelled:
		text = fmt.Sprintf("the move to %v was cancelled", d.To)
	case MoveEnded:
		text = fmt.Sprintf("moved from %v to %v", d.From, d.To)
	case MoreLeadersChanged:
		subject, text = "others", fmt.Sprintf("%s changed: %v", counted(d.Count, "more leader"), d.Reason)
	case MoreMoves:
		subject, text = "others", counted(d.Count, "more partition")+" began or ended a move"
	default:
		subject, text = brokerName(d.Broker), [...]string{
			BecameController: "became the controller",
			Registered:       "registered",
			RegisteredAgain:  "registered again, still the same process",
			Restarted:        "restarted",
			LostStorage:      "restarted with new storage",
			BeganShutdown:    "began a controlled shutdown",
			SessionEnded:     "its session ended",
			Unreachable:      "cannot be reached from the controller",
			Judged:           "has failed, before its session ended",
			AnswersAgain:     "answers again",
			Retired:          "was retired; nothing waits for it any more",
		}[d.Kind]
	}
	return newNote(d.Time, d.Topic, subject, text)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func brokerName(id cluster.BrokerID) string { return fmt.Sprintf("broker %d", id) }

func leaderName(id cluster.BrokerID) string {
	if id == cluster.NoBroker {
		return "none"
	}
	return strconv.Itoa(int(id))
}

// listedPartitions is how many partitions are listed one by one between two reports.
const listedPartitions = 20

// decisionLog keeps the latest decisions. It is given each change while the partition
// still shows what was before.
type decisionLog struct {
	c      *Controller
	recent []Decision
	// listed counts the partitions since the last report, and more sums up those past
	// listedPartitions.
	listed int
	more   []Decision
	// The counts run from the start of the term. logged is what has been logged of the first.
	leaderChanges, uncleanElections, logged int64
}

func (l *decisionLog) add(d Decision) {
	d.Time = l.c.now
	l.recent = keepLast(l.recent, d)
}

// hasRoom reports whether a partition can be listed, and otherwise counts it.
func (l *decisionLog) hasRoom(counted Decision) bool {
	if l.listed++; l.listed <= listedPartitions {
		return true
	}
	i := slices.IndexFunc(l.more, func(d Decision) bool { return d.Kind == counted.Kind && d.Reason == counted.Reason })
	if i < 0 {
		i, l.more = len(l.more), append(l.more, counted)
	}
	l.more[i].Count++
	return false
}

// notes closes the present counts, and returns the log in words.
func (l *decisionLog) notes() []cluster.Note {
	for _, d := range l.more {
		l.add(d)
	}
	l.listed, l.more = 0, nil
	return xslices.Map(l.recent, Decision.note)
}

func (l *decisionLog) stateChanged(c *change, cause Cause) {
	p, next := c.p, &c.Next
	if p.isShard() && c.reconciled && p.Leader != cluster.NoBroker && l.c.owners.timeIsUp(p) {
		// It stays in the report for longer than a decision does.
		l.c.report.drop(p.topic.Name, p.name().String(), "its handover was cut short: "+Reason{ReleaseOverdue, p.Leader}.String())
	}
	if !p.HasState() || next.Leader == p.Leader {
		return
	}
	if l.leaderChanges++; c.Unclean {
		l.uncleanElections++
		l.c.log(Warn, "unclean election: data may be lost", "partition", p.name().String(), "leader", next.Leader, "former_isr", p.ISR)
	}
	if reason := l.reason(c, cause); l.hasRoom(Decision{Kind: MoreLeadersChanged, Reason: reason}) {
		l.add(Decision{
			Kind: LeaderChanged, Topic: p.topic.Name, Partition: p.ID, Reason: reason,
			From: []cluster.BrokerID{p.Leader}, To: []cluster.BrokerID{next.Leader},
		})
	}
}

func (l *decisionLog) reason(c *change, cause Cause) Reason {
	old := c.p.Leader
	switch standing := l.c.members.standing(c.p, old); {
	case c.Unclean:
		return Reason{Cause: Unclean}
	case cause != 0 && !c.reconciled:
		return Reason{Cause: cause}
	case old == cluster.NoBroker && c.p.isShard():
		return Reason{Cause: HadNoOwner}
	case old == cluster.NoBroker:
		return Reason{LeaderReturned, c.Next.Leader}
	case c.reconciled && l.c.owners.timeIsUp(c.p):
		return Reason{ReleaseOverdue, old}
	case standing.Failed:
		return Reason{ReplicaFailed, old}
	case !standing.Up():
		return Reason{LeaderGone, old}
	case standing.Unreachable:
		return Reason{LeaderUnreachable, old}
	case standing.LostStorage != "":
		return Reason{LeaderLostStorage, old}
	case standing.Restarted:
		return Reason{LeaderRestarted, old}
	case standing.Presence == fsm.Leaving:
		return Reason{LeaderLeaving, old}
	}
	return Reason{MovedAway, old}
}

func (l *decisionLog) logLeaderChanges() {
	if l.leaderChanges > l.logged {
		l.c.log(Info, "changed leaders", "partitions", l.leaderChanges-l.logged)
		l.logged = l.leaderChanges
	}
}

func (l *decisionLog) assignmentChanged(c *change) {
	p, was, next := c.p, c.p.Assignment(), c.Next.Assignment
	if c.Abandoned {
		l.c.report.drop(p.topic.Name, p.name().String(), fmt.Sprintf("the move to %v was cancelled: it led to a retired broker", was.Target()))
		return
	}
	if !l.hasRoom(Decision{Kind: MoreMoves}) {
		return
	}
	d := Decision{Kind: MoveEnded, Topic: p.topic.Name, Partition: p.ID, From: was.Origin(), To: next.Replicas}
	switch {
	case next.Moving():
		d.Kind, d.From, d.To = MoveBegan, next.Origin(), next.Target()
	case was.Moving() && slices.Equal(next.Replicas, was.Origin()):
		d.Kind, d.To = MoveCancelled, was.Target()
	}
	l.add(d)
}

package client

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/metastore"
)

// BadMove is an entry of a plan that was refused.
type BadMove struct {
	// Index is the entry's place in the plan, from 0.
	Index int
	cluster.TopicPartition
	Err error
}

// PlanError lists every bad entry of a plan. It matches each entry's error.
type PlanError struct{ Bad []BadMove }

func (e *PlanError) Error() string {
	var text strings.Builder
	text.WriteString("the plan was refused:")
	for _, bad := range e.Bad {
		fmt.Fprintf(&text, "\n  %v: %v", bad.TopicPartition, bad.Err)
	}
	return text.String()
}

// Unwrap returns the entries' errors.
func (e *PlanError) Unwrap() []error {
	errs := make([]error, len(e.Bad))
	for i, bad := range e.Bad {
		errs[i] = bad.Err
	}
	return errs
}

// Change is a partition's list of replicas before and after a move.
type Change struct {
	cluster.TopicPartition
	From []cluster.BrokerID `json:"from"`
	To   []cluster.BrokerID `json:"to"`
}

// Undo returns the plan that puts the changed partitions back.
func Undo(changes []Change) []cluster.Move {
	moves := make([]cluster.Move, len(changes))
	for i, change := range changes {
		moves[i] = cluster.Move{TopicPartition: change.TopicPartition, Replicas: change.From}
	}
	return moves
}

// planView holds the topics that a plan names, with the states of its partitions.
type planView struct {
	topics  []Topic
	brokers brokerSet
}

func (v planView) find(tp cluster.TopicPartition) (*cluster.Partition, error) {
	t := findTopic(v.topics, tp.Topic)
	switch {
	case t == nil:
		if err := cluster.ValidateTopicName(tp.Topic); err != nil {
			return nil, err
		}
		return nil, unknownTopic(tp.Topic)
	case t.Deleting:
		return nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %s is being deleted", tp.Topic)
	case t.IsQuarantined(tp.Partition):
		return nil, quarantined(t, tp.Partition)
	case tp.Partition < 0 || int(tp.Partition) >= len(t.Partitions):
		return nil, cluster.ErrUnknownTopicOrPartition.Errorf("topic %s has only partitions 0 to %d", tp.Topic, len(t.Partitions)-1)
	}
	return &t.Partitions[tp.Partition], nil
}

func quarantined(t *Topic, p cluster.PartitionID) error {
	if len(t.Quarantined) > 0 {
		return cluster.ErrInvalidTopic.Errorf("the state of %s-%d cannot be read, so repair the topic first", t.Name, p)
	}
	return cluster.ErrInvalidTopic.Errorf("topic %s has a node that cannot be read, so repair it first", t.Name)
}

func (c *Client) viewPlan(ctx context.Context, plan []cluster.Move) (planView, error) {
	named := make([]cluster.TopicPartition, 0, len(plan))
	for _, m := range plan {
		if m.Partition >= 0 && cluster.ValidateTopicName(m.Topic) == nil {
			named = append(named, m.TopicPartition)
		}
	}
	return inJob(ctx, c, func(job *metastore.Job) (planView, error) {
		stored, err := job.Partitions(ctx, named)
		if err != nil {
			return planView{}, err
		}
		brokers, err := readBrokers(ctx, job)
		return planView{topicsOf(stored), brokers}, err
	})
}

// CheckPlan checks a whole plan and changes nothing. It returns the changes that
// the plan makes, without the entries that are in place already, or a [*PlanError].
func (c *Client) CheckPlan(ctx context.Context, plan []cluster.Move) ([]Change, error) {
	v, err := c.viewPlan(ctx, plan)
	if err != nil {
		return nil, err
	}
	var bad []BadMove
	changes := []Change{}
	for i, err := range fsm.CheckMoves(plan, v.find, v.brokers.live) {
		m := plan[i]
		if m.Replicas == nil { // The controller would take this for a cancellation.
			err = cluster.ValidateReplicas(nil)
		}
		if err != nil {
			bad = append(bad, BadMove{i, m.TopicPartition, err})
		} else if p, _ := v.find(m.TopicPartition); Moving(p) || !slices.Equal(p.Replicas, m.Replicas) {
			changes = append(changes, Change{m.TopicPartition, p.Origin(), m.Replicas})
		}
	}
	if bad != nil {
		return nil, &PlanError{bad}
	}
	return changes, nil
}

// Goal says what [Client.GeneratePlan] plans for. The zero value spreads all
// topics over the live brokers.
type Goal struct {
	// Topics is empty for all, except those that are being deleted or have single owners.
	Topics []string
	// Brokers lists those that are to hold the replicas, which must be live. Empty means all live ones
	// that are not cordoned.
	Brokers []cluster.BrokerID
	// Without lists brokers that are to hold no replicas.
	Without []cluster.BrokerID
	// ReplicationFactor is 0 to keep each partition's.
	ReplicationFactor int
	// IgnoreRacks plans as if no broker had a rack.
	IgnoreRacks bool
	// LeftOut, if set, is called for each move that the goal needs and the plan
	// lacks, because the partition's state is quarantined.
	LeftOut func(cluster.Move)
}

// GeneratePlan returns a plan that reaches the goal, keeps racks apart and moves
// as few replicas as it can. It changes nothing. It leaves out partitions whose
// state is quarantined, and fails if a whole topic is.
func (c *Client) GeneratePlan(ctx context.Context, goal Goal) ([]cluster.Move, error) {
	d, err := c.Describe(ctx, goal.Topics...)
	if err != nil {
		return nil, err
	}
	for _, id := range goal.Brokers {
		if !d.brokers.live(id) {
			return nil, cluster.ErrBrokerNotAvailable.Errorf("%d is not a live broker", id)
		}
	}
	for _, id := range goal.Without {
		if d.brokers[id] == nil {
			return nil, unknownBrokerError(id)
		}
	}
	var brokers []cluster.Broker
	for _, b := range d.Brokers {
		chosen := slices.Contains(goal.Brokers, b.ID) || len(goal.Brokers) == 0 && d.brokers.available(b.ID) && b.Cordon == ""
		if goal.IgnoreRacks {
			b.Rack = ""
		}
		if chosen && !slices.Contains(goal.Without, b.ID) {
			brokers = append(brokers, b.Broker)
		}
	}
	var topics []cluster.Topic
	for _, t := range d.Topics {
		if (t.Deleting || t.SingleOwner() != nil) && len(goal.Topics) == 0 {
			continue
		}
		if t.SingleOwner() != nil {
			return nil, cluster.ErrInvalidTopic.Errorf("topic %s has single owners, and the controller spreads those by itself: drain a broker to empty it", t.Name)
		}
		// Without a topic's assignment, nobody can tell what a plan would leave undone.
		if _, err := (planView{topics: d.Topics}).find(cluster.TopicPartition{Topic: t.Name}); err != nil && (t.Deleting || len(t.Quarantined) == 0) {
			return nil, err
		}
		topics = append(topics, t.Topic)
	}
	moves, err := fsm.Generate(topics, brokers, goal.ReplicationFactor)
	return slices.DeleteFunc(moves, func(m cluster.Move) bool {
		leftOut := findTopic(d.Topics, m.Topic).IsQuarantined(m.Partition)
		if leftOut && goal.LeftOut != nil {
			goal.LeftOut(m)
		}
		return leftOut
	}), err
}

// MoveState says how far an entry of a plan has come.
type MoveState string

// The states of an entry.
const (
	// MoveDone means that the partition has the planned replicas, and is not moving.
	MoveDone MoveState = "done"
	// MoveRunning means that it is on its way there, or queued.
	MoveRunning MoveState = "running"
	// MoveElsewhere means that it has other replicas, or is moving to others.
	MoveElsewhere MoveState = "elsewhere"
	// MoveUnknown means that it does not exist or cannot be read.
	MoveUnknown MoveState = "unknown"
)

// MoveStatus is an entry of a plan with its progress.
type MoveStatus struct {
	cluster.Move
	State MoveState `json:"state"`
	// Current lists the partition's replicas now.
	Current []cluster.BrokerID `json:"current"`
	// Awaited lists the planned replicas of a running move that are not in sync.
	Awaited []cluster.BrokerID `json:"awaited,omitempty"`
}

// VerifyPlan returns the progress of each entry, in order.
func (c *Client) VerifyPlan(ctx context.Context, plan []cluster.Move) ([]MoveStatus, error) {
	v, err := c.viewPlan(ctx, plan)
	if err != nil {
		return nil, err
	}
	statuses := make([]MoveStatus, len(plan))
	for i, m := range plan {
		statuses[i] = MoveStatus{Move: m, State: MoveUnknown}
		if p, err := v.find(m.TopicPartition); err == nil {
			statuses[i] = progress(m, p)
		}
	}
	return statuses, nil
}

func progress(m cluster.Move, p *cluster.Partition) MoveStatus {
	s := MoveStatus{Move: m, State: MoveDone, Current: p.Replicas}
	switch {
	case !slices.Equal(p.Destination(), m.Replicas):
		s.State = MoveElsewhere
	case Moving(p):
		s.State = MoveRunning
		s.Awaited = slices.DeleteFunc(slices.Clone(m.Replicas), func(id cluster.BrokerID) bool { return slices.Contains(p.ISR, id) })
	}
	return s
}

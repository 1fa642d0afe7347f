package packed

import (
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

// record is one partition: its assignment and its state, each encoded. Most changes replace
// one of the two, so a page is rewritten without decoding the rest. state is empty if the
// partition has none.
type record struct{ assignment, state []byte }

func (in *input) record() record { return record{in.bytes(), in.bytes()} }

func (r record) appendTo(out []byte) []byte {
	return appendBytes(appendBytes(out, r.assignment), r.state)
}

// weight is about what the record takes once it has a state. Pages are filled by weight, so
// that first states do not overfill them.
func (r record) weight() int { return 2*len(r.assignment) + 10 }

func appendAssignment(out []byte, a *cluster.Assignment) []byte {
	out = appendBrokers(out, a.Replicas)
	if len(a.Adding)+len(a.Removing)+len(a.Before) == 0 {
		return out
	}
	return appendBrokers(appendBrokers(appendBrokers(out, a.Adding), a.Removing), a.Before)
}

func (lists *arena) assignment(data []byte) (a cluster.Assignment, err error) {
	in := input{rest: data}
	if a.Replicas = lists.brokers(&in); len(in.rest) > 0 {
		a.Adding, a.Removing, a.Before = lists.brokers(&in), lists.brokers(&in), lists.brokers(&in)
	}
	return a, in.end()
}

const recoveringFlag = 1

func appendState(out []byte, s *cluster.PartitionState, extra layout.Extra) []byte {
	out = appendLong(out, int64(s.Leader)+1)
	out = appendNumber(appendNumber(appendNumber(out, s.LeaderEpoch), s.PartitionEpoch), s.ControllerEpoch)
	out = appendBrokers(out, s.ISR)
	var flags int32
	if s.Recovering {
		flags |= recoveringFlag
	}
	if flags == 0 && len(s.LostStorage)+len(s.Queued)+len(extra) == 0 {
		return out
	}
	return appendBytes(appendBrokers(appendBytes(appendNumber(out, flags), s.LostStorage), s.Queued), extra)
}

func (lists *arena) state(data []byte, s *cluster.PartitionState) (extra layout.Extra, err error) {
	in := input{rest: data}
	*s = cluster.PartitionState{Leader: cluster.BrokerID(int64(in.upTo(1<<31)) - 1)}
	s.LeaderEpoch, s.PartitionEpoch = cluster.LeaderEpoch(in.number()), cluster.PartitionEpoch(in.number())
	s.ControllerEpoch, s.ISR = cluster.ControllerEpoch(in.number()), lists.brokers(&in)
	if len(in.rest) > 0 {
		flags := in.number()
		in.require(flags&^recoveringFlag == 0)
		s.Recovering, s.LostStorage = flags&recoveringFlag != 0, cluster.StorageID(in.bytes())
		s.Queued, extra = lists.brokers(&in), layout.Extra(in.bytes())
	}
	return extra, in.end()
}

// partitionEpoch reads only that from a state that has been checked.
func partitionEpoch(state []byte) cluster.PartitionEpoch {
	in := input{rest: state}
	in.long()
	in.number()
	return cluster.PartitionEpoch(in.number())
}

// checker refuses the records that Kafka's layout would refuse, and allocates nothing for
// an ordinary one.
type checker struct{ scratch [64]cluster.BrokerID }

func (c *checker) check(r record) error {
	lists := arena{free: c.scratch[:]}
	a, err := lists.assignment(r.assignment)
	if err == nil {
		err = checkAssignment(&a)
	}
	if err != nil || len(r.state) == 0 {
		return err
	}
	var s cluster.PartitionState
	switch _, err := lists.state(r.state, &s); {
	case err != nil:
		return errors.New("its state is malformed, or has a negative number")
	case len(s.ISR) == 0 && (s.Leader != cluster.NoBroker || s.LeaderEpoch == 0 && s.ControllerEpoch == 0):
		return errors.New("the ISR is empty")
	}
	return checkLists(s.ISR, s.Queued)
}

func checkLists(lists ...[]cluster.BrokerID) error {
	for _, ids := range lists {
		if len(ids) > 0 {
			if err := cluster.ValidateReplicas(ids); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkAssignment(a *cluster.Assignment) error {
	if err := cluster.ValidateReplicas(a.Replicas); err != nil || len(a.Adding)+len(a.Removing)+len(a.Before) == 0 {
		return err
	}
	if err := checkLists(a.Adding, a.Removing, a.Before); err != nil {
		return err
	}
	moved := slices.Concat(a.Adding, a.Removing)
	for i, id := range moved {
		if !slices.Contains(a.Replicas, id) || slices.Contains(moved[:i], id) {
			return fmt.Errorf("broker %d is added or removed, and is not among the replicas or is both", id)
		}
	}
	if len(a.Removing) == len(a.Replicas) {
		return errors.New("no replica would remain")
	}
	return nil
}

package fsm

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// Presence says whether a broker is there.
type Presence uint8

// How a broker can be present.
const (
	// Gone is not registered.
	Gone Presence = iota
	// Live is registered, and staying.
	Live
	// Leaving is registered, and in controlled shutdown.
	Leaving
	// Silent lost its registration while the store was out of reach, and may
	// well be running. It keeps what it has and is given nothing new.
	Silent
	// Retired is gone for good. Nothing waits for it.
	Retired
)

// Standing is what is known of one replica's broker.
type Standing struct {
	Presence Presence
	Epoch    cluster.BrokerEpoch
	Storage  cluster.StorageID
	// Restarted says that the broker is a new process, and that this partition
	// has not been told yet.
	Restarted bool
	// LostStorage, with Restarted, names the storage that it no longer has.
	LostStorage cluster.StorageID
	// Failed says that the broker has reported this replica as failed.
	Failed bool
	// Unreachable says that the broker is registered, but does not answer the controller.
	// It is given nothing new. Judged says that a verdict stands against it too, so it
	// also loses what others can take.
	Unreachable, Judged bool
	// Unconfirmed says that the broker is registered, but that its session may have outlived
	// its process: it is Unreachable, is late to answer, or has not been tried yet.
	Unconfirmed bool
}

// Registered reports whether the broker can be sent requests.
func (s Standing) Registered() bool { return s.Presence == Live || s.Presence == Leaving }

// Up reports whether the replica counts as running.
func (s Standing) Up() bool { return (s.Registered() || s.Presence == Silent) && !s.Failed }

// Restarted classifies a broker's registration against the one that was handled
// last. Kafka's brokers give no process id, so each registration of theirs is a
// restart. lost is the storage that the broker no longer has, if any.
func Restarted(last, now cluster.Broker) (restarted bool, lost cluster.StorageID) {
	if last.Storage != "" && now.Storage != "" && last.Storage != now.Storage {
		return true, last.Storage
	}
	return last.Process != now.Process || now.Process == "" && last.Epoch != now.Epoch, ""
}

// LeaderPolicy ranks a partition's replicas, the best leader first. The first
// is the preferred leader, so the same input must give the same order. It may
// reorder replicas in place. Brokers that it adds are ignored, and those that
// it omits come last. Nil keeps the assignment's order, as Kafka does.
type LeaderPolicy func(tp cluster.TopicPartition, replicas []cluster.BrokerID) []cluster.BrokerID

// Situation is all that a decision about one partition depends on, besides the
// partition itself.
type Situation struct {
	Topic    string
	Standing func(cluster.BrokerID) Standing
	// Epoch is the deciding controller's.
	Epoch cluster.ControllerEpoch
	// Unclean allows a leader from outside the ISR.
	Unclean bool
	// HoldMoves puts off finishing moves, so that they share one write.
	HoldMoves bool
	// Replacing says that a running move replaces replicas one for one. If none of those that
	// leave is in sync, it ends once the added ones are, even if one that stays is not.
	Replacing bool
	// SeveralVerdicts says that two or more brokers are Judged.
	SeveralVerdicts bool
	Leaders         LeaderPolicy
}

// Decision is what a partition should become. The state must be stored before
// the assignment, and both before any broker hears of either: that order leaves
// a sound partition wherever a controller dies.
type Decision struct {
	// Next has the partition epoch that it was decided from.
	Next cluster.Partition
	// WriteState and WriteAssignment say which parts must be stored.
	WriteState, WriteAssignment bool
	// Unclean says that the new leader may lack acknowledged data.
	Unclean bool
	// Abandoned says that a move was cancelled, as it led to a retired broker.
	Abandoned bool
}

// conclude finishes a decision of the controller's own. However much changed,
// the leader epoch rises once.
func (s Situation) conclude(p *cluster.Partition, d Decision) Decision {
	next := &d.Next
	d.WriteAssignment = !next.Equal(p.Assignment)
	d.WriteState = next.HasState() && (d.WriteState || d.WriteAssignment || next.Leader != p.Leader ||
		!slices.Equal(next.ISR, p.ISR) || next.LostStorage != p.LostStorage || !slices.Equal(next.Queued, p.Queued))
	if d.WriteState && s.Standing(next.Leader).Unreachable && !s.Undecided(next) {
		// It would not hear of the new leader epoch, and its followers would.
		if successor := s.successor(next, next.ISR); successor != cluster.NoBroker {
			next.Leader = successor
		}
	}
	if d.WriteState {
		next.ControllerEpoch = s.Epoch
		if p.HasState() {
			next.LeaderEpoch = p.LeaderEpoch + 1
		}
	}
	return d
}

// Preferred returns the replica that should lead p when it can.
func (s Situation) Preferred(p *cluster.Partition) cluster.BrokerID {
	return s.ranked(p.ID, p.Target())[0]
}

// Serving reports whether replica id should hold a role in p.
func (s Situation) Serving(p *cluster.Partition, id cluster.BrokerID) bool {
	standing := s.Standing(id)
	return standing.Up() && (standing.Presence != Leaving || slices.Contains(p.ISR, id))
}

func (s Situation) ranked(p cluster.PartitionID, replicas []cluster.BrokerID) []cluster.BrokerID {
	if s.Leaders == nil {
		return replicas
	}
	proposed := s.Leaders(cluster.TopicPartition{Topic: s.Topic, Partition: p}, slices.Clone(replicas))
	order := make([]cluster.BrokerID, 0, len(replicas))
	for _, id := range slices.Concat(proposed, replicas) {
		if slices.Contains(replicas, id) && !slices.Contains(order, id) {
			order = append(order, id)
		}
	}
	return order
}

// best returns the highest-ranked replica of p that passes ok, or NoBroker.
func (s Situation) best(p *cluster.Partition, ok func(cluster.BrokerID) bool) cluster.BrokerID {
	order := s.ranked(p.ID, p.Replicas)
	if i := slices.IndexFunc(order, ok); i >= 0 {
		return order[i]
	}
	return cluster.NoBroker
}

// available reports whether a replica can be given something new.
func (s Situation) available(id cluster.BrokerID) bool {
	standing := s.Standing(id)
	return standing.Presence == Live && !standing.Failed && !standing.Unreachable
}

// successor returns the best available member of isr, or NoBroker.
func (s Situation) successor(p *cluster.Partition, isr []cluster.BrokerID) cluster.BrokerID {
	return s.best(p, func(id cluster.BrokerID) bool { return slices.Contains(isr, id) && s.available(id) })
}

// keepIDs filters ids in order. It returns ids itself if all pass, so that an
// unchanged partition costs no allocation.
func keepIDs(ids []cluster.BrokerID, ok func(cluster.BrokerID) bool) []cluster.BrokerID {
	for i, id := range ids {
		if ok(id) {
			continue
		}
		kept := append(make([]cluster.BrokerID, 0, len(ids)-1), ids[:i]...)
		for _, id := range ids[i+1:] {
			if ok(id) {
				kept = append(kept, id)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	}
	return ids
}

func idsWithin(ids, set []cluster.BrokerID) []cluster.BrokerID {
	return keepIDs(ids, func(id cluster.BrokerID) bool { return slices.Contains(set, id) })
}

func idsOutside(ids, set []cluster.BrokerID) []cluster.BrokerID {
	return keepIDs(ids, func(id cluster.BrokerID) bool { return !slices.Contains(set, id) })
}

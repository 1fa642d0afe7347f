package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// topicID returns the id under which the topic's partitions were given out. Under
// any other, brokers would take their replicas for an earlier topic's and delete them.
func (f *repairFacts) topicID() (cluster.TopicID, error) {
	t, known := f.stored, f.knownIDs()
	stored := cmp.Or(t.KeptID, t.ID)
	taken := f.idOwner != "" && f.idOwner != t.Name
	// Unless something is wrong with the topic's node, a node that knows another id
	// has only missed that the topic was deleted and made again.
	doubted := t.Damage != nil || f.reported[metastore.WholeTopic] || stored.IsZero() && f.anyServed()
	switch {
	case !taken && (!t.KeptID.IsZero() || !doubted || slices.Contains(known, stored)):
		return stored, nil
	case len(known) == 1:
		return known[0], nil
	case len(known) > 1:
		return stored, fmt.Errorf("the store does not confirm its id, and the nodes disagree on it: %v; write the right one into its node", known)
	case !taken:
		return stored, nil
	case f.anyServed():
		return stored, fmt.Errorf("its id %v belongs to topic %s, and no node knows its own; start a broker that knows it, or write it into the topic's node and its partitions folder", stored, f.idOwner)
	}
	return f.freshID, nil
}

// assignmentCause says why the topic's node must be written, or returns "".
func (r *repairPlan) assignmentCause(partitions int) string {
	t := r.stored
	switch {
	case t.Damage != nil:
		return t.Damage.Cause.Error()
	case t.ID.IsZero() && t.KeptID.IsZero() && !r.id.IsZero():
		return "it has lost its topic_id"
	case cmp.Or(t.ID, t.KeptID) != r.id:
		return fmt.Sprintf("its topic_id %v is not the topic's own", t.ID)
	case partitions > len(t.Partitions) || len(t.Partitions[partitions-1].Replicas) == 0:
		return fmt.Sprintf("it does not list all of the topic's %d partitions", partitions)
	}
	return ""
}

// planAssignment returns the topic's assignment, which it rebuilds if the topic's
// node is damaged.
func (r *repairPlan) planAssignment() ([]cluster.Assignment, error) {
	t, count := r.stored, 0
	believed := r.believesNode()
	for _, p := range t.Partitions {
		if believed && len(p.Replicas) > 0 || r.wasServed(p.ID) {
			count = int(p.ID) + 1
		}
	}
	for p := range r.known {
		count = max(count, int(p)+1)
	}
	if t.Damage != nil && t.Damage.Kind == metastore.TooFewPartitions {
		count = max(count, len(t.Partitions))
	}
	if count == 0 {
		return nil, errors.New("its node is damaged, and no registered node knows its replicas; start one that does, or correct the node by hand")
	}
	all, cause := make([]cluster.Assignment, count), r.assignmentCause(count)
	for i := count - 1; i >= 0; i-- {
		p := cluster.PartitionID(i)
		var stored cluster.Partition
		if i < len(t.Partitions) {
			stored = t.Partitions[i]
		}
		known, isKnown := r.known[p]
		switch {
		case cause == "":
			all[i] = stored.Assignment
			continue
		case believed && len(stored.Replicas) > 0:
			all[i] = stored.Assignment
		case isKnown:
			all[i] = known.Assignment
			if stored.LeaderEpoch > known.LeaderEpoch {
				r.risk("The nodes know these only from before their last change. A replica that was added since, and is not in sync, is left out.", p)
			}
		case t.Damage != nil && t.Damage.Kind == metastore.LostPage:
			// A page cannot be corrected or removed by hand, so this is the way to give such a topic up.
			if !t.Deleting || len(r.brokers) == 0 {
				return nil, fmt.Errorf("no registered node knows the replicas of partition %d; start one that does, put %s back, "+
					"or mark the topic for deletion and repair it with a broker running", p, t.Damage.Subject)
			}
			all[i] = cluster.Assignment{Replicas: r.brokers[:1:1]}
			r.risk("Nothing knows their replicas. They get a stand-in, so that the topic's deletion can go on.", p)
		case r.wasServed(p) || i == count-1:
			return nil, fmt.Errorf("no registered node knows the replicas of partition %d; start one that does, or correct the topic's node by hand", p)
		default:
			all[i] = cluster.Assignment{Replicas: all[i+1].Replicas}
			r.risk("These have never had a leader, so they hold no data and nothing knows their replicas. They get those of the next partition.", p)
		}
		all[i] = including(all[i], slices.Concat(known.Replicas, known.ISR, stored.ISR))
	}
	if cause == "" {
		return all, nil
	}
	for _, risk := range r.Risks {
		slices.Sort(risk.Partitions)
	}
	if t.Damage != nil && t.Damage.Kind == metastore.EphemeralTopic {
		r.risk("An ephemeral node must be removed before it can be made again, so the topic is missing for a moment.")
	}
	if r.id.IsZero() {
		r.risk("Nothing knows an id for the topic, so the controller gives it a new one. A broker that holds replicas under an earlier id deletes them.")
	}
	r.Assignment, r.write.Assignments = &RepairedAssignment{Cause: cause, ID: r.id, Partitions: slices.Clone(all)}, all
	r.write.SingleOwner = r.singleOwner()
	return all, nil
}

// singleOwner returns the topic's kind by the nodes' word, since its node may be what is damaged.
func (r *repairPlan) singleOwner() *cluster.SingleOwner {
	for _, p := range r.known {
		return p.SingleOwner // It is the same for all.
	}
	return r.stored.SingleOwner()
}

// believesNode reports whether the lists in the topic's node are the topic's own.
// With another id they may be a copy of another topic's, so they count only if
// they have every replica that is known otherwise.
func (r *repairPlan) believesNode() bool {
	t := r.stored
	return t.ID.IsZero() || t.ID == r.id || !slices.ContainsFunc(t.Partitions, func(p cluster.Partition) bool {
		return len(p.Replicas) > 0 && !within(slices.Concat(p.ISR, r.known[p.ID].Replicas), p.Replicas)
	})
}

// including returns a with those of the brokers that it lacks. They come after its
// target, so that the preferred leader stays and a move's removals stay last.
func including(a cluster.Assignment, brokers []cluster.BrokerID) cluster.Assignment {
	for _, id := range brokers {
		if !slices.Contains(a.Replicas, id) {
			a.Replicas = slices.Insert(slices.Clone(a.Replicas), len(a.Target()), id)
		}
	}
	return a
}

package client

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// unknownStorage is no broker's storage, so a partition that names it as lost
// needs an unclean election.
const unknownStorage cluster.StorageID = "(unknown)"

// stateCause says why a partition's state must be written, or returns "".
func (r *repairPlan) stateCause(p cluster.PartitionID) string {
	known := r.known[p]
	switch damage := r.stored.DamagedStates[p]; {
	case damage != nil:
		return damage.Cause.Error()
	case r.wasServed(p), r.stored.Deleting:
	case known.HasState(), r.reported[p]:
		return "it is missing, although the partition has had a state"
	}
	return ""
}

func (r *repairPlan) planStates(assignments []cluster.Assignment) error {
	for i, a := range assignments {
		p := cluster.PartitionID(i)
		if cause := r.stateCause(p); cause != "" {
			state, err := r.rebuildState(p, a.Replicas)
			if err != nil {
				return fmt.Errorf("partition %d: %w", p, err)
			}
			unclean := state.LostStorage != "" || len(state.ISR) == 0 && r.singleOwner() == nil
			r.States = append(r.States, RepairedState{Partition: p, Cause: cause, PartitionState: state, NeedsUnclean: unclean})
			r.write.States = append(r.write.States, cluster.Partition{ID: p, PartitionState: state})
			r.write.RepairedEpoch = max(r.write.RepairedEpoch, state.LeaderEpoch)
		}
	}
	return nil
}

func (r *repairPlan) rebuildState(p cluster.PartitionID, replicas []cluster.BrokerID) (state cluster.PartitionState, err error) {
	known := r.known[p]
	if r.singleOwner() != nil {
		// Without a last owner, the controller waits out every node's lease, and then gives the shard to any.
		state = cluster.PartitionState{Leader: cluster.NoBroker, PartitionEpoch: known.PartitionEpoch + 1, ControllerEpoch: r.controllerEpoch}
		state.LeaderEpoch, err = r.leaderEpochAbove(r.highest)
		return state, err
	}
	if !known.HasState() {
		r.risk("No node knows their state, so they stay offline until an unclean election, which may lose acknowledged data.", p)
		// No member of this ISR counts as holding the data, because of the lost storage.
		state = cluster.PartitionState{Leader: cluster.NoBroker, ISR: replicas, LostStorage: unknownStorage, ControllerEpoch: r.controllerEpoch}
		state.LeaderEpoch, err = r.leaderEpochAbove(r.highest)
		return state, err
	}
	state = cluster.PartitionState{
		Leader: known.Leader, ISR: append([]cluster.BrokerID{}, known.ISR...), Recovering: known.Recovering,
		PartitionEpoch: known.PartitionEpoch + 1, ControllerEpoch: max(r.controllerEpoch, known.ControllerEpoch),
	}
	if !slices.Contains(state.ISR, state.Leader) {
		state.Leader = cluster.NoBroker
	}
	switch {
	case len(state.ISR) == 0:
		r.risk("No replica of these is in sync, so they stay offline until an unclean election, which may lose acknowledged data.", p)
	case known.Annotated && state.Leader == cluster.NoBroker:
		state.LostStorage = unknownStorage // Metadata does not say whether the annotation was a lost disk.
		r.risk("These were offline, and their last in-sync replica may have lost its data. They stay offline until an unclean election, which may lose acknowledged data.", p)
	case slices.ContainsFunc(replicas, func(id cluster.BrokerID) bool { return !r.knowsState(id, p) }):
		r.risk("Not all of their replicas gave a state. If one knows a newer state, the ISR written here may name a replica that lacks acknowledged data.", p)
	}
	if known.Annotated {
		r.risk("Their stored state held more than the nodes are told. A move that was still queued is forgotten.", p)
	}
	state.LeaderEpoch, err = r.leaderEpochAbove(known.LeaderEpoch)
	return state, err
}

// knowsState reports whether a node has given a state for partition p.
func (r *repairPlan) knowsState(node cluster.BrokerID, p cluster.PartitionID) bool {
	partitions := r.answerOf(node)
	i, found := slices.BinarySearchFunc(partitions, p, func(held cluster.Partition, p cluster.PartitionID) int { return cmp.Compare(held.ID, p) })
	return found && partitions[i].HasState()
}

// leaderEpochAbove returns a leader epoch that is safely above all that can have
// been handed out for a partition which was last seen at the given one. Unseen,
// that epoch may have risen by ordinary changes, which the margin covers; by an
// earlier repair, which the store records; and by recoveries, which raised the
// controller epoch by as much.
func (r *repairPlan) leaderEpochAbove(seen cluster.LeaderEpoch) (cluster.LeaderEpoch, error) {
	highest := max(int64(seen), int64(r.stored.RepairedEpoch)+int64(r.controllerEpoch))
	if highest+DefaultMargin > metastore.HighestEpoch {
		return 0, fmt.Errorf("its leader epoch may have reached %d, which leaves no room to raise it", highest)
	}
	return cluster.LeaderEpoch(highest + DefaultMargin), nil
}

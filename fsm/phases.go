package fsm

import "slices"

// PartitionPhase is a state of the partition state machine.
type PartitionPhase uint8

// The four partition states.
const (
	PartitionNonExistent PartitionPhase = iota
	// PartitionNew is assigned but has never had a leader.
	PartitionNew
	PartitionOnline
	PartitionOffline
)

var partitionMoves = [...][]PartitionPhase{
	PartitionNonExistent: {PartitionNew},
	PartitionNew:         {PartitionOnline, PartitionOffline},
	PartitionOnline:      {PartitionOnline, PartitionOffline},
	PartitionOffline:     {PartitionOnline, PartitionOffline, PartitionNonExistent},
}

func (p PartitionPhase) String() string {
	return [...]string{"NonExistent", "New", "Online", "Offline"}[p]
}

// CanBecome reports whether the move from p to next is legal.
func (p PartitionPhase) CanBecome(next PartitionPhase) bool {
	return slices.Contains(partitionMoves[p], next)
}

// PartitionFacts is what decides a partition's phase.
type PartitionFacts struct {
	HasState, HasLeader, Deleting bool
}

// Step returns the next phase on the way to the one that fits f, or p if it
// fits already. Every step is a legal move.
func (p PartitionPhase) Step(f PartitionFacts) PartitionPhase {
	switch {
	case f.Deleting && (p == PartitionOffline || p == PartitionNonExistent):
		return PartitionNonExistent
	case f.Deleting:
		return PartitionOffline
	case p == PartitionNonExistent, p == PartitionNew && !f.HasState:
		return PartitionNew
	case f.HasLeader:
		return PartitionOnline
	}
	return PartitionOffline
}

// ReplicaPhase is a state of the replica state machine.
type ReplicaPhase uint8

// The seven replica states.
const (
	ReplicaNonExistent ReplicaPhase = iota
	ReplicaNew
	ReplicaOnline
	ReplicaOffline
	// ReplicaDeletionStarted has been told to delete its data.
	ReplicaDeletionStarted
	ReplicaDeletionSuccessful
	// ReplicaDeletionIneligible cannot be deleted now: its broker is away, or has
	// not finished.
	ReplicaDeletionIneligible
)

var replicaMoves = [...][]ReplicaPhase{
	ReplicaNonExistent:        {ReplicaNew},
	ReplicaNew:                {ReplicaOnline, ReplicaOffline},
	ReplicaOnline:             {ReplicaOnline, ReplicaOffline},
	ReplicaOffline:            {ReplicaOnline, ReplicaOffline, ReplicaDeletionStarted, ReplicaDeletionIneligible},
	ReplicaDeletionStarted:    {ReplicaDeletionSuccessful, ReplicaDeletionIneligible},
	ReplicaDeletionSuccessful: {ReplicaNonExistent},
	ReplicaDeletionIneligible: {ReplicaOnline, ReplicaOffline},
}

func (r ReplicaPhase) String() string {
	return [...]string{"NonExistent", "New", "Online", "Offline", "DeletionStarted", "DeletionSuccessful", "DeletionIneligible"}[r]
}

// CanBecome reports whether the move from r to next is legal.
func (r ReplicaPhase) CanBecome(next ReplicaPhase) bool {
	return slices.Contains(replicaMoves[r], next)
}

// ReplicaFacts is what decides a replica's phase.
type ReplicaFacts struct {
	// Doomed says that the replica's topic is being deleted, or that a move has
	// taken it out of the assignment.
	Doomed bool
	// Serving says that it should hold a role.
	Serving bool
	// Reachable says that its broker is registered.
	Reachable bool
}

// Step returns the next phase on the way to the one that fits f, or r if it
// fits already. Every step is a legal move. Only the broker's answer takes a
// deletion from started to successful; see [ReplicaPhase.Answered].
func (r ReplicaPhase) Step(f ReplicaFacts) ReplicaPhase {
	switch {
	case r == ReplicaNonExistent:
		return ReplicaNew
	case r == ReplicaDeletionSuccessful && !f.Doomed:
		return ReplicaNonExistent
	case r == ReplicaDeletionStarted && (!f.Doomed || !f.Reachable):
		return ReplicaDeletionIneligible
	case r == ReplicaDeletionStarted, r == ReplicaDeletionSuccessful:
		return r
	case !f.Doomed && f.Serving:
		return ReplicaOnline
	case !f.Doomed, r == ReplicaNew, r == ReplicaOnline:
		return ReplicaOffline
	case !f.Reachable:
		return ReplicaDeletionIneligible
	case r == ReplicaOffline:
		return ReplicaDeletionStarted
	}
	return ReplicaOffline
}

// Answered returns the phase after the broker has answered a request to delete
// the replica, or the request was lost with the broker's registration.
func (r ReplicaPhase) Answered(deleted bool) ReplicaPhase {
	switch {
	case r != ReplicaDeletionStarted:
		return r
	case deleted:
		return ReplicaDeletionSuccessful
	}
	return ReplicaDeletionIneligible
}

// HoldsUpDeletion reports whether a topic's deletion must wait for this
// replica, whose broker stands as s.
func (r ReplicaPhase) HoldsUpDeletion(s Standing) bool {
	return r != ReplicaDeletionSuccessful && s.Presence != Retired
}

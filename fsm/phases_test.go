package fsm_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

func TestPartitionStepsAreLegalAndComeToRest(t *testing.T) {
	for start := fsm.PartitionNonExistent; start <= fsm.PartitionOffline; start++ {
		for facts, want := range map[fsm.PartitionFacts]fsm.PartitionPhase{
			{HasState: true, HasLeader: true}:                 fsm.PartitionOnline,
			{HasState: true}:                                  fsm.PartitionOffline,
			{HasState: true, HasLeader: true, Deleting: true}: fsm.PartitionNonExistent,
		} {
			phase := start
			for range 4 {
				next := phase.Step(facts)
				require.True(t, next == phase || phase.CanBecome(next), "%v to %v", phase, next)
				phase = next
			}
			require.Equal(t, want, phase, "from %v with %+v", start, facts)
		}
	}
	require.Equal(t, fsm.PartitionNew, fsm.PartitionNew.Step(fsm.PartitionFacts{}))
	require.False(t, fsm.PartitionOnline.CanBecome(fsm.PartitionNonExistent))
	require.False(t, fsm.PartitionNonExistent.CanBecome(fsm.PartitionOnline))
}

func TestReplicaStepsAreLegalAndComeToRest(t *testing.T) {
	for start := fsm.ReplicaNonExistent; start <= fsm.ReplicaDeletionIneligible; start++ {
		for facts, want := range map[fsm.ReplicaFacts]fsm.ReplicaPhase{
			{Serving: true, Reachable: true}: fsm.ReplicaOnline,
			{Reachable: true}:                fsm.ReplicaOffline,
			{}:                               fsm.ReplicaOffline,
			{Doomed: true, Serving: true, Reachable: true}: fsm.ReplicaDeletionStarted,
			{Doomed: true}: fsm.ReplicaDeletionIneligible,
		} {
			if facts.Doomed && start == fsm.ReplicaDeletionSuccessful {
				want = start
			}
			phase := start
			for range 7 {
				next := phase.Step(facts)
				require.True(t, next == phase || phase.CanBecome(next), "%v to %v", phase, next)
				phase = next
			}
			require.Equal(t, want, phase, "from %v with %+v", start, facts)
		}
	}
	require.False(t, fsm.ReplicaOnline.CanBecome(fsm.ReplicaDeletionStarted))
	require.Equal(t, fsm.ReplicaOnline, fsm.ReplicaOnline.Answered(true), "a late answer must not touch a replica that is back")
	require.Equal(t, fsm.ReplicaDeletionSuccessful, fsm.ReplicaDeletionStarted.Answered(true))
	require.Equal(t, fsm.ReplicaDeletionIneligible, fsm.ReplicaDeletionStarted.Answered(false))
}

func ExampleSituation_Reconcile() {
	p := &cluster.Partition{
		Assignment:     cluster.Assignment{Replicas: []cluster.BrokerID{1, 2, 3}},
		PartitionState: cluster.PartitionState{Leader: 1, ISR: []cluster.BrokerID{1, 2, 3}},
	}
	s := fsm.Situation{Topic: "orders", Epoch: 1, Standing: func(id cluster.BrokerID) fsm.Standing {
		if id == 1 {
			return fsm.Standing{Presence: fsm.Gone}
		}
		return fsm.Standing{Presence: fsm.Live}
	}}
	next := s.Reconcile(p).Next
	fmt.Println("leader", next.Leader, "epoch", next.LeaderEpoch, "ISR", next.ISR)
	// Output: leader 2 epoch 1 ISR [2 3]
}

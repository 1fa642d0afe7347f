package fsm_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

type (
	list      = []cluster.BrokerID
	standings = map[cluster.BrokerID]fsm.Standing
)

var (
	gone      = fsm.Standing{}
	leaving   = fsm.Standing{Presence: fsm.Leaving}
	silent    = fsm.Standing{Presence: fsm.Silent}
	retired   = fsm.Standing{Presence: fsm.Retired}
	failed    = fsm.Standing{Presence: fsm.Live, Failed: true}
	restarted = fsm.Standing{Presence: fsm.Live, Restarted: true}
	emptied   = fsm.Standing{Presence: fsm.Live, Restarted: true, Storage: "new", LostStorage: "old"}
)

// given is a situation in which every broker that is not listed is live.
func given(brokers standings) fsm.Situation {
	return fsm.Situation{Topic: "t", Epoch: 7, Standing: func(id cluster.BrokerID) fsm.Standing {
		if s, ok := brokers[id]; ok {
			return s
		}
		return fsm.Standing{Presence: fsm.Live, Epoch: 100}
	}}
}

// led is a partition at leader epoch 4 and partition epoch 9.
func led(replicas list, leader cluster.BrokerID, isr list) *cluster.Partition {
	return &cluster.Partition{
		Assignment:     cluster.Assignment{Replicas: replicas},
		PartitionState: cluster.PartitionState{Leader: leader, ISR: isr, LeaderEpoch: 4, PartitionEpoch: 9, ControllerEpoch: 1},
	}
}

func TestFirstLeaderIsTheFirstLiveReplica(t *testing.T) {
	p := &cluster.Partition{Assignment: cluster.Assignment{Replicas: list{1, 3, 2, 4}}}
	d := given(standings{1: gone, 4: leaving}).Reconcile(p)
	require.True(t, d.WriteState)
	require.Equal(t, cluster.PartitionState{Leader: 3, ISR: list{3, 2}, ControllerEpoch: 7}, d.Next.PartitionState)

	require.False(t, given(standings{1: gone, 2: gone, 3: gone, 4: gone}).Reconcile(p).WriteState)
}

func TestReconcile(t *testing.T) {
	for name, tc := range map[string]struct {
		brokers   standings
		unclean   bool
		leader    cluster.BrokerID
		isr       list
		newLeader cluster.BrokerID
		newISR    list
		unchanged bool
		lost      cluster.StorageID
	}{
		"healthy":                             {leader: 1, isr: list{1, 2, 3}, unchanged: true},
		"assignment order picks the leader":   {brokers: standings{1: gone}, leader: 1, isr: list{3, 1, 2}, newLeader: 2, newISR: list{3, 2}},
		"only the ISR may lead":               {brokers: standings{1: gone}, leader: 1, isr: list{1, 3}, newLeader: 3, newISR: list{3}},
		"a dead follower leaves":              {brokers: standings{2: gone}, leader: 3, isr: list{1, 2, 3}, newLeader: 3, newISR: list{1, 3}},
		"a failed replica leaves":             {brokers: standings{1: failed}, leader: 1, isr: list{1, 2}, newLeader: 2, newISR: list{2}},
		"the former leader stays last":        {brokers: standings{1: gone, 2: gone}, leader: 2, isr: list{1, 2}, newLeader: -1, newISR: list{2}},
		"offline stays offline":               {brokers: standings{1: gone}, leader: -1, isr: list{1}, unchanged: true},
		"the last member returns":             {brokers: standings{1: restarted}, leader: -1, isr: list{1}, newLeader: 1, newISR: list{1}},
		"a restarted leader yields":           {brokers: standings{1: restarted}, leader: 1, isr: list{1, 2}, newLeader: 2, newISR: list{2}},
		"all restarted take a new epoch":      {brokers: standings{1: restarted, 2: restarted}, leader: 1, isr: list{1, 2}, newLeader: 1, newISR: list{1, 2}},
		"an emptied follower is not elected":  {brokers: standings{1: gone, 2: emptied}, leader: 1, isr: list{1, 2}, newLeader: -1, newISR: list{1}},
		"an emptied leader is not waited for": {brokers: standings{1: emptied, 2: gone}, leader: 1, isr: list{1, 2}, newLeader: -1, newISR: list{2}},
		"an emptied last member is marked":    {brokers: standings{1: emptied}, leader: 1, isr: list{1}, newLeader: -1, newISR: list{1}, lost: "old"},
		"silence changes nothing":             {brokers: standings{1: silent, 2: silent}, unclean: true, leader: 1, isr: list{1, 2}, unchanged: true},
		"silence holds off unclean":           {brokers: standings{1: gone, 2: silent}, unclean: true, leader: 1, isr: list{1, 2}, newLeader: -1, newISR: list{2}},
		"a leaving leader hands over":         {brokers: standings{1: leaving, 2: leaving}, leader: 1, isr: list{1, 2, 3}, newLeader: 3, newISR: list{3}},
		"a leaving last member keeps leading": {brokers: standings{1: leaving}, unclean: true, leader: 1, isr: list{1}, unchanged: true},
		"leaving beats no leader":             {brokers: standings{1: gone, 2: leaving}, leader: 1, isr: list{1, 2}, newLeader: 2, newISR: list{2}},
		"unclean takes the first live":        {brokers: standings{1: gone}, unclean: true, leader: 1, isr: list{1}, newLeader: 2, newISR: list{2}},
		"unclean prefers some data to none":   {brokers: standings{1: emptied}, unclean: true, leader: 1, isr: list{1}, newLeader: 2, newISR: list{2}},
	} {
		t.Run(name, func(t *testing.T) {
			s, p := given(tc.brokers), led(list{1, 2, 3}, tc.leader, tc.isr)
			s.Unclean = tc.unclean
			d := s.Reconcile(p)
			want := *p
			if !tc.unchanged {
				want.Leader, want.ISR, want.LeaderEpoch, want.ControllerEpoch, want.LostStorage = tc.newLeader, tc.newISR, 5, 7, tc.lost
				want.Recovering = tc.newLeader != -1 && !slices.Contains(tc.isr, tc.newLeader)
			}
			require.Equal(t, fsm.Decision{Next: want, WriteState: !tc.unchanged, Unclean: want.Recovering}, d)
		})
	}
}

func TestLostStorageBarsElectionUntilItReturns(t *testing.T) {
	p := led(list{1, 2}, -1, list{1})
	p.LostStorage = "old"
	empty := given(standings{1: {Presence: fsm.Live, Storage: "new"}})
	require.False(t, empty.Reconcile(p).WriteState)
	_, err := empty.Elect(p, cluster.PreferredElection)
	require.ErrorIs(t, err, cluster.ErrPreferredLeaderNotAvailable)

	d := given(standings{1: {Presence: fsm.Live, Storage: "old", Restarted: true, LostStorage: "new"}}).Reconcile(p)
	require.EqualValues(t, 1, d.Next.Leader)
	require.Empty(t, d.Next.LostStorage)
}

func TestElect(t *testing.T) {
	s := given(standings{3: gone})
	d, err := s.Elect(led(list{1, 2}, 2, list{2, 1}), cluster.PreferredElection)
	require.NoError(t, err)
	require.Equal(t, cluster.PartitionState{Leader: 1, ISR: list{2, 1}, LeaderEpoch: 5, PartitionEpoch: 9, ControllerEpoch: 7}, d.Next.PartitionState)

	d, err = s.Elect(led(list{3, 2}, -1, list{3}), cluster.UncleanElection)
	require.NoError(t, err)
	require.True(t, d.Unclean && d.Next.Recovering && d.Next.Leader == 2)

	for _, tc := range []struct {
		p    *cluster.Partition
		kind cluster.ElectionKind
		want cluster.Code
	}{
		{led(list{1, 2}, 1, list{1, 2}), cluster.PreferredElection, cluster.ErrElectionNotNeeded},
		{led(list{1, 2}, 2, list{2}), cluster.PreferredElection, cluster.ErrPreferredLeaderNotAvailable},
		{led(list{1, 2}, 2, list{2}), cluster.UncleanElection, cluster.ErrElectionNotNeeded},
		{led(list{3}, -1, list{3}), cluster.UncleanElection, cluster.ErrNoEligibleLeader},
		{led(list{1}, 1, list{1}), 9, cluster.ErrInvalidRequest},
	} {
		_, err := s.Elect(tc.p, tc.kind)
		require.ErrorIs(t, err, tc.want)
	}
}

func TestLeaderPolicyIsChecked(t *testing.T) {
	s, p := given(standings{1: gone}), led(list{1, 2, 3, 4}, 1, list{1, 2, 3})
	s.Leaders = func(_ cluster.TopicPartition, replicas list) list {
		slices.Reverse(replicas)
		return append(list{99}, replicas...)
	}
	require.EqualValues(t, 3, s.Reconcile(p).Next.Leader, "99 is no replica and 4 is not in sync")
	require.Equal(t, list{1, 2, 3, 4}, p.Replicas)

	s.Leaders = func(cluster.TopicPartition, list) list { return nil }
	require.EqualValues(t, 2, s.Reconcile(p).Next.Leader)
}

func TestImbalanceMustExceedTheThreshold(t *testing.T) {
	require.False(t, fsm.Imbalanced(1, 10, 10))
	require.True(t, fsm.Imbalanced(1, 9, 10))
}

func TestAlterISR(t *testing.T) {
	members := func(ids ...cluster.BrokerID) (isr []cluster.ISRMember) {
		for _, id := range ids {
			isr = append(isr, cluster.ISRMember{ID: id, Epoch: 100})
		}
		return isr
	}
	type edit = func(*cluster.ISRChange)
	for name, tc := range map[string]struct {
		sender cluster.BrokerID
		edit   edit
		want   error
		write  bool
	}{
		"grow":                  {1, func(*cluster.ISRChange) {}, nil, true},
		"repeat":                {1, func(c *cluster.ISRChange) { c.ISR, c.PartitionEpoch = members(1), 8 }, nil, false},
		"rewrite":               {1, func(c *cluster.ISRChange) { c.ISR, c.Rewrite = members(1), true }, nil, true},
		"ahead":                 {1, func(c *cluster.ISRChange) { c.LeaderEpoch = 5 }, cluster.ErrNotController, false},
		"fenced":                {1, func(c *cluster.ISRChange) { c.LeaderEpoch = 3 }, cluster.ErrFencedLeaderEpoch, false},
		"stale":                 {1, func(c *cluster.ISRChange) { c.PartitionEpoch = 8 }, cluster.ErrStalePartitionEpoch, false},
		"from a follower":       {2, func(*cluster.ISRChange) {}, cluster.ErrInvalidRequest, false},
		"without the leader":    {1, func(c *cluster.ISRChange) { c.ISR = members(2) }, cluster.ErrInvalidRequest, false},
		"with a stranger":       {1, func(c *cluster.ISRChange) { c.ISR = members(1, 9) }, cluster.ErrInvalidRequest, false},
		"back to recovering":    {1, func(c *cluster.ISRChange) { c.ISR, c.Recovering = members(1), true }, cluster.ErrInvalidRequest, false},
		"dead follower":         {1, func(c *cluster.ISRChange) { c.ISR = members(1, 3) }, cluster.ErrIneligibleReplica, false},
		"earlier registration":  {1, func(c *cluster.ISRChange) { c.ISR[1].Epoch = 99 }, cluster.ErrIneligibleReplica, false},
		"unknown registration ": {1, func(c *cluster.ISRChange) { c.ISR[1].Epoch = -1 }, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := cluster.ISRChange{LeaderEpoch: 4, PartitionEpoch: 9, ISR: members(1, 2)}
			tc.edit(&c)
			d, err := given(standings{1: leaving, 3: gone}).AlterISR(led(list{1, 2, 3}, 1, list{1}), tc.sender, c)
			require.ErrorIs(t, err, tc.want)
			require.Equal(t, tc.write, d.WriteState)
			if err == nil {
				require.Len(t, d.Next.ISR, len(c.ISR))
				require.EqualValues(t, 4, d.Next.LeaderEpoch)
			}
		})
	}
}

func TestOnlyAPartitionWithASoundLeaderCanWait(t *testing.T) {
	all := list{1, 2, 3}
	moving, lost := led(all, 1, list{1, 2}), led(all, 1, list{1})
	moving.Adding, lost.LostStorage = list{3}, "old"
	for name, tc := range map[string]struct {
		brokers standings
		p       *cluster.Partition
		canWait bool
	}{
		"healthy":                     {nil, led(all, 1, all), true},
		"followers to drop":           {standings{2: gone, 3: leaving}, led(all, 1, all), true},
		"a dead leader":               {standings{1: gone}, led(all, 1, all), false},
		"a leaving leader":            {standings{1: leaving}, led(all, 1, all), false},
		"a failed leader":             {standings{1: failed}, led(all, 1, all), false},
		"a restarted follower":        {standings{3: restarted}, led(all, 1, all), false},
		"no leader":                   {nil, led(all, cluster.NoBroker, list{1}), false},
		"no state":                    {nil, led(all, 1, nil), false},
		"an ISR outside the replicas": {nil, led(all, 1, list{1, 4}), false},
		"a move":                      {nil, moving, false},
		"lost storage":                {nil, lost, false},
	} {
		require.Equal(t, tc.canWait, given(tc.brokers).CanWait(tc.p), name)
	}
}

package balancetest_test

import (
	"fmt"
	"log"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/balance/balancetest"
	"github.com/regent/regent/cluster"
)

type ids = []cluster.BrokerID

// Put a planner of your own in the place of Greedy.
func ExampleRun() {
	s, err := balancetest.Case{Brokers: 10, Replicas: 3000, Loads: balancetest.Even, Event: balancetest.Lost}.Generate()
	if err != nil {
		log.Fatal(err)
	}
	result, err := balancetest.Run(balance.Greedy{}, s)
	fmt.Printf("peak %.1f, moved %.0f%%, error %v\n", result.End.Peak, 100*result.End.Moved, err)
	// Output: peak 1.0, moved 10%, error <nil>
}

// twoRacks has brokers 1 and 2 in one rack and 3 in another, and two partitions on 1 and 3.
func twoRacks(first, second float64) balance.Snapshot {
	return balance.Snapshot{
		Dimensions: []string{"bytes"}, Brokers: []balance.Broker{{ID: 1, Rack: "a"}, {ID: 2, Rack: "a"}, {ID: 3, Rack: "b"}},
		Partitions: []balance.Partition{
			{TopicPartition: cluster.TopicPartition{Topic: "t"}, Replicas: ids{1, 3}, Load: []float64{first}},
			{TopicPartition: cluster.TopicPartition{Topic: "u"}, Replicas: ids{1, 3}, Load: []float64{second}},
		},
	}
}

func move(from, to ids) []cluster.BalancerMove {
	return []cluster.BalancerMove{{TopicPartition: cluster.TopicPartition{Topic: "t"}, From: from, To: to}}
}

func TestTheFiguresOfASmallCluster(t *testing.T) {
	result, err := balancetest.Apply(move(ids{1, 3}, ids{2, 3}), twoRacks(1, 3))
	require.NoError(t, err)
	assert.InDelta(t, 1.5, result.Bound, 1e-9, "broker 3 holds half, with a third of the capacity")
	assert.InDelta(t, 1.5, result.End.Peak, 1e-9)
	assert.InDelta(t, 0.125, result.End.Moved, 1e-9)
	assert.Zero(t, result.MovedToReach(1.5))
	assert.True(t, math.IsInf(result.MovedToReach(1.4), 1))

	s := twoRacks(1, 9)
	s.Brokers[1].Rack = "c"
	result, err = balancetest.Apply(nil, s)
	require.NoError(t, err)
	assert.InDelta(t, 1.35, result.Bound, 1e-9, "the largest replica is 9 of 20")
}

func TestABrokenLimitIsCaught(t *testing.T) {
	for why, tc := range map[string]struct {
		from, to ids
		change   func(*balance.Snapshot)
	}{
		"fewer racks":         {ids{1, 3}, ids{1, 2}, func(*balance.Snapshot) {}},
		"is not there":        {ids{2, 3}, ids{1, 3}, func(*balance.Snapshot) {}},
		"number of replicas":  {ids{1, 3}, ids{1, 2, 3}, func(*balance.Snapshot) {}},
		"may not move":        {ids{1, 3}, ids{2, 3}, func(s *balance.Snapshot) { s.Partitions[0].Pinned = true }},
		"is not open":         {ids{1, 3}, ids{2, 3}, func(s *balance.Snapshot) { s.Brokers[1].State = balance.Closed }},
		"over its limit":      {ids{1, 3}, ids{2, 3}, func(s *balance.Snapshot) { s.Brokers[1].Limits = cluster.Load{"bytes": 0.5} }},
		"1 replicas are left": {ids{1, 3}, ids{2, 3}, func(s *balance.Snapshot) { s.Brokers[0].State = balance.Lost }},
	} {
		s := twoRacks(1, 1)
		tc.change(&s)
		_, err := balancetest.Apply(move(tc.from, tc.to), s)
		assert.ErrorContains(t, err, why)
	}
}

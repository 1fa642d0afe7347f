package fsm_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// brokersInRacks returns brokers numbered from first, one for each letter of
// racks. A dot stands for no rack.
func brokersInRacks(first cluster.BrokerID, racks string) (brokers []cluster.Broker) {
	for i, rack := range racks {
		b := cluster.Broker{ID: first + cluster.BrokerID(i)}
		if rack != '.' {
			b.Rack = string(rack)
		}
		brokers = append(brokers, b)
	}
	return brokers
}

func drawRackedBrokers(t *rapid.T, most int) []cluster.Broker {
	pattern := fmt.Sprintf(`\.{1,%d}|[ab]{1,%[1]d}|[a-d]{1,%[1]d}`, most)
	return brokersInRacks(0, rapid.StringMatching(pattern).Draw(t, "racks"))
}

func TestPlaceGivesKafkasLists(t *testing.T) {
	for name, c := range map[string]struct {
		fsm.Placement
		want string
	}{
		"no racks":     {fsm.Placement{Brokers: brokersInRacks(1, "...."), Partitions: 6}, "[[1 2 3] [2 3 4] [3 4 1] [4 1 2] [1 3 4] [2 4 1]]"},
		"expansion":    {fsm.Placement{Brokers: brokersInRacks(1, "...."), First: 3, Partitions: 3}, "[[4 1 2] [1 3 4] [2 4 1]]"},
		"shifted":      {fsm.Placement{Brokers: brokersInRacks(1, "...."), Partitions: 2, Start: 2, Shift: 1}, "[[3 1 2] [4 2 3]]"},
		"even racks":   {fsm.Placement{Brokers: brokersInRacks(0, "accbba"), Partitions: 7}, "[[0 3 1] [3 1 5] [1 5 4] [5 4 2] [4 2 0] [2 0 3] [0 4 2]]"},
		"uneven racks": {fsm.Placement{Brokers: brokersInRacks(1, "aaabc"), Partitions: 6}, "[[1 4 5] [4 5 2] [5 2 4] [2 4 5] [3 4 5] [1 4 5]]"},
	} {
		t.Run(name, func(t *testing.T) {
			c.ReplicationFactor = 3
			lists, err := fsm.Place(nil, c.Placement)
			require.NoError(t, err)
			require.Equal(t, c.want, fmt.Sprint(lists))
		})
	}
}

func TestPlaceRefusesWhatCannotBePlaced(t *testing.T) {
	for want, p := range map[string]fsm.Placement{
		"factor 3 is larger than the number of available brokers, 2": {Brokers: brokersInRacks(1, ".."), Partitions: 1, ReplicationFactor: 3},
		"available brokers, 0":     {Partitions: 1, ReplicationFactor: 1},
		"from 1 to 256, not 0":     {Brokers: brokersInRacks(1, "."), Partitions: 1},
		"rack, and [2] have none;": {Brokers: brokersInRacks(1, "a.b"), Partitions: 1, ReplicationFactor: 1},
	} {
		_, err := fsm.Place(nil, p)
		require.ErrorIs(t, err, cluster.ErrInvalidReplicationFactor)
		require.ErrorContains(t, err, want)
	}
	_, err := fsm.Place(nil, fsm.Placement{Brokers: brokersInRacks(1, "."), Partitions: 2_000_000_000, ReplicationFactor: 1})
	require.ErrorIs(t, err, cluster.ErrInvalidPartitions)
}

func TestPlaceChecksThePolicy(t *testing.T) {
	type lists = [][]cluster.BrokerID
	p := fsm.Placement{Brokers: brokersInRacks(1, "..."), First: 4, Partitions: 2, ReplicationFactor: 2}
	for want, answer := range map[string]lists{
		"placed 1 partitions, not 2":               {{1, 2}},
		"partition 5: broker 9 is not available":   {{1, 2}, {1, 9}},
		"partition 4: broker 1 is listed twice":    {{1, 1}, {1, 2}},
		"partition 5: there are 1 replicas, not 2": {{1, 2}, {3}},
	} {
		_, err := fsm.Place(func(p fsm.Placement) (lists, error) {
			p.Brokers[0].ID = 9
			return answer, nil
		}, p)
		require.ErrorIs(t, err, cluster.ErrInvalidAssignment)
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, brokersInRacks(1, "..."), p.Brokers)

	_, err := fsm.Place(func(fsm.Placement) (lists, error) { return nil, errors.New("no room") }, p)
	require.ErrorIs(t, err, cluster.ErrInvalidAssignment)
	require.ErrorContains(t, err, "no room")
	_, err = fsm.Place(func(fsm.Placement) (lists, error) { panic("oops") }, p)
	require.ErrorContains(t, err, "panicked: oops")

	kept := []cluster.BrokerID{3, 1}
	placed, err := fsm.Place(func(fsm.Placement) (lists, error) { return lists{kept, kept}, nil }, p)
	require.NoError(t, err)
	kept[0] = 2
	require.Equal(t, lists{{3, 1}, {3, 1}}, placed)
}

func TestKafkaPlacementUsesEveryRackItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		brokers := drawRackedBrokers(t, 9)
		p := fsm.Placement{
			Brokers: brokers, Partitions: 2 * len(brokers), ReplicationFactor: rapid.IntRange(1, len(brokers)).Draw(t, "factor"),
			First: cluster.PartitionID(rapid.Int32Range(0, 99).Draw(t, "first")), Start: rapid.Int().Draw(t, "start"), Shift: rapid.Int().Draw(t, "shift"),
		}
		lists, err := fsm.Place(fsm.KafkaPlacement, p)
		require.NoError(t, err)
		racks, led := map[string]bool{}, map[cluster.BrokerID]int{}
		for _, b := range brokers {
			racks[b.Rack] = true
		}
		for _, list := range lists {
			used := map[string]bool{}
			for _, id := range list {
				used[brokers[id].Rack] = true
			}
			require.Len(t, used, min(len(racks), p.ReplicationFactor))
			led[list[0]]++
		}
		for _, b := range brokers {
			require.Equal(t, 2, led[b.ID])
		}
	})
}

package fsm_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

func topicOnReplicas(name string, lists ...[]cluster.BrokerID) cluster.Topic {
	topic := cluster.Topic{Name: name}
	for i, list := range lists {
		topic.Partitions = append(topic.Partitions, cluster.Partition{ID: cluster.PartitionID(i), Assignment: cluster.Assignment{Replicas: list}})
	}
	return topic
}

func placedTopics(t require.TestingT, brokers []cluster.Broker, topics, partitions, factor int) (all []cluster.Topic) {
	for i := range topics {
		lists, err := fsm.Place(nil, fsm.Placement{Brokers: brokers, Partitions: partitions, ReplicationFactor: factor, Start: i * partitions, Shift: i})
		require.NoError(t, err)
		all = append(all, topicOnReplicas(fmt.Sprint("t", i), lists...))
	}
	return all
}

// generated is the cluster once a generated plan has been carried out.
type generated struct {
	moves           []cluster.Move
	topics          []cluster.Topic
	replicas, leads map[cluster.BrokerID]int
	copies          int
}

func generateAndApply(t require.TestingT, topics []cluster.Topic, brokers []cluster.Broker, factor int) generated {
	moves, err := fsm.Generate(topics, brokers, factor)
	require.NoError(t, err)
	require.True(t, slices.IsSortedFunc(moves, func(a, b cluster.Move) int { return a.Compare(b.TopicPartition) }))
	planned := map[cluster.TopicPartition][]cluster.BrokerID{}
	for _, m := range moves {
		require.NoError(t, cluster.ValidateReplicas(m.Replicas))
		planned[m.TopicPartition] = m.Replicas
	}
	require.Len(t, planned, len(moves))

	g := generated{moves: moves, replicas: map[cluster.BrokerID]int{}, leads: map[cluster.BrokerID]int{}}
	for _, topic := range topics {
		var lists [][]cluster.BrokerID
		for _, p := range topic.Partitions {
			list, changed := planned[cluster.TopicPartition{Topic: topic.Name, Partition: p.ID}]
			require.False(t, slices.Equal(list, p.Replicas), "a move changes nothing")
			if !changed {
				list = p.Replicas
			}
			lists = append(lists, list)
			g.leads[list[0]]++
			for _, id := range list {
				g.replicas[id]++
			}
			g.copies += newReplicas(p.Replicas, list)
		}
		g.topics = append(g.topics, topicOnReplicas(topic.Name, lists...))
	}
	return g
}

func newReplicas(before, after []cluster.BrokerID) int {
	return len(slices.DeleteFunc(slices.Clone(after), func(id cluster.BrokerID) bool { return slices.Contains(before, id) }))
}

func TestGenerateMovesNoMoreThanTheGoalNeeds(t *testing.T) {
	for name, c := range map[string]struct {
		before, after                      string
		factor                             int
		copies, entries, replicas, leaders int
	}{
		"balanced":              {"......", "......", 0, 0, 0, 420, 140},
		"balanced in racks":     {"abcabc", "abcabc", 0, 0, 0, 420, 140},
		"drain":                 {"......", ".....", 0, 420, 420, 504, 168},
		"drain a rack's broker": {"abcdef", "abcde", 0, 420, 420, 504, 168},
		"add":                   {"......", ".......", 0, 360, 360, 360, 120},
		"raise the factor":      {"......", "......", 4, 840, 840, 560, 140},
		"lower the factor":      {"abcabc", "abcabc", 2, 0, 840, 280, 140},
	} {
		t.Run(name, func(t *testing.T) {
			brokers := brokersInRacks(0, c.after)
			g := generateAndApply(t, placedTopics(t, brokersInRacks(0, c.before), 7, 120, 3), brokers, c.factor)
			require.Equal(t, c.copies, g.copies)
			require.Len(t, g.moves, c.entries)
			for _, b := range brokers {
				require.Equal(t, c.replicas, g.replicas[b.ID])
				require.Equal(t, c.leaders, g.leads[b.ID])
			}
		})
	}
}

func TestGenerateGivesANewBrokerItsShareOfEveryTopic(t *testing.T) {
	g := generateAndApply(t, placedTopics(t, brokersInRacks(0, "....."), 10, 60, 3), brokersInRacks(0, "......"), 0)
	gained := map[string]int{}
	for _, m := range g.moves {
		if slices.Contains(m.Replicas, 5) {
			gained[m.Topic]++
		}
	}
	for _, topic := range g.topics {
		require.InDelta(t, 30, gained[topic.Name], 3, topic.Name)
	}
}

func TestGenerateOnlyReordersForUnevenLeaders(t *testing.T) {
	same := []cluster.BrokerID{0, 1, 2}
	g := generateAndApply(t, []cluster.Topic{topicOnReplicas("t", same, same, same)}, brokersInRacks(0, "..."), 0)
	require.Len(t, g.moves, 2)
	require.Equal(t, map[cluster.BrokerID]int{0: 1, 1: 1, 2: 1}, g.leads)
}

func TestGenerateStartsFromWhereMovesEnd(t *testing.T) {
	topic := topicOnReplicas("t", []cluster.BrokerID{0, 7}, []cluster.BrokerID{7})
	topic.Partitions[0].Adding, topic.Partitions[0].Removing = []cluster.BrokerID{0}, []cluster.BrokerID{7}
	topic.Partitions[1].Queued = []cluster.BrokerID{1}
	moves, err := fsm.Generate([]cluster.Topic{topic}, brokersInRacks(0, ".."), 0)
	require.NoError(t, err)
	require.Empty(t, moves)
}

func TestGenerateRefusals(t *testing.T) {
	topic := topicOnReplicas("t", []cluster.BrokerID{0, 1, 2})
	three := brokersInRacks(0, "...")
	for want, c := range map[string]struct {
		topics  []cluster.Topic
		brokers []cluster.Broker
		factor  int
	}{
		"no broker":                           {[]cluster.Topic{topic}, nil, 0},
		"t-0: replication factor 3 is larger": {[]cluster.Topic{topic}, three[:2], 0},
		"factor 4 is larger":                  {nil, three, 4},
		"not -1":                              {nil, three, -1},
		"only some brokers have a rack":       {nil, brokersInRacks(0, "a.b"), 0},
		"broker 0 is listed twice":            {nil, slices.Concat(three, three), 0},
		"topic t is listed twice":             {[]cluster.Topic{topic, topic}, three, 0},
		"u-0: the replica list is empty":      {[]cluster.Topic{topicOnReplicas("u", nil)}, three, 2},
		"node 5 is only a controller":         {nil, []cluster.Broker{{ID: 5, ControllerOnly: true}}, 0},
	} {
		_, err := fsm.Generate(c.topics, c.brokers, c.factor)
		require.ErrorContains(t, err, want)
	}
}

// drawScatteredTopic draws partitions on any of the brokers, or on two that are leaving.
func drawScatteredTopic(t *rapid.T, name string, brokers, partitions int) cluster.Topic {
	id := rapid.Map(rapid.IntRange(0, brokers+1), func(i int) cluster.BrokerID { return cluster.BrokerID(i) })
	list := rapid.SliceOfNDistinct(id, 1, min(brokers, 4), rapid.ID)
	return topicOnReplicas(name, rapid.SliceOfN(list, 1, partitions).Draw(t, name)...)
}

// rackCrowding is lowest for the lists that are spread most evenly over the racks.
func rackCrowding(list []cluster.BrokerID, brokers []cluster.Broker) (pairs int) {
	for _, a := range list {
		for _, b := range list {
			if brokers[a].Rack == brokers[b].Rack {
				pairs++
			}
		}
	}
	return pairs
}

func bestSpreadLists(brokers []cluster.Broker, size int) (lists [][]cluster.BrokerID) {
	least := math.MaxInt
	for set := range 1 << len(brokers) {
		var list []cluster.BrokerID
		for i, b := range brokers {
			if set>>i&1 == 1 {
				list = append(list, b.ID)
			}
		}
		if crowding := rackCrowding(list, brokers); len(list) == size && crowding < least {
			least, lists = crowding, [][]cluster.BrokerID{list}
		} else if len(list) == size && crowding == least {
			lists = append(lists, list)
		}
	}
	return lists
}

// exhaustiveBest tries every choice of one list for each partition. It returns
// the least sum of squared loads, and the fewest new seats that reach it.
func exhaustiveBest(before [][]cluster.BrokerID, choices [][][]cluster.BrokerID) (squares, copies int) {
	cheapest := map[[6]int8]int{{}: 0}
	for p, lists := range choices {
		next := map[[6]int8]int{}
		for _, list := range lists {
			added := newReplicas(before[p], list)
			for loads, cost := range cheapest {
				for _, id := range list {
					loads[id]++
				}
				if known, ok := next[loads]; !ok || cost+added < known {
					next[loads] = cost + added
				}
			}
		}
		cheapest = next
	}
	squares = math.MaxInt
	for loads, cost := range cheapest {
		sum := 0
		for _, load := range loads {
			sum += int(load) * int(load)
		}
		if sum < squares || sum == squares && cost < copies {
			squares, copies = sum, cost
		}
	}
	return squares, copies
}

func squaredLoads(loads map[cluster.BrokerID]int) (sum int) {
	for _, load := range loads {
		sum += load * load
	}
	return sum
}

func TestGenerateMatchesAnExhaustiveSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		brokers := drawRackedBrokers(t, 6)
		topic := drawScatteredTopic(t, "t", len(brokers), 7)
		factor := rapid.SampledFrom([]int{0, 0, 1, min(2, len(brokers)), min(5, len(brokers))}).Draw(t, "factor")
		g := generateAndApply(t, []cluster.Topic{topic}, brokers, factor)

		var (
			before         [][]cluster.BrokerID
			lists, leaders [][][]cluster.BrokerID
		)
		for i, p := range topic.Partitions {
			size := factor
			if factor == 0 {
				size = len(p.Replicas)
			}
			after, best := g.topics[0].Partitions[i].Replicas, bestSpreadLists(brokers, size)
			require.Contains(t, best, slices.Sorted(slices.Values(after)))
			before, lists, leaders = append(before, p.Replicas), append(lists, best), append(leaders, slices.Collect(slices.Chunk(after, 1)))
		}
		squares, copies := exhaustiveBest(before, lists)
		require.Equal(t, squares, squaredLoads(g.replicas), "balance of replicas")
		require.Equal(t, copies, g.copies, "replicas copied")
		squares, _ = exhaustiveBest(before, leaders)
		require.Equal(t, squares, squaredLoads(g.leads), "balance of leaders")
	})
}

func TestGenerateIsStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		brokers := drawRackedBrokers(t, 12)
		topics := []cluster.Topic{drawScatteredTopic(t, "a", len(brokers), 80), drawScatteredTopic(t, "b", len(brokers), 80)}
		input := fmt.Sprint(topics, brokers)
		g := generateAndApply(t, topics, brokers, 0)
		require.Equal(t, input, fmt.Sprint(topics, brokers), "the input was changed")
		for _, a := range brokers {
			for _, b := range brokers {
				if a.Rack == b.Rack {
					require.LessOrEqual(t, g.replicas[a.ID], g.replicas[b.ID]+1)
				}
			}
		}
		require.Empty(t, generateAndApply(t, g.topics, brokers, 0).moves, "a second plan")

		slices.Reverse(topics)
		require.Equal(t, g.moves, generateAndApply(t, topics, rapid.Permutation(brokers).Draw(t, "order"), 0).moves)
	})
}

func BenchmarkGenerate(b *testing.B) {
	for _, c := range []struct{ name, before, after string }{
		{"drain 1 of 30", strings.Repeat(".", 30), strings.Repeat(".", 29)},
		{"add 1 to 99 in racks", strings.Repeat("abc", 33), strings.Repeat("abc", 33) + "a"},
		{"double 100", strings.Repeat("abcd", 25), strings.Repeat("abcd", 50)},
		{"uneven racks on 100", strings.Repeat(".", 100), strings.Repeat("aaaaaabbcd", 10)},
		{"add 100 to 900", strings.Repeat("abcde", 180), strings.Repeat("abcde", 200)},
	} {
		b.Run(c.name, func(b *testing.B) {
			topics := placedTopics(b, brokersInRacks(0, c.before), 1000, 100, 3)
			for b.Loop() {
				_, err := fsm.Generate(topics, brokersInRacks(0, c.after), 0)
				require.NoError(b, err)
			}
		})
	}
}

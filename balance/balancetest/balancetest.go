// Package balancetest generates the clusters of Regent's placement benchmark, and judges any
// [balance.Planner] on them. It shares no code with the default planner.
package balancetest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// Loads is a way to draw the partitions' loads.
type Loads string

// The loads.
const (
	// Even gives every partition the same.
	Even Loads = "even"
	// Skewed draws from a Pareto distribution of shape 1.5, so that a few partitions are huge.
	Skewed Loads = "skewed"
	// TwoDimensional draws two unrelated loads, each from a log-normal distribution.
	TwoDimensional Loads = "two-dimensional"
)

// Event is what has just happened to a cluster.
type Event string

// The events.
const (
	Added   Event = "added"
	Lost    Event = "lost"
	Drained Event = "drained"
)

// Case describes a cluster. Its partitions have three replicas and come in topics of 100, which
// are placed as Kafka places them, without regard to load or capacity.
type Case struct {
	// Brokers counts the brokers before the event, and must be 4 or more. Replicas counts the
	// replicas of all partitions together.
	Brokers, Replicas int
	Loads             Loads
	// Event is empty for none.
	Event Event
	// Racks is 5 if zero.
	Racks int
	// MixedSizes gives every third broker twice the capacity.
	MixedSizes bool
	Seed       uint64
}

// String names the case, for a subtest or a row of a table.
func (c Case) String() string {
	return fmt.Sprintf("%d brokers, %d replicas, %s loads, %s", c.Brokers, c.Replicas, c.Loads, cmp.Or(c.Event, "steady"))
}

// Cases returns the cases of the benchmark.
func Cases() (cases []Case) {
	for _, size := range []Case{{Brokers: 10, Replicas: 3000}, {Brokers: 100, Replicas: 50_000}, {Brokers: 1000, Replicas: 21_000}} {
		for _, size.Loads = range []Loads{Even, Skewed, TwoDimensional} {
			for _, size.Event = range []Event{Added, Lost, Drained} {
				size.Seed++
				cases = append(cases, size)
			}
		}
	}
	return cases
}

const replicationFactor, topicSize = 3, 100

// Generate returns the same cluster for the same case. Its loads are whole numbers.
func (c Case) Generate() (balance.Snapshot, error) {
	random := rand.New(rand.NewPCG(c.Seed, uint64(c.Brokers)))
	var s balance.Snapshot
	var draw func() []float64
	const unit = 100
	switch logNormal := func() float64 { return math.Ceil(unit * math.Exp(random.NormFloat64())) }; c.Loads {
	case Even:
		s.Dimensions, draw = []string{"bytes"}, func() []float64 { return []float64{unit} }
	case Skewed:
		s.Dimensions, draw = []string{"bytes"}, func() []float64 { return []float64{math.Ceil(unit / math.Pow(1-random.Float64(), 1/1.5))} }
	case TwoDimensional:
		s.Dimensions, draw = []string{"bytes", "requests"}, func() []float64 { return []float64{logNormal(), logNormal()} }
	default:
		return s, fmt.Errorf("unknown loads %.40q", c.Loads)
	}
	if c.Brokers <= replicationFactor || c.Replicas < replicationFactor || c.Racks < 0 {
		return s, fmt.Errorf("%v: that is too small", c)
	}
	var placeable []cluster.Broker
	for i := range c.Brokers {
		b := c.broker(i)
		s.Brokers, placeable = append(s.Brokers, b), append(placeable, cluster.Broker{ID: b.ID, Rack: b.Rack})
	}
	for left := c.Replicas / replicationFactor; left > 0; left -= topicSize {
		name := fmt.Sprint("topic-", len(s.Partitions)/topicSize)
		lists, err := fsm.KafkaPlacement(fsm.Placement{
			Brokers: placeable, Partitions: min(left, topicSize), ReplicationFactor: replicationFactor, Start: random.IntN(c.Brokers), Shift: random.IntN(c.Brokers),
		})
		if err != nil {
			return s, err
		}
		for i, replicas := range lists {
			s.Partitions = append(s.Partitions, balance.Partition{
				TopicPartition: cluster.TopicPartition{Topic: name, Partition: cluster.PartitionID(i)}, Replicas: replicas, InSync: replicationFactor, Load: draw(),
			})
		}
	}
	return s, c.happen(&s, random)
}

func (c Case) broker(i int) balance.Broker {
	b := balance.Broker{ID: cluster.BrokerID(i + 1), Rack: fmt.Sprint("rack-", i%cmp.Or(c.Racks, 5)), Capacity: 1}
	if c.MixedSizes && i%3 == 0 {
		b.Capacity = 2
	}
	return b
}

func (c Case) happen(s *balance.Snapshot, random *rand.Rand) error {
	switch victim := &s.Brokers[random.IntN(c.Brokers)]; c.Event {
	case "":
	case Added:
		s.Brokers = append(s.Brokers, c.broker(c.Brokers))
	case Drained:
		victim.State = balance.Draining
	case Lost:
		victim.State = balance.Lost
		for i := range s.Partitions {
			for _, id := range s.Partitions[i].Replicas {
				if id == victim.ID {
					s.Partitions[i].InSync--
				}
			}
		}
	default:
		return fmt.Errorf("unknown event %.40q", c.Event)
	}
	return nil
}

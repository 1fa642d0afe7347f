package compare

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// Policy is a named way to place replicas and rank leaders. Nil functions are Kafka's.
type Policy struct {
	Name      string
	Placement fsm.PlacementPolicy
	Leaders   fsm.LeaderPolicy
}

// Policies returns the policies that come with the package: "kafka"; "ring", in which a
// partition's replicas are neighbours, so that one broker inherits all that another led;
// and "random".
func Policies() []Policy {
	return []Policy{{Name: "kafka"}, {Name: "ring", Placement: placeInRing}, {Name: "random", Placement: placeAtRandom}}
}

func placeInRing(p fsm.Placement) ([][]cluster.BrokerID, error) {
	lists := make([][]cluster.BrokerID, p.Partitions)
	for i := range lists {
		for j := range p.ReplicationFactor {
			lists[i] = append(lists[i], p.Brokers[(p.Start+int(p.First)+i+j)%len(p.Brokers)].ID)
		}
	}
	return lists, nil
}

func placeAtRandom(p fsm.Placement) ([][]cluster.BrokerID, error) {
	random := seeded(0, p.Topic, p.First, p.Start, p.Shift)
	lists := make([][]cluster.BrokerID, p.Partitions)
	for i := range lists {
		for _, j := range random.Perm(len(p.Brokers))[:p.ReplicationFactor] {
			lists[i] = append(lists[i], p.Brokers[j].ID)
		}
	}
	return lists, nil
}

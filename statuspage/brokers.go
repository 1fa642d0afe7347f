package statuspage

import (
	"cmp"
	"math"
	"time"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// brokerView is a node as the page and the JSON show it.
type brokerView struct {
	ID cluster.BrokerID `json:"id"`
	// State is one of the words of "regent brokers list".
	State          string         `json:"state"`
	Rack           string         `json:"rack"`
	Address        string         `json:"address"`
	ServiceAddress string         `json:"service_address"`
	ControllerOnly bool           `json:"controller_only"`
	Cordon         cluster.Cordon `json:"cordon,omitempty"`
	DownSince      time.Time      `json:"down_since,omitzero"`
	Capacity       float64        `json:"capacity"`
	Replicas       int            `json:"replicas"`
	Leaders        int            `json:"leaders"`
	// Shards counts the partitions of single-owner topics that it owns. They are among the two above.
	Shards int `json:"shards"`
	// Utilisation is 1 for an even share, and nil for a broker that serves nothing.
	Utilisation *float64 `json:"utilisation"`

	serves bool
}

func newBrokerView(b client.Broker) *brokerView {
	v := &brokerView{
		ID: b.ID, State: "live", Rack: b.Rack, ServiceAddress: b.ServiceAddress, ControllerOnly: b.ControllerOnly, Cordon: b.Cordon,
		DownSince: b.DownSince, Capacity: cmp.Or(b.Capacity, 1), Replicas: b.Replicas, Leaders: b.Leaders, serves: b.Live && !b.ControllerOnly,
	}
	if e, ok := b.Endpoint(""); ok {
		v.Address = e.Address()
	}
	switch {
	case b.Retired:
		v.State = "removed"
	case !b.Live:
		v.State = "down"
	case b.Failure != nil && b.Failure.Verdict:
		v.State, v.serves = "failed", false
	case b.Failure != nil:
		v.State = "unreachable"
	case b.Leaving:
		v.State = "leaving"
	}
	return v
}

func (s *snapshot) addBrokers(all []client.Broker) {
	s.Brokers, s.brokersByID = []*brokerView{}, map[cluster.BrokerID]*brokerView{}
	for _, b := range all {
		v := newBrokerView(b)
		s.Brokers, s.brokersByID[b.ID] = append(s.Brokers, v), v
	}
	shares := sharesOfReplicas(s.Brokers)
	s.UtilisationOf = "replicas"
	// A balancer that is off does not keep its figures up to date.
	if b := s.Balancer.BalancerStatus; b != nil && b.Policy.Mode != cluster.BalancerOff && len(b.Utilisation) > 0 {
		shares, s.UtilisationOf = b.Utilisation, "load"
	}
	for _, v := range s.Brokers {
		if share, known := shares[v.ID]; known && v.serves {
			v.Utilisation = new(math.Round(share*1000) / 1000)
		}
	}
}

// sharesOfReplicas stands in for the balancer's figures: each serving broker's share of the
// replicas, divided by its share of the capacity.
func sharesOfReplicas(brokers []*brokerView) map[cluster.BrokerID]float64 {
	var replicas, capacity float64
	for _, b := range brokers {
		if b.serves {
			replicas, capacity = replicas+float64(b.Replicas), capacity+b.Capacity
		}
	}
	shares := map[cluster.BrokerID]float64{}
	for _, b := range brokers {
		shares[b.ID] = float64(b.Replicas) / max(replicas, 1) * capacity / b.Capacity
	}
	return shares
}

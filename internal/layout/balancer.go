package layout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
	"github.com/regent/regent/internal/meta"
)

// The balancer's nodes. Each is made when it is first needed.
const (
	// Balancer holds the policy, the cordons and the pins. Operators write it.
	Balancer = "/regent/balancer"
	// BalancerMoves lists the running moves that the balancer began. The controller writes it.
	BalancerMoves = "/regent/balancer_moves"
)

type balancerNode struct {
	Mode              cluster.BalancerMode                `json:"mode,omitempty"`
	RepairAfter       int64                               `json:"repair_after_ms,omitempty"`
	MaxMoves          int                                 `json:"max_moves,omitempty"`
	MaxMovesPerBroker int                                 `json:"max_moves_per_broker,omitempty"`
	Interval          int64                               `json:"interval_ms,omitempty"`
	Cordons           map[cluster.BrokerID]cluster.Cordon `json:"cordons,omitempty"`
	Pins              []cluster.Pin                       `json:"pins,omitempty"`
}

// EncodeBalancer returns the data of [Balancer].
func EncodeBalancer(b meta.Balancer) []byte {
	p := b.Policy
	return jsondoc.Marshal(struct {
		Version int `json:"version"`
		balancerNode
	}{1, balancerNode{p.Mode, p.RepairAfter.Milliseconds(), p.MaxMoves, p.MaxMovesPerBroker, p.Interval.Milliseconds(), b.Cordons, b.Pins}})
}

// DecodeBalancer reads [Balancer].
func DecodeBalancer(data []byte) (meta.Balancer, error) {
	var node balancerNode
	if _, err := jsondoc.Unmarshal(data, 1, &node); err != nil {
		return meta.Balancer{}, err
	}
	// A number that is far too large must stay so, and not wrap round.
	millis := func(n int64) time.Duration { return time.Duration(min(max(n, -1), 1<<40)) * time.Millisecond }
	b := meta.Balancer{Cordons: node.Cordons, Pins: node.Pins, Policy: cluster.BalancerPolicy{
		Mode: node.Mode, RepairAfter: millis(node.RepairAfter), MaxMoves: node.MaxMoves, MaxMovesPerBroker: node.MaxMovesPerBroker, Interval: millis(node.Interval),
	}}
	for _, id := range slices.Sorted(maps.Keys(b.Cordons)) {
		if cordon := b.Cordons[id]; cordon != cluster.Cordoned && cordon != cluster.Draining {
			return meta.Balancer{}, fmt.Errorf("broker %d must be cordoned or draining, not %.40q", id, cordon)
		}
	}
	slices.SortStableFunc(b.Pins, func(x, y cluster.Pin) int { return cmp.Compare(x.Topic, y.Topic) })
	for i, pin := range b.Pins {
		if slices.Sort(pin.Partitions); i > 0 && pin.Topic == b.Pins[i-1].Topic {
			return meta.Balancer{}, fmt.Errorf("topic %.260q has two pins", pin.Topic)
		}
	}
	return result(b, b.Policy.Validate())
}

type balancerMovesNode struct {
	Moves []cluster.BalancerMove `json:"moves"`
}

// EncodeBalancerMoves returns the data of [BalancerMoves].
func EncodeBalancerMoves(moves []cluster.BalancerMove) []byte {
	return jsondoc.Marshal(struct {
		Version int `json:"version"`
		balancerMovesNode
	}{1, balancerMovesNode{append([]cluster.BalancerMove{}, moves...)}})
}

// DecodeBalancerMoves reads [BalancerMoves].
func DecodeBalancerMoves(data []byte) ([]cluster.BalancerMove, error) {
	var node balancerMovesNode
	_, err := jsondoc.Unmarshal(data, 1, &node, "moves")
	return result(node.Moves, err)
}

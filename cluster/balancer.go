package cluster

import (
	"errors"
	"fmt"
	"time"
)

// BalancerMode says how much the controller moves by itself. It drains brokers in every mode.
type BalancerMode string

// The modes. Each does all that the one before does.
const (
	// BalancerOff moves nothing unasked. It is the default.
	BalancerOff BalancerMode = "off"
	// BalancerRepair replaces lost and failed replicas, and keeps racks apart.
	BalancerRepair BalancerMode = "repair"
	// BalancerBalance also evens out the load, and places new partitions.
	BalancerBalance BalancerMode = "balance"
)

// maxBalancerMoves keeps the list of running moves within one node of any store.
const maxBalancerMoves = 1000

// BalancerPolicy is a cluster's policy for the balancer. A zero field has its default.
type BalancerPolicy struct {
	Mode BalancerMode `json:"mode"`
	// RepairAfter is how long a broker may be down before its replicas are replaced. The
	// default is 15 minutes.
	RepairAfter time.Duration `json:"repair_after_ns"`
	// MaxMoves bounds the moves that copy data at one time: 20 by default, and at most 1,000.
	// MaxMovesPerBroker bounds those that copy to one broker, and is 4 by default.
	MaxMoves          int `json:"max_moves"`
	MaxMovesPerBroker int `json:"max_moves_per_broker"`
	// Interval is how often the controller collects the loads: 30 seconds by default, and at least 100
	// ms. Loads are smoothed over 20 intervals, and a moved partition is not balanced again for as
	// long.
	Interval time.Duration `json:"interval_ns"`
}

// Validate names the first field that is out of range.
func (p BalancerPolicy) Validate() error {
	const year = 365 * 24 * time.Hour
	switch {
	case p.Mode != "" && p.Mode != BalancerOff && p.Mode != BalancerRepair && p.Mode != BalancerBalance:
		return fmt.Errorf("the balancer's mode must be off, repair or balance, not %.40q", p.Mode)
	case p.RepairAfter != 0 && (p.RepairAfter < time.Millisecond || p.RepairAfter > year):
		return errors.New("the time before a repair must be from 1ms to a year")
	case min(p.MaxMoves, p.MaxMovesPerBroker) < 0 || max(p.MaxMoves, p.MaxMovesPerBroker) > maxBalancerMoves:
		return fmt.Errorf("a limit on the balancer's moves must be from 1 to %d", maxBalancerMoves)
	case p.Interval != 0 && (p.Interval < 100*time.Millisecond || p.Interval > 24*time.Hour):
		return errors.New("the balancer's interval must be from 100ms to 24h")
	}
	return nil
}

// Cordon says that an operator has taken a broker out of use. The zero value is none.
type Cordon string

// The cordons.
const (
	// Cordoned brokers get no new replicas, unless an assignment or a move names them.
	Cordoned Cordon = "cordoned"
	// Draining ones are cordoned, and the controller moves their replicas elsewhere.
	Draining Cordon = "draining"
)

// Pin names partitions that the balancer leaves where they are.
type Pin struct {
	Topic string `json:"topic"`
	// TopicID keeps the pin from applying to a later topic of that name.
	TopicID TopicID `json:"topic_id"`
	// Partitions is sorted, and empty for all.
	Partitions []PartitionID `json:"partitions,omitempty"`
}

// MoveReason says why the balancer moves a partition.
type MoveReason string

// The reasons, the most urgent first.
const (
	// ForRepair replaces a replica that has failed, or whose broker is lost.
	ForRepair MoveReason = "repair"
	// ForDrain takes a replica off a draining broker.
	ForDrain MoveReason = "drain"
	// ForRacks separates two replicas that share a rack.
	ForRacks MoveReason = "racks"
	// ForBalance evens out load, leaders or a topic's replicas.
	ForBalance MoveReason = "balance"
)

// BalancerMove is a reassignment that the balancer has planned. It is dropped unless the
// partition still has the replicas From. One that only reorders them copies nothing.
type BalancerMove struct {
	TopicPartition
	From   []BrokerID `json:"from"`
	To     []BrokerID `json:"to"`
	Reason MoveReason `json:"reason"`
}

// BalancerStatus is what the balancer does, what it will not do, and why.
type BalancerStatus struct {
	Policy  BalancerPolicy      `json:"policy"`
	Cordons map[BrokerID]Cordon `json:"cordons"`
	Pins    []Pin               `json:"pins"`
	// Running lists its moves that are under way, and Queued counts those that wait their turn.
	Running []BalancerMove `json:"running"`
	Queued  int            `json:"queued"`
	// Holds has a sentence for each reason why moves are being held back.
	Holds []string `json:"holds"`
	// Problems lists what needs to move and cannot.
	Problems []Note `json:"problems"`
	// Utilisation is each broker's load for its capacity, in the dimension where that is
	// highest, and with the running moves done. An even share is 1.
	Utilisation map[BrokerID]float64 `json:"utilisation"`
}

// BalancerRequest asks the controller about its balancer. It needs [FeatureBalancer].
type BalancerRequest struct {
	answeredBy[*BalancerResponse]
	admin
	// Plan asks for the moves that it would make from now on, whatever holds them back. While
	// the balancer is off, they are those of [BalancerBalance].
	Plan bool
}

// BalancerResponse has Moves only if they were asked for.
type BalancerResponse struct {
	isResponse
	Status BalancerStatus
	Moves  []BalancerMove
}

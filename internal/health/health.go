// Package health holds the rules by which the controller, a broker and a client all judge a
// partition, so that their figures agree. It is pure.
package health

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// MinISR returns the first valid min.insync.replicas among layers of settings, or else 0.
func MinISR(layers ...cluster.Settings) int {
	for _, settings := range layers {
		if n, ok := settings.Int(cluster.SettingMinISR); ok && n > 0 {
			return n
		}
	}
	return 0
}

// CountRacks counts those of the brokers that can hold replicas.
func CountRacks(brokers []cluster.Broker) int {
	racks := map[string]bool{}
	for _, b := range brokers {
		if b.Rack != "" && !b.ControllerOnly {
			racks[b.Rack] = true
		}
	}
	return len(racks)
}

// SharesRack reports whether two replicas share a rack although the cluster has enough racks to
// part more of them. A broker whose rack is not known shares none.
func SharesRack(replicas []cluster.BrokerID, rackOf func(cluster.BrokerID) string, racks int) bool {
	if racks < 2 {
		return false
	}
	apart := 0
	for i, id := range replicas {
		rack := rackOf(id)
		if rack == "" || !slices.ContainsFunc(replicas[:i], func(other cluster.BrokerID) bool { return rackOf(other) == rack }) {
			apart++
		}
	}
	return apart < min(len(replicas), racks)
}

// Harm is what stopping some brokers does to a partition.
type Harm uint8

// The harms, the least first.
const (
	Unharmed Harm = iota
	// UnderMinimum leaves it with too few replicas in sync to take writes.
	UnderMinimum
	// Stranded leaves it without a leader.
	Stranded
)

// OfStopping returns the harm of stopping some brokers. stays says which others can be relied on.
func OfStopping(leader cluster.BrokerID, isr []cluster.BrokerID, minISR int, stops, stays func(cluster.BrokerID) bool) Harm {
	if leader == cluster.NoBroker || !slices.ContainsFunc(isr, stops) {
		return Unharmed
	}
	left := 0
	for _, id := range isr {
		if !stops(id) && stays(id) {
			left++
		}
	}
	switch {
	case left == 0 && stops(leader):
		return Stranded
	case left < minISR:
		return UnderMinimum
	}
	return Unharmed
}

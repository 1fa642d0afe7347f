package health

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// RequireFeature is the gate for whatever raises the stored format, since a node without the feature
// could no longer start. nodes are those that are registered, and the brokers that are down, hold
// replicas and are not retired, with the features of their last registration. what names the thing
// that is refused.
func RequireFeature(f cluster.Feature, nodes []cluster.Broker, what string) error {
	var lacking []cluster.BrokerID
	for _, node := range nodes {
		if !node.Has(f) {
			lacking = append(lacking, node.ID)
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	slices.Sort(lacking)
	return cluster.ErrInvalidRequest.Errorf("%s needs every node to have the feature %q, and nodes %v lack it: upgrade them, or remove those that are gone for good", what, f, slices.Compact(lacking))
}

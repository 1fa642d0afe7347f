package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/internal/amount"
)

// MaxDimensions bounds the dimensions of a cluster's loads.
const MaxDimensions = 8

const maxDimensionName = 64

// Load has an amount in each of some dimensions that a service names, such as "bytes" and
// "requests". The units do not matter, as long as all nodes use the same.
type Load map[string]float64

// Validate refuses an amount that is negative, infinite or not a number, a name that is empty
// or over 64 bytes, and more than [MaxDimensions] names.
func (l Load) Validate() error {
	if len(l) > MaxDimensions {
		return fmt.Errorf("a load has %d dimensions, and may have %d", len(l), MaxDimensions)
	}
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if name == "" || len(name) > maxDimensionName {
			return fmt.Errorf("the name of a dimension must have 1 to %d bytes, unlike %.80q", maxDimensionName, name)
		}
		if err := amount.ValidateLoad(name, l[name]); err != nil {
			return err
		}
	}
	return nil
}

// ReplicaLoad is what a service has last reported of one replica.
type ReplicaLoad struct {
	TopicID   TopicID     `json:"topic_id"`
	Partition PartitionID `json:"partition"`
	Load      Load        `json:"load,omitempty"`
	// Leads says that the replica leads, and LeaderLoad is then its extra load for that.
	Leads      bool `json:"leads,omitempty"`
	LeaderLoad Load `json:"leader,omitempty"`
}

// LoadRequest asks a broker for the loads of its replicas of some topics. It needs
// [FeatureBalancer].
type LoadRequest struct {
	answeredBy[*LoadResponse]
	Topics []string
}

// Class returns [ClassPeer].
func (*LoadRequest) Class() Class { return ClassPeer }

// LoadResponse leaves out the replicas of which nothing was reported.
type LoadResponse struct {
	isResponse
	Replicas []ReplicaLoad
	// Age is the time since the service last reported any load, or zero if it never has.
	Age time.Duration
}

package meta

import (
	"time"

	"github.com/regent/regent/cluster"
)

// BrokerRecord is the registration that the controller last handled for a
// broker. It lets a later controller notice a restart that nobody saw.
type BrokerRecord struct {
	Process cluster.ProcessID   `json:"process,omitempty"`
	Storage cluster.StorageID   `json:"storage,omitempty"`
	Epoch   cluster.BrokerEpoch `json:"epoch"`
	Joined  time.Time           `json:"joined,omitzero"`
	// Leaving says that this registration asked for a controlled shutdown.
	Leaving bool `json:"leaving,omitempty"`
	// Failures counts the broker's recent verdicts, and Failed is the time of the last.
	Failures int       `json:"failures,omitempty"`
	Failed   time.Time `json:"failed,omitzero"`
	// Down is when a controller found that registration gone, or gave the verdict before that.
	Down time.Time `json:"down,omitzero"`
	Rack string    `json:"rack,omitempty"`
	// Features is that of the registration. The first release stores none.
	Features []cluster.Feature `json:"features,omitempty"`
	// Owed lists the topics that were quarantined, in whole or in part, when the
	// broker restarted. They take the restart into account once they are repaired.
	Owed map[string]Owed `json:"owed,omitempty"`
}

// Owed is a restart that one topic has not taken into account.
type Owed struct {
	// LostStorage is the storage that the broker had, if it came back with another.
	LostStorage cluster.StorageID `json:"lost_storage,omitempty"`
	// Partitions lists those that it concerns, in order. Empty means all.
	Partitions []cluster.PartitionID `json:"partitions,omitempty"`
}

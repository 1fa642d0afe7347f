package cluster

import (
	"cmp"
	"time"
)

// SingleOwner describes a topic whose partitions, called shards, are not replicated. Each has one
// owner, which is shown as its leader, and any node that serves the topic can take it. Its leader
// epoch is a fencing token: it rises only when the owner, or the owner's process, changes.
//
// While a shard is handed over, its assignment shows a move from the owner to the successor.
type SingleOwner struct {
	// Lease, unless it is zero, has an owner's role end by its own clock before a successor can
	// start. A failover then takes that much longer, and an outage of the store that lasts longer
	// stops the shards. It is for shards that write to something which cannot check a token.
	Lease time.Duration `json:"lease_ns,omitempty"`
	// ReleaseTimeout is how long an owner has to finish when its shard is to move:
	// [DefaultReleaseTimeout] if zero.
	ReleaseTimeout time.Duration `json:"release_timeout_ns,omitempty"`
}

// DefaultReleaseTimeout is the default of [SingleOwner.ReleaseTimeout].
const DefaultReleaseTimeout = 30 * time.Second

// Below the first bound, ordinary delays would end a lease or a release.
const (
	minOwnerDuration = 100 * time.Millisecond
	maxOwnerDuration = 24 * time.Hour
)

// Validate refuses a duration that is out of range, or is not a whole number of milliseconds.
func (o SingleOwner) Validate() error {
	check := func(name string, d time.Duration) error {
		if d != 0 && (d < minOwnerDuration || d > maxOwnerDuration || d%time.Millisecond != 0) {
			return ErrInvalidRequest.Errorf("the %s is %v, and must be whole milliseconds from %v to %v", name, d, minOwnerDuration, maxOwnerDuration)
		}
		return nil
	}
	return cmp.Or(check("lease", o.Lease), check("release timeout", o.ReleaseTimeout))
}

// SingleOwner returns nil for a replicated topic, and for one that is given without partitions.
func (t Topic) SingleOwner() *SingleOwner {
	if len(t.Partitions) == 0 {
		return nil
	}
	return t.Partitions[0].SingleOwner
}

package harness

import (
	"context"

	"github.com/regent/regent/conformance"
)

// Ensemble is servers that elect their own leader, and can be cut off from each other.
type Ensemble interface {
	Leader() (int, error)
	Isolate(member int) error
	Rejoin()
}

// Partition returns the hooks that isolate one of an ensemble's servers.
func Partition(servers Ensemble) *conformance.Partition {
	return &conformance.Partition{
		Leader:  func(context.Context) (int, error) { return servers.Leader() },
		Isolate: func(_ context.Context, server int) error { return servers.Isolate(server) },
		Rejoin: func(context.Context) error {
			servers.Rejoin()
			_, err := servers.Leader()
			return err
		},
	}
}

//go:build ensemble

package postgres_test

import (
	"testing"

	"github.com/regent/regent/internal/testserver"
)

// The servers are a primary and a synchronous standby, which each failover promotes.
func TestEnsembleConformance(t *testing.T) {
	runConformance(t, testserver.Options{Members: 2, Partitionable: true})
}

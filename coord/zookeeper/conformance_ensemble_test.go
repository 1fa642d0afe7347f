//go:build ensemble

package zookeeper_test

import (
	"testing"

	"github.com/regent/regent/internal/testserver"
)

func TestEnsembleConformance(t *testing.T) {
	runConformance(t, testserver.Options{Members: 3, Partitionable: true})
}

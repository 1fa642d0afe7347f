//go:build long

package regenttest

import (
	"math"
	"testing"
	"time"

	"github.com/regent/regent/coord/memory"
)

// The suite shrinks the store's nodes for this; here they have their real size.
func TestDrainAtFullSize(t *testing.T) {
	Backend{Virtual: true}.run(t, clusterTest{"memory", func(s *story) { drainLargestTopic(s, math.MaxInt) }},
		func(s *story) { s.store = memory.New() })
}

func TestNoiseStartsNoMoveAtFullSize(t *testing.T) { noiseStartsNoMove(t, 24*time.Hour) }

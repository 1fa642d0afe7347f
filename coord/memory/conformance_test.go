package memory_test

import (
	"testing"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/internal/harness"
)

func TestConformance(t *testing.T) {
	h := harness.Memory()
	h.Quick = harness.Quick()
	conformance.Run(t, h)
}

package memory_test

import (
	"testing"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/internal/harness"
)

func TestConformance(t *testing.T) { conformance.Run(t, harness.Memory()) }

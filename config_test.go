package regent

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// It only validates: tests bind nothing but loopback.
func TestPlaintextBeyondLoopbackMustBeAllowed(t *testing.T) {
	cfg := Config{Listen: "0.0.0.0:0", Advertise: "node.invalid:0"}
	require.ErrorContains(t, cfg.validate(), "without TLS")
	cfg.AllowPlaintext = true
	require.NoError(t, cfg.validate())
}

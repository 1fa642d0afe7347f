package postgres_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/harness"
	"github.com/regent/regent/internal/realcluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

func TestConformance(t *testing.T) { runConformance(t, testserver.Options{}) }

func TestCluster(t *testing.T) { regenttest.Run(t, realcluster.Backend(testserver.Postgres)) }

func runConformance(t *testing.T, opts testserver.Options) {
	server := testserver.Start(t, testserver.Postgres, opts)
	h := harness.Real(server)
	h.Quick = harness.Quick()
	h.Expire = func(ctx context.Context, id coord.SessionID) error {
		return server.SQL(ctx, fmt.Sprintf("CALL regent_end(%d)", id))
	}
	h.Compact = func(context.Context) error { return nil } // watches use no history
	h.Deny = func(ctx context.Context, _ string) (func() error, error) {
		allow := func() error { return server.SQL(t.Context(), "GRANT ALL ON regent_nodes TO regent") }
		return allow, server.SQL(ctx, "REVOKE ALL ON regent_nodes FROM regent")
	}
	if opts.Partitionable {
		h.Partition = harness.Partition(server)
		h.Partition.Recover = func(context.Context) error {
			_, err := server.Leader() // promotes the standby, or stops the primary from waiting for it
			return err
		}
	}
	conformance.Run(t, h)
}

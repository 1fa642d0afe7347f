package etcd_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/harness"
	"github.com/regent/regent/internal/testserver"
)

func TestConformance(t *testing.T) { runConformance(t, testserver.Options{}) }

func runConformance(t *testing.T, opts testserver.Options) {
	opts.Settings = map[string]string{"bcrypt-cost": "4"} // the default makes each login slow
	server := testserver.Start(t, testserver.Etcd, opts)
	// admin makes a client for each use, as one that outlives a crash waits long to reconnect.
	admin := func(user string, use func(*clientv3.Client) error) error {
		client, err := clientv3.New(clientv3.Config{Endpoints: server.Addrs()[:1], Username: user, Password: user, Logger: zap.NewNop()})
		if err != nil {
			return err
		}
		return errors.Join(use(client), client.Close())
	}
	require.NoError(t, admin("", func(c *clientv3.Client) error {
		_, userErr := c.UserAdd(t.Context(), "root", "root")
		_, roleErr := c.UserGrantRole(t.Context(), "root", "root")
		return errors.Join(userErr, roleErr)
	}))

	h := harness.Real(server)
	h.Expire = func(ctx context.Context, id coord.SessionID) error {
		return admin("", func(c *clientv3.Client) error {
			_, err := c.Revoke(ctx, clientv3.LeaseID(id))
			return err
		})
	}
	h.Compact = func(ctx context.Context) error {
		return admin("", func(c *clientv3.Client) error {
			latest, err := c.Get(ctx, "any key")
			if err == nil {
				_, err = c.Compact(ctx, latest.Header.Revision, clientv3.WithCompactPhysical())
			}
			if errors.Is(err, rpctypes.ErrCompacted) { // the embedded server got there first
				return nil
			}
			return err
		})
	}
	// The suite's clients have no user, so authentication shuts them out.
	h.Deny = func(ctx context.Context, _ string) (func() error, error) {
		allow := func() error {
			return admin("root", func(c *clientv3.Client) error {
				_, err := c.AuthDisable(t.Context())
				return err
			})
		}
		return allow, admin("", func(c *clientv3.Client) error {
			_, err := c.AuthEnable(ctx)
			return err
		})
	}
	if opts.Partitionable {
		h.Partition = harness.Partition(server)
	}
	h.Quick = harness.Quick()
	conformance.Run(t, h)
}

package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/metastore"
)

// ErrMoved means that the cluster has migrated from the client's store to one that the client was
// not given; see [Config.NextStore]. The message names it.
var ErrMoved = metastore.ErrMoved

// DefaultMaxPause is the default of [Migration.MaxPause].
const DefaultMaxPause = time.Minute

// Migration says where [Migrate] takes a cluster.
type Migration struct {
	// To is an empty root, on any store. Every registered node must have it as its next store.
	To *coord.Store
	// MaxPause bounds how long changes are stopped. Past it, the migration is aborted.
	MaxPause time.Duration
	// DryRun only checks the cluster, its nodes and the target. It cannot tell whether the nodes reach the target.
	DryRun bool
}

// Migrated says what a migration has done.
type Migrated struct {
	CopySummary
	// Nodes lists those that switched with the cluster.
	Nodes []cluster.BrokerID `json:"nodes"`
	// Pause is how long changes were stopped, until the target could elect its controller.
	Pause time.Duration `json:"pause_ns"`
	// Resumed says that an earlier run had made the copy. Of the copy, only the cluster's id is then
	// given.
	Resumed bool `json:"resumed,omitempty"`
}

func migrated(m metastore.Migrated, err error) (Migrated, error) {
	if err != nil {
		return Migrated{}, err
	}
	return Migrated{CopySummary: CopySummary(m.ImageSummary), Nodes: append([]cluster.BrokerID{}, m.Nodes...), Pause: m.Pause, Resumed: m.Resumed}, nil
}

// Migrate moves the client's running cluster to another root, where it has the compact layout. The
// nodes keep their roles and switch without a restart; changes are stopped while the cluster is
// copied. docs/migration.md has the steps and the guarantees.
//
// A failure before the switch, or the end of ctx, leaves the cluster where it was. After the switch
// any node finishes the migration, and so does another call. The old root is kept, marked as moved.
func Migrate(ctx context.Context, c *Client, m Migration) (Migrated, error) {
	switch {
	case m.To == nil:
		return Migrated{}, errors.New("client: Migration.To is not set")
	case m.MaxPause < 0:
		return Migrated{}, fmt.Errorf("the longest pause is %v, and must be above 0", m.MaxPause)
	}
	return migrated(metastore.Migration{
		Source: c.follower.Current(), Target: m.To, Session: c.cfg.session(), Job: *c.job,
		MaxPause: cmp.Or(m.MaxPause, DefaultMaxPause), DryRun: m.DryRun,
		Gate: func(nodes []cluster.Broker) error {
			return health.RequireFeature(cluster.FeatureMigration, nodes, "a migration")
		},
	}.Run(ctx))
}

// AbortMigration gives up a migration of the client's cluster, and returns the name of its target,
// or "" if none was under way. After the switch it fails with [ErrMoved].
func AbortMigration(ctx context.Context, c *Client) (target string, err error) {
	return metastore.Migration{Source: c.follower.Current(), Session: c.cfg.session(), Job: *c.job}.Abort(ctx)
}

// ForceMigration finishes a migration whose source was lost before anyone had read its outcome. The
// target must hold the verified copy, and all of the cluster's nodes must confirm there that they
// still wait for the switch. The caller must make sure that the source will never serve that root
// again: if it did, there could be two clusters.
//
// The call is refused if lost, which is the source, answers and has not switched. Pass nil only if
// that store cannot be opened at all. Of m, only To and DryRun apply.
func ForceMigration(ctx context.Context, lost *coord.Store, m Migration, cfg Config) (Migrated, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return Migrated{}, err
	}
	if m.To == nil {
		return Migrated{}, errors.New("client: Migration.To is not set")
	}
	return migrated(metastore.Migration{
		Source: lost, Target: m.To, Session: cfg.session(), Job: metastore.JobConfig{StepTimeout: cfg.Timeout}, DryRun: m.DryRun,
	}.Force(ctx))
}

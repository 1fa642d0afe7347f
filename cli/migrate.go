package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/coord"
)

// migrateCommand is one run of "migrate".
type migrateCommand struct {
	*app
	target                 storeFlags
	migration              client.Migration
	yes, abort, sourceLost bool
}

func newMigrateCommand(a *app) *cobra.Command {
	m := &migrateCommand{app: a}
	cmd := &cobra.Command{
		Use:   "migrate (--to URL --yes | --abort)",
		Short: "Move the running cluster to another store or root",
		Long: `Move the running cluster to another store or root.

Every node must have been started with that URL as its --next-store. Leaders go on
serving, but nothing can change while the cluster is copied. The result has the
compact layout, which Kafka and earlier releases cannot read.`,
		Example: `  regent migrate --to etcd://127.0.0.1:2379/orders --dry-run
  regent migrate --to etcd://127.0.0.1:2379/orders --yes`,
		Args: takes(0, 0),
		RunE: action(func(ctx context.Context, _ []string) error { return m.run(ctx) }),
	}
	f := cmd.Flags()
	f.StringVar(&m.target.url, "to", "", "the `URL` of an empty root, in the form of --store")
	m.target.addCredentials(f, "next-store", "the next store")
	f.BoolVar(&m.yes, "yes", false, "confirm that the cluster may change to the compact layout")
	f.BoolVar(&m.abort, "abort", false, "give up a migration that has not switched yet")
	f.BoolVar(&m.sourceLost, "source-lost", false, "finish a migration whose old store is lost for good; if the old store came back, there could be two clusters")
	f.DurationVar(&m.migration.MaxPause, "max-pause", client.DefaultMaxPause, "how long changes may be stopped before the migration is aborted")
	dryRunFlag(cmd, &m.migration.DryRun)
	return cmd
}

func (m *migrateCommand) run(ctx context.Context) error {
	switch {
	case m.abort == (m.target.url != "") || m.abort && (m.sourceLost || m.migration.DryRun):
		return usagef("give either --to URL, or --abort alone")
	case m.abort:
		return m.withClient(ctx, func(c *client.Client) error { return m.giveUp(ctx, c) })
	case m.migration.MaxPause < time.Millisecond:
		return usagef("--max-pause must be at least 1ms")
	case !m.yes && !m.migration.DryRun:
		return usagef("the cluster gets the compact layout, which Kafka and earlier releases cannot read; a backup is the way back. Give --yes to go ahead")
	}
	to, err := m.target.open(m.config, m.logger())
	if err != nil {
		return err
	}
	defer func() { _ = to.Close() }()
	m.migration.To = to
	show := func(done client.Migrated, err error) error {
		if errors.Is(err, context.Canceled) { // A plain "interrupted" would not say where that has left the cluster.
			return errors.New(err.Error())
		}
		if err != nil {
			return err
		}
		backupCommands{m.app}.warnOfForeign(done.CopySummary)
		return m.result(done, func() { m.show(done) })
	}
	if m.sourceLost {
		var lost *coord.Store
		if m.store.url != "" {
			if lost, err = m.openStore(); err != nil {
				return err
			}
			defer func() { _ = lost.Close() }()
		}
		return show(client.ForceMigration(ctx, lost, m.migration, client.Config{Timeout: m.timeout, Logger: m.logger()}))
	}
	return m.withClient(ctx, func(c *client.Client) error { return show(client.Migrate(ctx, c, m.migration)) })
}

func (m *migrateCommand) show(done client.Migrated) {
	switch to := m.migration.To; {
	case m.migration.DryRun && done.Resumed:
		m.out.linef("Would finish the migration of cluster %s to %v.", done.ClusterID, to)
		return
	case m.migration.DryRun:
		m.out.linef("Would move %s, and %s, to %v, in the compact layout.", describeCopy(done.CopySummary), count(len(done.Nodes), "node"), to)
		return
	case done.Resumed:
		m.out.linef("The migration of cluster %s to %v is finished.", done.ClusterID, to)
	default:
		m.out.linef("Moved %s, and %s, to %v, in the compact layout.", describeCopy(done.CopySummary), count(len(done.Nodes), "node"), to)
		m.out.linef("Changes were stopped for %v.", done.Pause.Round(time.Millisecond))
	}
	m.out.linef("Give the new store as --store from now on, and to each node before the old one is retired.")
}

func (m *migrateCommand) giveUp(ctx context.Context, c *client.Client) error {
	target, err := client.AbortMigration(ctx, c)
	if err != nil {
		return err
	}
	return m.result(struct {
		Aborted bool   `json:"aborted"`
		Target  string `json:"target,omitempty"`
	}{target != "", target}, func() {
		if target == "" {
			m.out.linef("No migration is under way.")
		} else {
			m.out.linef("Aborted the migration to %s.", target)
		}
	})
}

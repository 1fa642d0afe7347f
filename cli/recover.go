package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/text"
)

func (a *app) recoverCommand() *cobra.Command {
	return group("recover", "Bring a cluster back on a store that was restored from an older backup",
		a.recoverSaveCommand(), a.recoverRunCommand())
}

func (a *app) recoverSaveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "save HOST:PORT",
		Short:   "Print what the running brokers know, without the store",
		Example: "  regent recover save 127.0.0.1:9092 > saved.json",
		Args:    takes(1, 1),
		RunE: action(func(ctx context.Context, args []string) error {
			security, err := a.nodeTLS.load(a.logger())
			if err != nil {
				return err
			}
			m, silent, err := client.Survey(ctx, args[0], client.Config{TLS: security, Timeout: a.timeout, Logger: a.logger()})
			if err != nil {
				return err
			}
			if len(silent) > 0 {
				a.progressf("warning: no answer from brokers %v", silent)
			}
			a.progressf("Saved %s, as of controller epoch %d.", count(len(m.Topics), "topic"), m.ControllerEpoch)
			return a.out.json(m)
		}),
	}
}

func (a *app) recoverRunCommand() *cobra.Command {
	var (
		rec        client.Recovery
		backupOnly bool
	)
	cmd := &cobra.Command{
		Use:   "run (FILE | --backup-only)",
		Short: "With every node stopped, write what 'save' printed into the store and raise every epoch",
		Example: `  regent recover run saved.json --dry-run
  regent recover run saved.json`,
		Args: takes(0, 1),
		RunE: action(func(ctx context.Context, args []string) (err error) {
			switch {
			case backupOnly == (len(args) == 1):
				return usagef("give the file from 'regent recover save', or else --backup-only to lose what the backup lacks")
			case rec.Margin <= 0:
				return usagef("--margin must be above 0")
			case !backupOnly:
				if rec.Saved, err = a.readSaved(ctx, args[0]); err != nil {
					return err
				}
			}
			return a.withClient(ctx, func(c *client.Client) error {
				done, err := c.Recover(ctx, rec)
				if err != nil {
					return err
				}
				return a.result(done, func() { a.showRecovered(done, rec.DryRun) })
			})
		}),
	}
	cmd.Flags().BoolVar(&backupOnly, "backup-only", false, "go by the backup alone; brokers then delete the replicas that it lacks")
	cmd.Flags().Int32Var(&rec.Margin, "margin", client.DefaultMargin, "the `NUMBER` to add to every epoch")
	dryRunFlag(cmd, &rec.DryRun)
	return cmd
}

func (a *app) readSaved(ctx context.Context, path string) (*cluster.Metadata, error) {
	data, err := a.readInput(ctx, path)
	if err != nil {
		return nil, err
	}
	var m cluster.Metadata
	if err := json.Unmarshal(text.Decode(data), &m); err != nil {
		return nil, fmt.Errorf("%s is not from 'regent recover save': %w", inputName(path), err)
	}
	if m.ClusterID == "" || m.Topics == nil {
		return nil, fmt.Errorf(`%s is not from 'regent recover save': it lacks "cluster_id" or "topics"`, inputName(path))
	}
	return &m, nil
}

func (a *app) showRecovered(done client.Recovered, dryRun bool) {
	verb := "Raised"
	if dryRun {
		verb = "Would raise"
	}
	a.out.linef("%s the controller epoch to %d, and the leader epoch of %s.", verb, done.ControllerEpoch, count(done.Partitions, "partition"))
	if len(done.Added) > 0 {
		a.out.linef("Not in the backup, so without settings: %s", some(done.Added))
	}
	if len(done.Changed) > 0 {
		a.out.linef("Replicas or ISR differ from the backup: %s", some(done.Changed))
	}
	if len(done.Unconfirmed) > 0 {
		a.out.linef("Known from the backup alone: %s", some(done.Unconfirmed))
	}
}

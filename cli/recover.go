package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

func (a *app) recoverCommand() *cobra.Command {
	return group("recover", "Bring a cluster back on a store that was restored from an older backup",
		a.recoverSaveCommand(), a.recoverRunCommand())
}

func (a *app) recoverSaveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "save HOST:PORT",
		Short:   "Print the metadata that the running brokers have; it needs no store",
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
				if err = a.readSaved(ctx, args[0], &rec); err != nil {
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
	cmd.Flags().BoolVar(&backupOnly, "backup-only", false, "use only the backup, without a file from 'recover save'; brokers then delete the replicas that it lacks")
	cmd.Flags().Int32Var(&rec.Margin, "margin", client.DefaultMargin, "the `NUMBER` to add to every epoch")
	dryRunFlag(cmd, &rec.DryRun)
	return cmd
}

// savedFile is what 'recover save' or 'topics describe --json' prints.
type savedFile struct {
	ClusterID       string                  `json:"cluster_id"`
	Controller      cluster.BrokerID        `json:"controller"`
	ControllerEpoch cluster.ControllerEpoch `json:"controller_epoch"`
	Brokers         []cluster.Broker        `json:"brokers"`
	Topics          []client.Topic          `json:"topics"`
	Report          json.RawMessage         `json:"report"`
}

// readSaved fills in what a recovery takes from its file.
func (a *app) readSaved(ctx context.Context, path string, rec *client.Recovery) error {
	data, err := a.readInput(ctx, path)
	if err != nil {
		return err
	}
	var file savedFile
	if err := jsondoc.UnmarshalStrict(data, &file); err != nil {
		return fmt.Errorf("%s is not from 'regent recover save': %w", inputName(path), err)
	}
	if file.ClusterID == "" || file.Topics == nil {
		return fmt.Errorf(`%s is not from 'regent recover save': it lacks "cluster_id" or "topics"`, inputName(path))
	}
	rec.Saved = &cluster.Metadata{ClusterID: file.ClusterID, Controller: file.Controller, ControllerEpoch: file.ControllerEpoch, Brokers: file.Brokers}
	rec.Settings = &client.SavedSettings{Topics: map[string]cluster.Settings{}}
	for _, t := range file.Topics {
		rec.Saved.Topics, rec.Settings.Topics[t.Name] = append(rec.Saved.Topics, t.Topic), t.Settings
		if len(t.Withheld) > 0 {
			a.progressf("warning: the file lacks the sensitive settings of topic %s: %s", t.Name, some(t.Withheld))
		}
	}
	return nil
}

func (a *app) showRecovered(done client.Recovered, dryRun bool) {
	verb := "Raised"
	if dryRun {
		verb = "Would raise"
	}
	a.out.linef("%s the controller epoch to %d, and the leader epoch of %s.", verb, done.ControllerEpoch, count(done.Partitions, "partition"))
	if len(done.Configured) > 0 {
		a.out.linef("Not in the backup, so with the file's settings: %s", some(done.Configured))
	}
	bare := slices.DeleteFunc(slices.Clone(done.Added), func(name string) bool {
		_, configured := slices.BinarySearch(done.Configured, name)
		return configured
	})
	if len(bare) > 0 {
		a.out.linef("Not in the backup, so without settings: %s", some(bare))
	}
	if len(done.Changed) > 0 {
		a.out.linef("Replicas or ISR differ from the backup: %s", some(done.Changed))
	}
	if len(done.Unconfirmed) > 0 {
		a.out.linef("Known from the backup alone: %s", some(done.Unconfirmed))
	}
}

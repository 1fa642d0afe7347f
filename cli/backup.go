package cli

import (
	"bytes"
	"context"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
)

// backupCommands are those under "backup".
type backupCommands struct{ *app }

func (b backupCommands) group() *cobra.Command {
	return group("backup", "Save a cluster's metadata to a file, or restore it into an empty root", b.save(), b.restore())
}

func (b backupCommands) save() *cobra.Command {
	return &cobra.Command{
		Use:     "save",
		Short:   "Print the cluster's topics, states, settings and counters, with a checksum",
		Example: "  regent backup save > orders.backup",
		Args:    takes(0, 0),
		RunE: b.clientAction(func(ctx context.Context, c *client.Client, _ []string) error {
			saved, err := client.SaveBackup(ctx, c, b.out.w)
			if err != nil {
				return err
			}
			if err := b.out.flush(); err != nil {
				return err
			}
			b.warnOfForeign(saved)
			b.progressf("Saved %s, as of controller epoch %d.", describeCopy(saved), saved.ControllerEpoch)
			return nil
		}),
	}
}

func (b backupCommands) restore() *cobra.Command {
	var r client.Restore
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty root from a backup, and raise every epoch and counter",
		Long: `Fill an empty root from a backup, and raise every epoch and counter.

A backup may be stale, so no node can use the root until 'regent recover run'
has written what the nodes knew, unless you give --accept-data-loss.`,
		Example: "  regent backup restore orders.backup --store etcd://127.0.0.1:2379/orders",
		Args:    takes(1, 1),
		RunE: action(func(ctx context.Context, args []string) error {
			if r.Margin <= 0 {
				return usagef("--margin must be above 0")
			}
			if err := r.Layout.Validate(); err != nil {
				return asUsage(err)
			}
			// A backup grows with its cluster, so the limit on plans does not fit it.
			data, err := b.readAtMost(ctx, args[0], math.MaxInt32)
			if err != nil {
				return err
			}
			return b.withClient(ctx, func(c *client.Client) error {
				restored, err := client.RestoreBackup(ctx, c, bytes.NewReader(data), r)
				if err != nil {
					return err
				}
				return b.result(restored, func() { b.showRestored(restored, r) })
			})
		}),
	}
	cmd.Flags().StringVar((*string)(&r.Layout), "layout", "", "kafka or compact (default: the layout that the cluster had)")
	cmd.Flags().BoolVar(&r.AcceptDataLoss, "accept-data-loss", false, "let nodes start on the backup as it is; they then delete the replicas that it lacks")
	cmd.Flags().Int32Var(&r.Margin, "margin", client.DefaultMargin, "the `NUMBER` to add to every epoch")
	dryRunFlag(cmd, &r.DryRun)
	return cmd
}

func (b backupCommands) showRestored(restored client.CopySummary, r client.Restore) {
	verb := "Restored"
	if r.DryRun {
		verb = "Would restore"
	}
	b.out.linef("%s %s of cluster %s, as of %s, with controller epoch %d.",
		verb, describeCopy(restored), restored.ClusterID, restored.Time.Format(time.RFC3339), restored.ControllerEpoch)
	if !r.DryRun && !r.AcceptDataLoss {
		b.out.linef("No node can use this root until 'regent recover run' has brought in what the nodes know.")
		b.out.linef("That does not stop Kafka's brokers, so keep them away from it until then.")
	}
}

func (b backupCommands) warnOfForeign(c client.CopySummary) {
	if len(c.Foreign) > 0 {
		b.progressf("warning: left out, because they do not belong to a cluster: %s", some(c.Foreign))
	}
}

func describeCopy(c client.CopySummary) string {
	return count(c.Topics, "topic") + " with " + count(c.Partitions, "partition")
}

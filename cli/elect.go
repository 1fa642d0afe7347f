package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (a *app) electCommand() *cobra.Command {
	return group("elect", "Run an election of partition leaders, or of the controller",
		a.electPreferredCommand(), a.electUncleanCommand(), a.electControllerCommand())
}

func (a *app) electPreferredCommand() *cobra.Command {
	var chosen selection
	cmd := &cobra.Command{
		Use:   "preferred",
		Short: "Give partitions back to their preferred leaders, where those are in sync",
		Example: `  regent elect preferred
  regent elect preferred --topic orders --partition 0,1`,
		Args: takes(0, 0),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, _ []string) (err error) {
			var partitions []cluster.TopicPartition
			if chosen.topic != "" {
				if partitions, err = chosen.resolve(ctx, c, func(client.Topic, *cluster.Partition) bool { return true }); err != nil {
					return err
				}
				if len(partitions) == 0 { // An empty list would ask for every topic.
					return fmt.Errorf("every partition of topic %s is quarantined; 'regent status' says why", chosen.topic)
				}
			}
			results, err := c.ElectLeaders(ctx, cluster.PreferredElection, partitions...)
			if err != nil {
				return err
			}
			return a.showOutcomes(results, cluster.ErrElectionNotNeeded, "Elected the preferred leader of", "No election was needed.")
		}),
	}
	chosen.addFlags(cmd)
	return cmd
}

func (a *app) electUncleanCommand() *cobra.Command {
	var (
		chosen      selection
		all, dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "unclean (--topic NAME | --all)",
		Short: "Give offline partitions to replicas that are out of sync; acknowledged data may be lost",
		Example: `  regent elect unclean --all --dry-run
  regent elect unclean --topic orders --partition 3`,
		Args: takes(0, 0),
		RunE: action(func(ctx context.Context, _ []string) error {
			if all == (chosen.topic != "") {
				return usagef("an unclean election may lose data, so say where: give either --topic or --all")
			}
			return a.withClient(ctx, func(c *client.Client) error {
				return a.askAbout(ctx, c, chosen, dryRun, partitionRequest{
					match: func(t client.Topic, p *cluster.Partition) bool { return !t.Deleting && client.Offline(p) },
					send: func(offline []cluster.TopicPartition) ([]cluster.PartitionResult, error) {
						if err := a.intend("Acknowledged data may be lost in %s: %s", count(len(offline), "partition"), some(offline)); err != nil {
							return nil, err
						}
						return c.ElectLeaders(ctx, cluster.UncleanElection, offline...)
					},
					needless: cluster.ErrElectionNotNeeded,
					would:    "Would run an unclean election for", did: "Elected a leader of", nothing: "No election was needed.",
				})
			})
		}),
	}
	chosen.addFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "every offline partition")
	dryRunFlag(cmd, &dryRun)
	return cmd
}

type controllerResult struct {
	Controller cluster.BrokerID        `json:"controller"`
	Epoch      cluster.ControllerEpoch `json:"controller_epoch"`
}

func (a *app) electControllerCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "controller",
		Short:   "Depose the controller and wait for the next, which may be the same node",
		Example: "  regent elect controller",
		Args:    takes(0, 0),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, _ []string) error {
			id, epoch, err := c.ElectController(ctx)
			if err != nil {
				return err
			}
			return a.result(controllerResult{id, epoch}, func() { a.out.linef("The controller is now %d, with epoch %d.", id, epoch) })
		}),
	}
}

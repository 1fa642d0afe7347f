package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (a *app) electCommand() *cobra.Command {
	return group("elect", "Run an election of partition leaders, or of the controller",
		a.electPreferredCommand(), a.electUncleanCommand(), a.electControllerCommand())
}

// selection is the partitions that --topic and --partition name.
type selection struct {
	topic   string
	numbers []int32
}

func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.topic, "topic", "", "only the topic of this `NAME`")
	cmd.Flags().Int32SliceVar(&s.numbers, "partition", nil, "only the partitions of --topic with these `NUMBERS`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("topic") { // an empty shell variable must not widen the selection
			return cluster.ValidateTopicName(s.topic)
		}
		if len(s.numbers) > 0 {
			return errors.New("--partition needs --topic")
		}
		return nil
	}
}

// resolve lists the selected partitions that match. Without a topic, it looks in all.
func (s *selection) resolve(ctx context.Context, c *client.Client, match func(client.Topic, *cluster.Partition) bool) ([]cluster.TopicPartition, error) {
	var names []string
	if s.topic != "" {
		names = []string{s.topic}
	}
	d, err := c.Describe(ctx, names...)
	if err != nil {
		return nil, err
	}
	var found []cluster.TopicPartition
	for _, t := range d.Topics {
		if t.Unreadable && s.topic != "" {
			return nil, fmt.Errorf("topic %s has a node that cannot be read; 'regent status' names it", t.Name)
		}
		for _, n := range s.numbers {
			if n < 0 || int(n) >= len(t.Partitions) {
				return nil, fmt.Errorf("topic %s has no partition %d", t.Name, n)
			}
		}
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if (len(s.numbers) == 0 || slices.Contains(s.numbers, int32(p.ID))) && !t.Unreadable && match(t, p) {
				found = append(found, cluster.TopicPartition{Topic: t.Name, Partition: p.ID})
			}
		}
	}
	return found, nil
}

// outcomes is the result of a request about partitions.
type outcomes struct {
	Changed []cluster.TopicPartition `json:"changed"`
	Refused []refusal                `json:"refused"`
}

type refusal struct {
	cluster.TopicPartition
	Error string `json:"error"`
}

// showOutcomes fails if any partition was refused, other than as needing nothing.
func (a *app) showOutcomes(results []cluster.PartitionResult, needless cluster.Code, did, nothing string) error {
	o := outcomes{Changed: []cluster.TopicPartition{}, Refused: []refusal{}}
	var causes []string
	byCause := map[string][]cluster.TopicPartition{}
	for _, r := range results {
		switch {
		case r.Err == nil:
			o.Changed = append(o.Changed, r.TopicPartition)
		case !errors.Is(r.Err, needless):
			cause := r.Err.Error()
			o.Refused = append(o.Refused, refusal{r.TopicPartition, cause})
			if byCause[cause] == nil {
				causes = append(causes, cause)
			}
			byCause[cause] = append(byCause[cause], r.TopicPartition)
		}
	}
	err := a.result(o, func() {
		if len(o.Changed) > 0 {
			a.out.linef("%s %s: %s", did, count(len(o.Changed), "partition"), some(o.Changed))
		} else if len(o.Refused) == 0 {
			a.out.linef("%s", nothing)
		}
	})
	if err != nil || len(o.Refused) == 0 {
		return err
	}
	list := listError{summary: "refused for " + count(len(o.Refused), "partition") + ":"}
	for _, cause := range causes[:min(len(causes), brief)] {
		list.items = append(list.items, some(byCause[cause])+": "+cause)
	}
	if len(causes) > brief {
		list.items = append(list.items, "and more, which --json lists")
	}
	return list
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

// showPreview is the result of --dry-run for a request about partitions.
func (a *app) showPreview(partitions []cluster.TopicPartition, would string) error {
	return a.result(map[string][]cluster.TopicPartition{"would_change": append([]cluster.TopicPartition{}, partitions...)}, func() {
		a.out.linef("%s %s.", would, count(len(partitions), "partition"))
		for _, tp := range partitions {
			a.out.linef("  %v", tp)
		}
	})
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
				offline, err := chosen.resolve(ctx, c, func(t client.Topic, p *cluster.Partition) bool { return !t.Deleting && client.Offline(p) })
				if err != nil {
					return err
				}
				if dryRun {
					return a.showPreview(offline, "Would run an unclean election for")
				}
				var results []cluster.PartitionResult
				if len(offline) > 0 {
					if err := a.intend("Acknowledged data may be lost in %s: %s", count(len(offline), "partition"), some(offline)); err != nil {
						return err
					}
					if results, err = c.ElectLeaders(ctx, cluster.UncleanElection, offline...); err != nil {
						return err
					}
				}
				return a.showOutcomes(results, cluster.ErrElectionNotNeeded, "Elected a leader of", "No election was needed.")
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

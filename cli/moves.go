package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (p *printer) printMoves(moves []client.MoveStatus, all bool) {
	var rows []row
	for _, m := range moves {
		if len(rows) == maxRows && !all {
			break
		}
		t := map[client.MoveState]tone{client.MoveElsewhere: bad, client.MoveUnknown: bad}[m.State]
		rows = append(rows, cells(t, m.TopicPartition, m.State, idList(m.Replicas), idList(m.Current), idList(m.Awaited)))
	}
	p.table("PARTITION STATE TARGET REPLICAS AWAITED", rows)
	if hidden := len(moves) - len(rows); hidden > 0 {
		p.linef("and %d more (--all shows them)", hidden)
	}
}

func (a *app) verifyCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Exit 0 only if every partition of a plan has finished moving to the plan's replicas",
		Example: "  regent reassign verify plan.json",
		Args:    takes(1, 1),
		RunE: a.planAction(func(ctx context.Context, c *client.Client, plan planFile) error {
			if err := plan.badEntries(nil, "it cannot be verified"); err != nil {
				return err
			}
			moves, err := c.VerifyPlan(ctx, plan.Moves)
			if err != nil {
				return err
			}
			open := slices.DeleteFunc(slices.Clone(moves), func(m client.MoveStatus) bool { return m.State == client.MoveDone })
			err = a.result(moves, func() {
				a.out.printMoves(open, all)
				a.out.linef("%d of %s done.", len(moves)-len(open), count(len(moves), "move"))
			})
			if err == nil && len(open) > 0 {
				err = errors.New("the plan is not in place")
			}
			return err
		}),
	}
	allFlag(cmd, &all)
	return cmd
}

func (a *app) reassignListCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the moves that are running, and the replicas that each waits for",
		Example: "  regent reassign list",
		Args:    takes(0, 0),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, _ []string) error {
			moves, err := c.Moves(ctx)
			if err != nil {
				return err
			}
			return a.result(moves, func() {
				if a.out.printMoves(moves, all); len(moves) == 0 {
					a.progressf("No partition is moving.")
				}
			})
		}),
	}
	allFlag(cmd, &all)
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	var (
		chosen      selection
		all, dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "cancel (FILE | --topic NAME | --all)",
		Short: "Put moving partitions back on their old replicas, and delete the added ones",
		Example: `  regent reassign cancel plan.json
  regent reassign cancel --topic orders --partition 3
  regent reassign cancel --all`,
		Args: takes(0, 1),
		RunE: action(func(ctx context.Context, args []string) error {
			ways := slices.DeleteFunc([]bool{len(args) > 0, chosen.topic != "", all}, func(given bool) bool { return !given })
			if len(ways) != 1 {
				return usagef("give exactly one of a plan file, --topic and --all")
			}
			planned, err := a.plannedPartitions(ctx, args)
			if err != nil {
				return err
			}
			return a.withClient(ctx, func(c *client.Client) error {
				return a.askAbout(ctx, c, chosen, dryRun, partitionRequest{
					match: func(t client.Topic, p *cluster.Partition) bool {
						return client.Moving(p) && (len(args) == 0 || planned[cluster.TopicPartition{Topic: t.Name, Partition: p.ID}])
					},
					send: func(moving []cluster.TopicPartition) ([]cluster.PartitionResult, error) {
						return c.CancelMoves(ctx, moving)
					},
					needless: cluster.ErrNoReassignment,
					would:    "Would cancel the move of", did: "Cancelled the move of", nothing: "There was no move to cancel.",
				})
			})
		}),
	}
	chosen.addFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "every move")
	dryRunFlag(cmd, &dryRun)
	return cmd
}

func (a *app) plannedPartitions(ctx context.Context, paths []string) (map[cluster.TopicPartition]bool, error) {
	planned := map[cluster.TopicPartition]bool{}
	for _, path := range paths {
		plan, err := a.readPlan(ctx, path)
		if err := plan.badEntries(err, "nothing was cancelled"); err != nil {
			return nil, err
		}
		for _, m := range plan.Moves {
			planned[m.TopicPartition] = true
		}
	}
	return planned, nil
}

package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/planfile"
)

func (a *app) reassignCommand() *cobra.Command {
	return group("reassign", "Move replicas between brokers",
		a.generateCommand(), a.executeCommand(), a.verifyCommand(), a.reassignListCommand(), a.cancelCommand())
}

func (p *printer) printPlan(moves []cluster.Move) {
	p.raw(escape(strings.TrimSpace(string(planfile.EncodePlan(moves))), "\n\t") + "\n")
}

func (a *app) generateCommand() *cobra.Command {
	var (
		goal                         client.Goal
		brokers, without, topicsFile string
	)
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Print a plan that spreads replicas over brokers with the fewest moves",
		Long: `Print a plan that spreads replicas over brokers with the fewest moves.

By default it plans for all topics and all live brokers, which is what a new
broker needs. Racks are kept apart. It changes nothing.`,
		Example: `  regent reassign generate > plan.json
  regent reassign generate --without 3 | regent reassign execute - --wait
  regent reassign generate --topics orders --brokers 1,2,3 --replication-factor 3`,
		Args: takes(0, 0),
	}
	cmd.RunE = action(func(ctx context.Context, _ []string) (err error) {
		for _, name := range []string{"brokers", "without", "topics", "topics-file"} {
			if f := cmd.Flag(name); f.Changed && strings.Trim(f.Value.String(), "[]") == "" {
				return usagef("--%s is empty", name)
			}
		}
		if goal.Brokers, err = parseBrokerIDs(brokers, ","); err != nil {
			return err
		}
		if goal.Without, err = parseBrokerIDs(without, ","); err != nil {
			return err
		}
		if cmd.Flags().Changed("replication-factor") && goal.ReplicationFactor < 1 {
			return usagef("--replication-factor must be at least 1")
		}
		if topicsFile != "" {
			named, err := a.readTopicsFile(ctx, topicsFile)
			if err != nil {
				return err
			}
			goal.Topics = append(goal.Topics, named...)
		}
		return a.withClient(ctx, func(c *client.Client) error {
			var leftOut []cluster.TopicPartition
			goal.LeftOut = func(m cluster.Move) { leftOut = append(leftOut, m.TopicPartition) }
			moves, err := c.GeneratePlan(ctx, goal)
			if err != nil {
				return err
			}
			if len(leftOut) > 0 {
				a.progressf("warning: the plan leaves out %s, which must move but cannot until repaired: %s", count(len(leftOut), "quarantined partition"), some(leftOut))
			} else if len(moves) == 0 {
				a.progressf("Nothing needs to move.")
			}
			a.out.printPlan(moves)
			return nil
		})
	})
	f := cmd.Flags()
	f.StringVar(&brokers, "brokers", "", "`IDS` of the brokers that are to hold the replicas (default: all live ones that are not cordoned)")
	f.StringVar(&without, "without", "", "`IDS` of the brokers to move all replicas off")
	f.StringSliceVar(&goal.Topics, "topics", nil, "`NAMES` of the topics to plan for (default: all)")
	f.StringVar(&topicsFile, "topics-file", "", "Kafka's topics-to-move `FILE`, or -")
	f.BoolVar(&goal.IgnoreRacks, "ignore-racks", false, "plan as if no broker had a rack")
	f.IntVar(&goal.ReplicationFactor, "replication-factor", 0, "change the number of replicas")
	return cmd
}

func (a *app) readTopicsFile(ctx context.Context, path string) ([]string, error) {
	data, err := a.readInput(ctx, path)
	if err != nil {
		return nil, err
	}
	names, err := planfile.ParseTopicsFile(data)
	if err == nil && len(names) == 0 {
		err = errors.New("it names no topic")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", inputName(path), err)
	}
	return names, nil
}

// planAction is the body of a command whose argument is a plan file.
func (a *app) planAction(work func(context.Context, *client.Client, planFile) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, args []string) error {
		plan, err := a.readPlan(ctx, args[0])
		if err != nil {
			return err
		}
		return a.withClient(ctx, func(c *client.Client) error { return work(ctx, c, plan) })
	})
}

func (a *app) executeCommand() *cobra.Command {
	var (
		pace   client.Pace
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "execute FILE",
		Short: "Check a plan, start its moves, and print the plan that undoes it",
		Long: `Check a plan, start its moves, and print the plan that undoes it.

FILE is Kafka's reassignment JSON, or - for standard input. If any entry is bad,
all bad ones are listed and nothing moves. Standard output is the undo plan
alone, written before the first move starts.`,
		Example: `  regent reassign execute plan.json --dry-run
  regent reassign execute plan.json > undo.json
  regent reassign execute plan.json --max-moves 10 > undo.json`,
		Args: takes(1, 1),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("max-moves") && pace.MaxMoves < 1 {
				return errors.New("--max-moves must be at least 1")
			}
			return nil
		},
		RunE: a.planAction(func(ctx context.Context, c *client.Client, plan planFile) error {
			changes, err := c.CheckPlan(ctx, plan.Moves)
			if err := plan.badEntries(err, "nothing was changed"); err != nil {
				return err
			}
			if len(changes) == 0 {
				a.progressf("Nothing moves: every partition of the plan is in place.")
			}
			if dryRun {
				return a.result(map[string][]client.Change{"moves": changes}, func() {
					for _, change := range changes {
						a.out.linef("%s", describeChange(change))
					}
				})
			}
			return a.execute(ctx, c, plan, changes, pace)
		}),
	}
	cmd.Flags().IntVar(&pace.MaxMoves, "max-moves", 0, "run at most `N` moves at once, and wait for all")
	cmd.Flags().BoolVar(&pace.Wait, "wait", false, "return only when every move has finished")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "print only the moves, and change nothing")
	return cmd
}

func describeChange(c client.Change) string {
	return fmt.Sprintf("%v: %s -> %s", c.TopicPartition, idList(c.From), idList(c.To))
}

func (a *app) execute(ctx context.Context, c *client.Client, plan planFile, changes []client.Change, pace client.Pace) error {
	for _, change := range changes[:min(len(changes), brief)] {
		a.progressf("Moving %s", describeChange(change))
	}
	if len(changes) > brief {
		a.progressf("and %d more.", len(changes)-brief)
	}
	undo := client.Undo(changes)
	if len(changes) > 0 && !a.json {
		a.progressf("The plan that undoes this goes to standard output.")
	}
	err := a.announce(struct {
		Moves []client.Change `json:"moves"`
		Undo  json.RawMessage `json:"undo"`
	}{changes, planfile.EncodePlan(undo)}, func() { a.out.printPlan(undo) })
	if err != nil || len(changes) == 0 {
		return err
	}

	waits := pace.Wait || pace.MaxMoves > 0
	var last client.Progress
	var told time.Time
	pace.Progress = func(p client.Progress) {
		if last = p; waits && (p.Running == 0 || time.Since(told) >= time.Second) {
			told = time.Now()
			a.progressf("%d of %d done, %d running.", p.Done, len(changes), p.Running)
		}
	}
	_, err = c.Reassign(ctx, plan.Moves, pace)
	switch {
	case err == nil && !waits:
		a.progressf("Started %s; 'regent reassign list' shows those still running.", count(len(changes), "move"))
	case err != nil && last == (client.Progress{}):
		return plan.badEntries(err, "nothing was changed")
	case err != nil:
		a.progressf("Stopped with %d done, %d left to run on and %d not started; running the plan again resumes it.", last.Done, last.Running, last.Pending)
		return plan.badEntries(err, "no further move was started")
	}
	return nil
}

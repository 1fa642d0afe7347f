package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// cordonCommands take a broker out of use, and back into it.
type cordonCommands struct{ *app }

type cordonResult struct {
	Broker cluster.BrokerID `json:"broker"`
	Cordon cluster.Cordon   `json:"cordon"`
	// Replicas counts those that it still has.
	Replicas int `json:"replicas"`
}

func (a cordonCommands) all() []*cobra.Command {
	return []*cobra.Command{
		a.setting("cordon", "Give a broker no new replicas, and leave those that it has", cluster.Cordoned, "Broker %d is cordoned, and has %s."),
		a.setting("uncordon", "Undo a cordon or a drain", "", "Broker %d takes replicas again, and has %s."),
		a.drain(),
	}
}

func (a cordonCommands) setting(verb, short string, cordon cluster.Cordon, done string) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " ID",
		Short:   short,
		Example: "  regent brokers " + verb + " 3",
		Args:    takes(1, 1),
		RunE: a.brokerAction(func(ctx context.Context, c *client.Client, id cluster.BrokerID) error {
			if err := c.SetCordon(ctx, id, cordon); err != nil {
				return err
			}
			return a.show(ctx, c, id, done)
		}),
	}
}

func (a cordonCommands) show(ctx context.Context, c *client.Client, id cluster.BrokerID, format string) error {
	d, err := c.Describe(ctx)
	if err != nil {
		return err
	}
	r := cordonResult{Broker: id}
	if i := slices.IndexFunc(d.Brokers, func(b client.Broker) bool { return b.ID == id }); i >= 0 {
		r.Cordon, r.Replicas = d.Brokers[i].Cordon, d.Brokers[i].Replicas
	}
	return a.result(r, func() { a.out.linef(format, id, count(r.Replicas, "replica")) })
}

func (a cordonCommands) drain() *cobra.Command {
	var wait, dryRun bool
	cmd := &cobra.Command{
		Use:   "drain ID",
		Short: "Cordon a broker, and move all its replicas elsewhere",
		Long: `Cordon a broker, and move all its replicas elsewhere.

The controller paces the moves, also while the balancer is off, and goes on if
this command is interrupted. The broker stays empty until it is uncordoned.`,
		Example: "  regent brokers drain 3 --wait",
		Args:    takes(1, 1),
		RunE: a.brokerAction(func(ctx context.Context, c *client.Client, id cluster.BrokerID) error {
			if dryRun {
				if _, err := c.SafeToStop(ctx, id); err != nil { // It refuses an id that the cluster does not have.
					return err
				}
				return a.show(ctx, c, id, "Would drain broker %d of %s.")
			}
			if err := c.SetCordon(ctx, id, cluster.Draining); err != nil {
				return err
			}
			if !wait {
				return a.show(ctx, c, id, "Broker %d is draining, and has %s left.")
			}
			if err := c.AwaitDrained(ctx, id, a.drainProgress()); err != nil {
				return err
			}
			return a.show(ctx, c, id, "Broker %d is drained, and has %s.")
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "return only when it has no replica left")
	dryRunFlag(cmd, &dryRun)
	return cmd
}

// drainProgress prints each line only when it is new.
func (a cordonCommands) drainProgress() func(int, cluster.BalancerStatus) {
	var shown []string
	return func(left int, status cluster.BalancerStatus) {
		lines := append([]string{count(left, "replica") + " left"}, status.Holds...)
		for _, problem := range status.Problems {
			lines = append(lines, problem.Subject+": "+problem.Text)
		}
		for _, line := range lines {
			if !slices.Contains(shown, line) {
				a.progressf("%s", line)
			}
		}
		shown = lines
	}
}

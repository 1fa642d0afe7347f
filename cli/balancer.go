package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/xslices"
)

// balancerCommands are those under "regent balancer".
type balancerCommands struct{ *app }

func (a balancerCommands) group() *cobra.Command {
	return group("balancer", "Have the cluster repair and balance itself", a.set(), a.status(), a.plan(),
		a.pinning("pin", "Have the balancer leave a topic, or some of its partitions, where they are", "Pinned", (*client.Client).Pin),
		a.pinning("unpin", "Let the balancer move a pinned topic or partition again", "Unpinned", (*client.Client).Unpin))
}

func (a balancerCommands) set() *cobra.Command {
	var change cluster.BalancerPolicy
	cmd := &cobra.Command{
		Use:   "set",
		Short: "Change the balancer's mode and limits",
		Long: `Change the balancer's mode and limits. A flag that you leave out keeps its value.

In the mode repair, the controller replaces replicas that have failed, or whose
broker has been down for too long or was removed, and keeps racks apart. In the
mode balance it also evens out the load, and places new partitions. A cluster
starts with the mode off, in which it only drains the brokers that you ask it to.`,
		Example: `  regent balancer set --mode balance
  regent balancer set --repair-after 1h --max-moves 5`,
		Args: takes(0, 0),
	}
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		given := 0
		for _, name := range []string{"mode", "repair-after", "max-moves", "max-moves-per-broker", "interval"} {
			if f := cmd.Flag(name); f.Changed {
				if given++; f.Value.String() == f.DefValue {
					return usagef("--%s cannot be %q", name, f.DefValue)
				}
			}
		}
		if err := change.Validate(); err != nil {
			return usagef("%v", err)
		} else if given == 0 {
			return usagef("there is nothing to set; 'regent balancer status' shows the policy")
		}
		return a.withClient(ctx, func(c *client.Client) error {
			now, err := c.SetBalancer(ctx, change)
			if err != nil {
				return err
			}
			return a.result(now, func() { a.out.printPolicy(now) })
		})
	})
	f := cmd.Flags()
	f.StringVar((*string)(&change.Mode), "mode", "", "off, repair or balance")
	f.DurationVar(&change.RepairAfter, "repair-after", 0, "how long a broker may be down before its replicas are replaced (15m in a new cluster)")
	f.IntVar(&change.MaxMoves, "max-moves", 0, "how many moves may copy data at one time (20 in a new cluster)")
	f.IntVar(&change.MaxMovesPerBroker, "max-moves-per-broker", 0, "how many moves may copy data to the same broker at one time (4 in a new cluster)")
	f.DurationVar(&change.Interval, "interval", 0, "how often the controller collects the brokers' loads (30s in a new cluster)")
	return cmd
}

func (p *printer) printPolicy(policy cluster.BalancerPolicy) {
	p.linef("%-14s%s", "Mode", policy.Mode)
	p.linef("%-14s%v", "Repair after", policy.RepairAfter)
	p.linef("%-14s%d at a time, and %d to one broker", "Moves", policy.MaxMoves, policy.MaxMovesPerBroker)
	p.linef("%-14s%v", "Interval", policy.Interval)
}

func (a balancerCommands) status() *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show what the balancer does, what it will not do, and why",
		Example: "  regent balancer status",
		Args:    takes(0, 0),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, _ []string) error {
			s, err := c.BalancerStatus(ctx)
			if err != nil {
				return err
			}
			return a.result(s, func() { a.out.printBalancer(s) })
		}),
	}
}

func (p *printer) printBalancer(s cluster.BalancerStatus) {
	p.printPolicy(s.Policy)
	p.linef("%-14s%d running, %d queued", "Now", len(s.Running), s.Queued)
	if len(s.Pins) > 0 {
		p.linef("%-14s%s", "Pinned", some(xslices.Map(s.Pins, pinName)))
	}
	for _, hold := range s.Holds {
		p.tonef(notice, "%s", hold)
	}
	for _, problem := range s.Problems {
		p.tonef(bad, "%s: %s", problem.Subject, problem.Text)
	}

	ids := slices.AppendSeq(slices.Collect(maps.Keys(s.Utilisation)), maps.Keys(s.Cordons))
	slices.Sort(ids)
	if ids = slices.Compact(ids); len(ids) > 0 {
		p.linef("")
		p.table("BROKER UTILISATION NOTE", xslices.Map(ids, func(id cluster.BrokerID) row {
			if utilisation, known := s.Utilisation[id]; known {
				return cells(plain, id, fmt.Sprintf("%.0f%%", 100*utilisation), s.Cordons[id])
			}
			return cells(plain, id, "-", s.Cordons[id])
		}))
	}
	if len(s.Running) > 0 {
		p.linef("")
		p.table("PARTITION FROM TO FOR", xslices.Map(s.Running, func(m cluster.BalancerMove) row {
			return cells(plain, m.TopicPartition, idList(m.From), idList(m.To), m.Reason)
		}))
	}
}

func pinName(pin cluster.Pin) string {
	if len(pin.Partitions) == 0 {
		return pin.Topic
	}
	return fmt.Sprintf("%s (%s)", pin.Topic, some(pin.Partitions))
}

func (a balancerCommands) plan() *cobra.Command {
	return &cobra.Command{
		Use:   "plan",
		Short: "Print the moves that the balancer would make, as a plan file",
		Long: `Print the moves that the balancer would make, as a plan file.

The plan includes moves that the balancer is holding back for now. If the balancer
is off, the plan is what the mode balance would do. The command changes nothing.`,
		Example: "  regent balancer plan > plan.json",
		Args:    takes(0, 0),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, _ []string) error {
			moves, err := c.BalancerPlan(ctx)
			if err != nil {
				return err
			}
			if len(moves) == 0 {
				a.progressf("Nothing needs to move.")
			}
			a.out.printPlan(xslices.Map(moves, func(m cluster.BalancerMove) cluster.Move {
				return cluster.Move{TopicPartition: m.TopicPartition, Replicas: m.To}
			}))
			return nil
		}),
	}
}

func (a balancerCommands) pinning(verb, short, done string, change func(*client.Client, context.Context, string, ...cluster.PartitionID) error) *cobra.Command {
	var numbers []string
	cmd := &cobra.Command{
		Use:     verb + " TOPIC",
		Short:   short,
		Example: fmt.Sprintf("  regent balancer %s orders\n  regent balancer %[1]s orders --partition 0,3", verb),
		Args:    takes(1, 1),
	}
	cmd.RunE = action(func(ctx context.Context, args []string) error {
		pin := cluster.Pin{Topic: args[0]}
		if cmd.Flags().Changed("partition") && len(numbers) == 0 {
			return usagef("--partition is empty")
		}
		for _, text := range numbers {
			n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
			if err != nil {
				return usagef("%.40q is not the number of a partition", text)
			}
			pin.Partitions = append(pin.Partitions, cluster.PartitionID(n))
		}
		return a.withClient(ctx, func(c *client.Client) error {
			if err := change(c, ctx, pin.Topic, pin.Partitions...); err != nil {
				return err
			}
			changed := struct {
				Topic      string                `json:"topic"`
				Partitions []cluster.PartitionID `json:"partitions,omitempty"`
			}{pin.Topic, pin.Partitions}
			return a.result(changed, func() { a.out.linef("%s %s.", done, pinName(pin)) })
		})
	})
	cmd.Flags().StringSliceVar(&numbers, "partition", nil, "`NUMBERS` of partitions (default: all)")
	return cmd
}

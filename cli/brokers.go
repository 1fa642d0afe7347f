package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (a *app) brokersCommand() *cobra.Command {
	return group("brokers", "List brokers, check one before stopping it, or retire one",
		a.brokersListCommand(), a.safeToStopCommand(), a.brokersRemoveCommand())
}

func (a *app) brokersListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the nodes that are registered, or have been",
		Example: "  regent brokers list",
		Args:    takes(0, 0),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, _ []string) error {
			d, err := c.Describe(ctx)
			if err != nil {
				return err
			}
			return a.result(d.Brokers, func() { a.out.printBrokers(d.Brokers, d.Controller) })
		}),
	}
}

func (p *printer) printBrokers(brokers []client.Broker, controller cluster.BrokerID) {
	if len(brokers) == 0 {
		p.tonef(bad, "No broker is registered.")
	}
	var rows []row
	for _, b := range brokers {
		t, state := plain, "live"
		switch {
		case b.Retired:
			state = "removed"
		case !b.Live:
			t, state = bad, "down"
		case b.Failure != nil && b.Failure.Verdict:
			t, state = bad, "failed"
		case b.Failure != nil:
			t, state = bad, "unreachable"
		case b.Leaving:
			t, state = notice, "leaving"
		}
		var roles []string
		if b.Live && b.ID == controller {
			roles = append(roles, "controller")
		}
		if b.ControllerOnly {
			roles = append(roles, "takes no replicas")
		}
		address := "-"
		if e, ok := b.Endpoint(""); ok {
			address = e.Address()
		}
		rows = append(rows, cells(t, b.ID, state, address, b.Replicas, b.Leaders, b.Rack, b.ServiceAddress, strings.Join(roles, ", ")))
	}
	p.table("BROKER STATE ADDRESS REPLICAS LEADERS RACK SERVICE NOTE", rows)
}

func parseBrokerID(text string) (cluster.BrokerID, error) {
	id, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, usagef("%.40q is not a broker id: use a whole number from 0 to 2147483647", text)
	}
	return cluster.BrokerID(id), nil
}

// parseBrokerIDs reads an empty text as no ids.
func parseBrokerIDs(text, separator string) (ids []cluster.BrokerID, err error) {
	if text == "" {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, separator) {
		id, err := parseBrokerID(field)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// brokerAction is the body of a command whose argument is a broker id.
func (a *app) brokerAction(work func(context.Context, *client.Client, cluster.BrokerID) error) func(*cobra.Command, []string) error {
	return action(func(ctx context.Context, args []string) error {
		id, err := parseBrokerID(args[0])
		if err != nil {
			return err
		}
		return a.withClient(ctx, func(c *client.Client) error { return work(ctx, c, id) })
	})
}

func (a *app) safeToStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "safe-to-stop ID",
		Short:   "Exit 0 only if stopping the broker would leave no partition without a leader",
		Example: "  until regent brokers safe-to-stop 2; do sleep 1; done",
		Args:    takes(1, 1),
		RunE: a.brokerAction(func(ctx context.Context, c *client.Client, id cluster.BrokerID) error {
			check, err := c.SafeToStop(ctx, id)
			if err != nil {
				return err
			}
			err = a.result(check, func() {
				if check.Safe {
					a.out.tonef(good, "Broker %d is safe to stop.", id)
				}
				if n := len(check.Stranded); n > 0 {
					a.out.tonef(bad, "%s would have no leader: %s", count(n, "partition"), upTo(maxRows, check.Stranded))
				}
				if n := len(check.Unreadable); n > 0 {
					a.out.tonef(bad, "%s cannot be read, and may depend on it: %s", count(n, "topic"), some(check.Unreadable))
				}
			})
			if err == nil && !check.Safe {
				err = fmt.Errorf("broker %d is not safe to stop", id)
			}
			return err
		}),
	}
}

func (a *app) brokersRemoveCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "remove ID",
		Short: "Retire a broker that is gone for good, so that nothing waits for it",
		Example: `  regent brokers remove 3 --dry-run
  regent brokers remove 3`,
		Args: takes(1, 1),
		RunE: a.brokerAction(func(ctx context.Context, c *client.Client, id cluster.BrokerID) error {
			remove, verb := c.RemoveBroker, "Removed"
			if dryRun {
				remove, verb = c.PreviewRemoval, "Would remove"
			}
			r, err := remove(ctx, id)
			if err != nil {
				return err
			}
			return a.result(r, func() {
				a.out.linef("%s broker %d.", verb, id)
				if len(r.Deletions) > 0 {
					a.out.linef("Deletions that stop waiting for it: %s", some(r.Deletions))
				}
				if len(r.NeedUnclean) > 0 {
					a.out.tonef(bad, "Offline until 'regent elect unclean', which may lose data: %s", upTo(maxRows, r.NeedUnclean))
				}
				if len(r.Lost) > 0 {
					a.out.tonef(bad, "Their only replica was on it: %s", upTo(maxRows, r.Lost))
				}
				if len(r.Assigned) > 0 {
					a.out.tonef(notice, "Still assigned to it, until a plan from 'regent reassign generate' is run: %s", some(r.Assigned))
				}
			})
		}),
	}
	dryRunFlag(cmd, &dryRun)
	return cmd
}

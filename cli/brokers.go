package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (a *app) brokersCommand() *cobra.Command {
	cmd := group("brokers", "List brokers, check them before stopping them, drain or retire one",
		a.brokersListCommand(), a.safeToStopCommand(), a.brokersRemoveCommand())
	cmd.AddCommand(cordonCommands{a}.all()...)
	return cmd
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
		if b.Cordon != "" {
			roles = append(roles, string(b.Cordon))
		}
		if !b.DownSince.IsZero() && !b.Retired {
			roles = append(roles, "since "+b.DownSince.Local().Format(time.DateTime))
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
	if groupedDigits.MatchString(text) {
		return nil, usagef("%.40q is not a list of broker ids: %v", text, errGroupedDigits)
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
		Use:   "safe-to-stop ID...",
		Short: "Exit 0 only if stopping the brokers would leave every partition a leader and its min.insync.replicas",
		Example: `  until regent brokers safe-to-stop 2; do sleep 1; done
  regent brokers safe-to-stop 1 2`,
		Args: takes(1, -1),
		RunE: action(func(ctx context.Context, args []string) error {
			ids, err := parseBrokerIDs(strings.Join(args, ","), ",")
			if err != nil || len(ids) == 0 {
				return cmp.Or(err, usagef("a broker id is missing"))
			}
			return a.withClient(ctx, func(c *client.Client) error {
				check, err := c.SafeToStopAll(ctx, ids...)
				if err != nil {
					return err
				}
				subject := fmt.Sprintf("Broker %d is", ids[0])
				if len(ids) > 1 {
					subject = fmt.Sprintf("Brokers %s are", idList(ids))
				}
				if err = a.result(check, func() { a.out.printStopCheck(check, subject) }); err == nil && !check.Safe {
					err = fmt.Errorf("%s not safe to stop", strings.ToLower(subject))
				}
				return err
			})
		}),
	}
}

func (p *printer) printStopCheck(check client.StopCheck, subject string) {
	if check.Safe {
		p.tonef(good, "%s safe to stop.", subject)
	}
	if n := len(check.Stranded); n > 0 {
		p.tonef(bad, "%s would have no leader: %s", count(n, "partition"), upTo(maxRows, check.Stranded))
	}
	if n := len(check.UnderMinimum); n > 0 {
		p.tonef(bad, "%s would fall below min.insync.replicas, and take no writes: %s", count(n, "partition"), upTo(maxRows, check.UnderMinimum))
	}
	if n := len(check.Unreadable); n > 0 {
		p.tonef(bad, "%s cannot be read, and may depend on it: %s", count(n, "topic"), some(check.Unreadable))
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
					a.out.tonef(notice, "Still assigned to it, until the balancer repairs them or a plan from 'regent reassign generate' is run: %s", some(r.Assigned))
				}
			})
		}),
	}
	dryRunFlag(cmd, &dryRun)
	return cmd
}

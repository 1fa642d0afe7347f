package cli

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/diagnosis"
)

func (a *app) statusCommand() *cobra.Command {
	var (
		watch, all, check bool
		interval          time.Duration
	)
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the controller, the brokers and whatever needs attention",
		Long: `Show the controller, the brokers and whatever needs attention.

It only reads the store, so it works while there is no controller. Without --check it
exits 0 whenever it could read the cluster, healthy or not.

With --check it exits 1 if there is no controller, a partition is offline or
under-replicated, the store holds damage, a broker with replicas is down, or a
broker does not answer the controller. Moves and deletions do not count. If every
node dies at once, the store shows that only when their sessions end.`,
		Example: `  regent status
  regent status --watch
  regent status --check
  regent status --json`,
		Args: takes(0, 0),
		RunE: action(func(ctx context.Context, _ []string) error {
			if interval <= 0 {
				return usagef("--interval must be above 0")
			}
			if watch && check {
				return usagef("--check looks once, so it cannot go with --watch")
			}
			return a.withClient(ctx, func(c *client.Client) error {
				s, err := c.Status(ctx)
				if err != nil {
					return err
				}
				if watch {
					return a.watchStatus(ctx, c, s, interval, all)
				}
				if err := a.result(s, func() { a.out.printStatus(s, all) }); err != nil || !check {
					return err
				}
				return unhealthy(diagnosis.Of(s))
			})
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "show it again whenever it changes, until interrupted")
	cmd.Flags().DurationVar(&interval, "interval", 2*time.Second, "how often --watch looks")
	cmd.Flags().BoolVar(&all, "all", false, "show all of the controller's notes")
	cmd.Flags().BoolVar(&check, "check", false, "exit 1 if the cluster is unhealthy, and say why")
	return cmd
}

// unhealthy returns an error that lists what keeps a cluster from being healthy, or nil.
func unhealthy(h diagnosis.Health) error {
	if h.Level == diagnosis.Healthy {
		return nil
	}
	err := listError{summary: "the cluster is " + string(h.Level)}
	for _, p := range h.Problems {
		if p.Level != diagnosis.Healthy {
			err.items = append(err.items, p.Summary)
		}
	}
	return err
}

// watchStatus outlasts an outage of the store.
func (a *app) watchStatus(ctx context.Context, c *client.Client, s *client.Status, interval time.Duration, all bool) error {
	for shown := (*client.Status)(nil); ; {
		if s != nil && !reflect.DeepEqual(s, shown) {
			err := a.announce(s, func() {
				if a.out.terminal {
					a.out.raw("\x1b[H\x1b[2J")
				}
				a.out.tonef(heading, "As of %s", time.Now().Format(time.DateTime))
				a.out.printStatus(s, all)
				a.out.linef("")
			})
			if err != nil {
				return err
			}
		}
		shown = s
		if !backoff.Sleep(ctx, interval) {
			return nil
		}
		var err error
		if s, err = c.Status(ctx); err != nil && ctx.Err() == nil {
			a.printError(err, "")
		}
	}
}

func (p *printer) printStatus(s *client.Status, all bool) {
	field := func(t tone, name, value string) { p.tonef(t, "%-18s%s", name, value) }
	counted := func(t tone, name string, n int, list string) {
		if n == 0 {
			field(plain, name, "0")
		} else {
			field(t, name, fmt.Sprintf("%d: %s", n, list))
		}
	}
	field(plain, "Cluster", s.ClusterID)
	if s.Controller == cluster.NoBroker {
		field(bad, "Controller", fmt.Sprintf("none (last epoch %d)", s.ControllerEpoch))
	} else {
		field(good, "Controller", fmt.Sprintf("%d (epoch %d)", s.Controller, s.ControllerEpoch))
	}
	field(plain, "Topics", fmt.Sprintf("%d (%s)", s.Topics, count(s.Partitions, "partition")))
	counted(bad, "Offline", len(s.Offline), some(s.Offline))
	counted(notice, "Under-replicated", len(s.UnderReplicated), some(s.UnderReplicated))
	if len(s.UnderMinimum) > 0 {
		counted(bad, "Under minimum", len(s.UnderMinimum), some(s.UnderMinimum))
	}
	if len(s.SharingRack) > 0 {
		counted(notice, "Sharing a rack", len(s.SharingRack), some(s.SharingRack))
	}
	counted(notice, "Moving", len(s.Moving), some(s.Moving))
	counted(notice, "Deleting", len(s.Deleting), some(s.Deleting))
	p.linef("")
	p.printBrokers(s.Brokers, s.Controller)
	p.printReport(s.Report, s.Quarantined, all)
}

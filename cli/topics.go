package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/defaults"
)

func (a *app) topicsCommand() *cobra.Command {
	return group("topics", "Create, list, describe, expand, delete and repair topics",
		a.topicsCreateCommand(), a.topicsListCommand(), a.topicsDescribeCommand(), a.topicsExpandCommand(), a.topicsDeleteCommand(),
		a.topicsRepairCommand())
}

// topicNames is takes for arguments that name topics.
func topicNames(least, most int) cobra.PositionalArgs {
	return cobra.MatchAll(takes(least, most), func(_ *cobra.Command, names []string) error {
		for _, name := range names {
			if err := cluster.ValidateTopicName(name); err != nil {
				return err
			}
		}
		return nil
	})
}

// parseAssignment reads Kafka's form: commas between partitions, and colons
// between a partition's brokers.
func parseAssignment(text string) (lists [][]cluster.BrokerID, err error) {
	if text == "" {
		return nil, nil
	}
	for field := range strings.SplitSeq(text, ",") {
		replicas, err := parseBrokerIDs(field, ":")
		if err != nil {
			return nil, fmt.Errorf("--replica-assignment: %w", err)
		}
		lists = append(lists, replicas)
	}
	return lists, nil
}

func (a *app) topicsCreateCommand() *cobra.Command {
	var (
		t             cluster.NewTopic
		assignment    string
		settings      []string
		parser        = settingsParser{entity: cluster.TopicEntity}
		isSingleOwner bool
		singleOwner   cluster.SingleOwner
	)
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Create a topic, and return once its partitions have leaders",
		Example: `  regent topics create orders --partitions 6 --replication-factor 3
  regent topics create audit --replica-assignment 1:2,2:3 --config min.insync.replicas=2
  regent topics create jobs --partitions 256 --single-owner --lease=10s`,
		Args: topicNames(1, 1),
	}
	cmd.RunE = action(func(ctx context.Context, args []string) (err error) {
		t.Name = args[0]
		switch given := cmd.Flags().Changed; {
		case given("partitions") && t.Partitions < 1:
			return usagef("--partitions must be from 1 to %d", cluster.MaxRequestPartitions)
		case given("replication-factor") && t.ReplicationFactor < 1:
			return usagef("--replication-factor must be from 1 to %d", cluster.MaxReplicas)
		case given("replica-assignment") && assignment == "":
			return usagef("--replica-assignment is empty")
		case !isSingleOwner && (given("lease") || given("release-timeout")):
			return usagef("--lease and --release-timeout need --single-owner")
		case isSingleOwner:
			t.SingleOwner = &singleOwner
		}
		t = defaults.NewTopic(t)
		if t.Assignment, err = parseAssignment(assignment); err != nil {
			return err
		}
		if t.Settings, err = parser.parse(settings); err != nil {
			return err
		}
		if err := t.Validate(); err != nil {
			return asUsage(err)
		}
		return a.withClient(ctx, func(c *client.Client) error {
			created, err := c.CreateTopic(ctx, t)
			if err != nil {
				return err
			}
			return a.result(created, func() {
				a.out.linef("Created topic %s with %s.", t.Name, shapeOf(created, summarize(created)))
			})
		})
	})
	f := cmd.Flags()
	f.Int32Var(&t.Partitions, "partitions", 0, "number of partitions (default: the controller's, 1)")
	f.Int32Var(&t.ReplicationFactor, "replication-factor", 0, "replicas of each partition (default: the controller's, 1)")
	f.StringVar(&assignment, "replica-assignment", "", "each partition's brokers, in place of the two counts, as in 1:2,2:3")
	f.StringArrayVar(&settings, "config", nil, "a setting, as `KEY=VALUE`; repeat for more")
	f.BoolVar(&isSingleOwner, "single-owner", false, "make shards, which have one owner and no replicas, and which any node can take")
	f.DurationVar(&singleOwner.Lease, "lease", 0, "have a shard's owner stop by its own clock before another can start; give a length as --lease=10s")
	f.Lookup("lease").NoOptDefVal = "5s"
	f.DurationVar(&singleOwner.ReleaseTimeout, "release-timeout", 0, "how long an owner has to finish when its shard moves (default 30s)")
	parser.addFlag(f)
	return cmd
}

// shapeOf says how many partitions a topic has, and of what kind.
func shapeOf(t client.Topic, s topicSummary) string {
	switch kind := t.SingleOwner(); {
	case kind == nil:
		return count(s.Partitions, "partition") + ", replication factor " + s.factor()
	case kind.Lease > 0:
		return fmt.Sprintf("%s, single owners with a lease of %v", count(s.Partitions, "shard"), kind.Lease)
	}
	return count(s.Partitions, "shard") + ", single owners"
}

func (a *app) topicsExpandCommand() *cobra.Command {
	var (
		e          cluster.Expansion
		assignment string
	)
	cmd := &cobra.Command{
		Use:   "expand NAME --partitions TOTAL",
		Short: "Add partitions to a topic, and return once they have leaders",
		Example: `  regent topics expand orders --partitions 12
  regent topics expand audit --partitions 3 --replica-assignment 3:1`,
		Args: topicNames(1, 1),
		RunE: action(func(ctx context.Context, args []string) (err error) {
			e.Name = args[0]
			if e.Partitions < 1 {
				return usagef("--partitions must give the new total")
			}
			if e.Assignment, err = parseAssignment(assignment); err != nil {
				return err
			}
			return a.withClient(ctx, func(c *client.Client) error {
				t, err := c.ExpandTopic(ctx, e)
				if err != nil {
					return err
				}
				return a.result(t, func() { a.out.linef("Topic %s now has %s.", t.Name, count(len(t.Partitions), "partition")) })
			})
		}),
	}
	cmd.Flags().Int32Var(&e.Partitions, "partitions", 0, "the new total")
	cmd.Flags().StringVar(&assignment, "replica-assignment", "", "the brokers of each added partition, as in 1:2,2:3")
	return cmd
}

// deletion is what deleting a topic touches, and how far it came.
type deletion struct {
	Topic      string             `json:"topic"`
	Partitions int                `json:"partitions"`
	Brokers    []cluster.BrokerID `json:"brokers"`
	// WaitsFor is empty if nothing is known to hold the deletion up.
	WaitsFor string `json:"waits_for,omitempty"`
	Deleted  bool   `json:"deleted"`
}

func planDeletion(t client.Topic, brokers []client.Broker) deletion {
	d := deletion{Topic: t.Name, Partitions: len(t.Partitions), Brokers: []cluster.BrokerID{}}
	var down []cluster.BrokerID
	for _, b := range brokers {
		if slices.ContainsFunc(t.Partitions, func(p cluster.Partition) bool { return slices.Contains(p.Replicas, b.ID) }) {
			d.Brokers = append(d.Brokers, b.ID)
			if !b.Live && !b.Retired {
				down = append(down, b.ID)
			}
		}
	}
	switch {
	case t.Unreadable:
		d.WaitsFor = "its damaged nodes to be repaired"
	case len(down) > 0:
		d.WaitsFor = fmt.Sprintf("broker %s to return or be removed", idList(down))
	case summarize(t).Moving > 0:
		d.WaitsFor = "its reassignment to end"
	}
	return d
}

func (a *app) topicsDeleteCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a topic and its replicas' data",
		Long: `Delete a topic and its replicas' data.

It returns once the topic is gone, or says what the deletion waits for. Either
way the request is stored and it exits 0; 'regent status' shows the rest.`,
		Example: `  regent topics delete orders --dry-run
  regent topics delete orders`,
		Args: topicNames(1, 1),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, args []string) error {
			described, err := c.Describe(ctx, args[0])
			if err != nil {
				return err
			}
			d := planDeletion(described.Topics[0], described.Brokers)
			touches := fmt.Sprintf("topic %s: %s, with data on %s (%s).", d.Topic, count(d.Partitions, "partition"), count(len(d.Brokers), "broker"), idList(d.Brokers))
			if dryRun {
				return a.result(d, func() { a.out.linef("Would delete %s", touches) })
			}
			if err := a.intend("Deleting %s", touches); err != nil {
				return err
			}
			t, err := c.DeleteTopic(ctx, d.Topic)
			if err != nil {
				return err
			}
			if d.WaitsFor == "" {
				bounded, cancel := context.WithTimeout(ctx, a.timeout)
				defer cancel()
				switch err := c.AwaitDeletion(bounded, t); {
				case err == nil:
					d.Deleted = true
				case errors.Is(err, bounded.Err()):
					d.WaitsFor = "its brokers to delete their replicas"
				default:
					return err
				}
			}
			return a.result(d, func() {
				if d.Deleted {
					a.out.linef("Deleted topic %s.", d.Topic)
				} else {
					a.out.tonef(notice, "Topic %s is marked for deletion, and waits for %s.", d.Topic, d.WaitsFor)
				}
			})
		}),
	}
	dryRunFlag(cmd, &dryRun)
	return cmd
}

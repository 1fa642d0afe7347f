package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// partitionFilter keeps the partitions that match any of its conditions, or all
// if it has none.
type partitionFilter struct {
	offline, underReplicated, moving bool
	numbers                          []int32
}

func (f partitionFilter) active() bool {
	return f.offline || f.underReplicated || f.moving || len(f.numbers) > 0
}

func (f partitionFilter) apply(t client.Topic) []cluster.Partition {
	return slices.DeleteFunc(slices.Clone(t.Partitions), func(p cluster.Partition) bool {
		unhealthy := f.offline && client.Offline(&p) || f.underReplicated && client.UnderReplicated(&p)
		keep := unhealthy && !t.Deleting || f.moving && client.Moving(&p) || slices.Contains(f.numbers, int32(p.ID))
		return f.active() && !keep
	})
}

func (a *app) topicsDescribeCommand() *cobra.Command {
	var (
		filter partitionFilter
		all    bool
	)
	cmd := &cobra.Command{
		Use:   "describe [NAME...]",
		Short: "Show each partition's leader, replicas and ISR, and why they changed",
		Long: fmt.Sprintf(`Show each partition's leader, replicas and ISR, and why they changed.

Past %d partitions it shows the %d topics that most need attention, or the
named ones, each with its first few partitions that do. --all and --json show
everything.`, maxRows, brief),
		Example: `  regent topics describe orders
  regent topics describe --under-replicated
  regent topics describe orders --partition 3`,
		Args: topicNames(0, -1),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, names []string) error {
			d, err := c.Describe(ctx, names...)
			if err != nil {
				return err
			}
			if len(names) > 0 {
				d.Report = reportOn(d.Report, names)
				d.Quarantined = slices.DeleteFunc(d.Quarantined, func(name string) bool { return !slices.Contains(names, name) })
			}
			topics, views := []client.Topic{}, []topicView{}
			for _, t := range d.Topics {
				s := summarize(t)
				if t.Partitions = filter.apply(t); len(t.Partitions) > 0 || !filter.active() {
					topics, views = append(topics, t), append(views, topicView{t, s})
				}
			}
			// Only whole topics may pass for the file of a recovery.
			clusterID := d.ClusterID
			if filter.active() {
				clusterID = ""
			}
			return a.result(struct {
				ClusterID string         `json:"cluster_id,omitempty"`
				Topics    []client.Topic `json:"topics"`
				Report    cluster.Report `json:"report"`
			}{clusterID, topics, d.Report}, func() {
				if len(topics) == 0 {
					a.progressf("There are no such partitions.")
					return
				}
				a.out.printTopics(views, wanted{all: all, topics: len(names) > 0, partitions: filter.numbers})
				a.out.printReport(d.Report, d.Quarantined, all)
			})
		}),
	}
	f := cmd.Flags()
	f.BoolVar(&filter.offline, "offline", false, "show the partitions without a live leader")
	f.BoolVar(&filter.underReplicated, "under-replicated", false, "show the partitions with a replica out of sync")
	f.BoolVar(&filter.moving, "moving", false, "show the partitions that are being reassigned")
	f.Int32SliceVar(&filter.numbers, "partition", nil, "show the partitions with these `NUMBERS`")
	allFlag(cmd, &all)
	return cmd
}

// topicView is a topic cut down by a filter, with the summary of the whole.
type topicView struct {
	client.Topic
	summary topicSummary
}

// wanted is what the user has asked for by name, and is to see even if it is healthy.
type wanted struct {
	all, topics bool
	partitions  []int32
}

func (p *printer) printTopics(views []topicView, want wanted) {
	total := 0
	for _, v := range views {
		total += len(v.Partitions)
	}
	shorten := total > maxRows && !want.all
	var hidden []topicView
	if shorten && !want.topics && len(views) > brief {
		slices.SortStableFunc(views, func(a, b topicView) int { return cmp.Compare(b.summary.urgency(), a.summary.urgency()) })
		views, hidden = views[:brief], views[brief:]
	}
	for i, v := range views {
		if i > 0 {
			p.linef("")
		}
		shown := v.Partitions
		if shorten {
			shown = firstFew(v.Topic, want.partitions)
		}
		p.printTopic(v, shown)
	}
	if len(hidden) > 0 {
		unhealthy := slices.DeleteFunc(slices.Clone(hidden), func(v topicView) bool { return v.summary.urgency() == 0 })
		p.linef("")
		p.linef("(%s not shown, %d of them in need of attention; name them, or use --all or 'regent topics list')", count(len(hidden), "topic"), len(unhealthy))
	}
}

// firstFew picks the offline partitions, and then others that are unhealthy or were asked for.
func firstFew(t client.Topic, numbers []int32) []cluster.Partition {
	rest := partitionFilter{underReplicated: true, moving: true, numbers: numbers}.apply(t)
	rest = slices.DeleteFunc(rest, func(p cluster.Partition) bool { return !t.Deleting && client.Offline(&p) })
	shown := append(partitionFilter{offline: true}.apply(t), rest...)
	return shown[:min(len(shown), brief)]
}

func (p *printer) printTopic(t topicView, shown []cluster.Partition) {
	s := t.summary
	_, state := s.state()
	p.tonef(heading, "Topic %s: %s, %s", t.Name, shapeOf(t.Topic, s), state)
	if !t.ID.IsZero() {
		p.linef("Id: %v", t.ID)
	}
	p.printSettings("Setting: ", t.Settings, t.Withheld)
	hidden := len(t.Partitions) - len(shown)
	t.Partitions = shown
	p.printPartitions(t.Topic)
	if hidden > 0 {
		p.linef("(%s not shown; use --all or --partition)", count(hidden, "partition"))
	}
}

func (p *printer) printPartitions(topic client.Topic) {
	partitions := topic.Partitions
	header, rows := "PARTITION LEADER EPOCH REPLICAS ISR NOTE", make([]row, len(partitions))
	for i := range partitions {
		part := &partitions[i]
		t, notes := plain, []string{}
		if topic.IsQuarantined(part.ID) {
			t, notes = bad, append(notes, "quarantined")
		} else if client.Offline(part) {
			t, notes = bad, append(notes, "offline")
		} else if client.UnderReplicated(part) {
			t, notes = notice, append(notes, "under-replicated")
		}
		if len(part.Offline) > 0 {
			notes = append(notes, "down: "+idList(part.Offline))
		}
		if client.Moving(part) {
			notes = append(notes, fmt.Sprintf("moving from %s to %s", idList(part.Origin()), idList(part.Destination())))
		}
		if part.Recovering {
			notes = append(notes, "recovering from an unclean election")
		}
		if part.HasState() && len(part.ISR) == 0 && part.SingleOwner == nil || part.LostStorage != "" {
			notes = append(notes, "no replica is known to have all the data")
		}
		if part.SingleOwner != nil {
			header, rows[i] = "SHARD OWNER TOKEN NOTE", cells(t, part.ID, orNone(part.Leader), part.LeaderEpoch, strings.Join(notes, "; "))
		} else {
			rows[i] = cells(t, part.ID, orNone(part.Leader), part.LeaderEpoch, idList(part.Replicas), cmp.Or(idList(part.ISR), "-"), strings.Join(notes, "; "))
		}
	}
	p.table(header, rows)
}

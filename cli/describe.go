package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// topicSummary is a topic without its partitions.
type topicSummary struct {
	Name       string          `json:"name"`
	ID         cluster.TopicID `json:"id"`
	Partitions int             `json:"partitions"`
	// ReplicationFactor is the least of any partition, and most the greatest.
	ReplicationFactor int `json:"replication_factor"`
	most              int
	Offline           int  `json:"offline"`
	UnderReplicated   int  `json:"under_replicated"`
	Moving            int  `json:"moving"`
	Deleting          bool `json:"deleting"`
	Unreadable        bool `json:"unreadable"`
}

func summarize(t client.Topic) topicSummary {
	s := topicSummary{Name: t.Name, ID: t.ID, Partitions: len(t.Partitions), Deleting: t.Deleting, Unreadable: t.Unreadable}
	for i := range t.Partitions {
		p := &t.Partitions[i]
		n := len(p.Destination())
		if s.most = max(s.most, n); i == 0 || n < s.ReplicationFactor {
			s.ReplicationFactor = n
		}
		if client.Moving(p) {
			s.Moving++
		}
		if !t.Deleting && client.Offline(p) {
			s.Offline++
		}
		if !t.Deleting && client.UnderReplicated(p) {
			s.UnderReplicated++
		}
	}
	return s
}

func (s topicSummary) factor() string {
	if s.most > s.ReplicationFactor {
		return fmt.Sprintf("%d-%d", s.ReplicationFactor, s.most)
	}
	return fmt.Sprint(s.ReplicationFactor)
}

func (s topicSummary) state() (tone, string) {
	t, notes := plain, []string{}
	add := func(holds bool, as tone, text string) {
		if holds {
			notes = append(notes, text)
			if t == plain {
				t = as
			}
		}
	}
	add(s.Unreadable, bad, "unreadable")
	add(s.Offline > 0, bad, fmt.Sprintf("%d offline", s.Offline))
	add(s.UnderReplicated > 0, notice, fmt.Sprintf("%d under-replicated", s.UnderReplicated))
	add(s.Moving > 0, notice, fmt.Sprintf("%d moving", s.Moving))
	add(s.Deleting, notice, "being deleted")
	add(len(notes) == 0, plain, "ok")
	return t, strings.Join(notes, ", ")
}

func (a *app) topicsListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the topics, one line each",
		Example: "  regent topics list",
		Args:    takes(0, 0),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, _ []string) error {
			d, err := c.Describe(ctx)
			if err != nil {
				return err
			}
			summaries, rows := []topicSummary{}, []row{}
			for _, topic := range d.Topics {
				s := summarize(topic)
				t, state := s.state()
				summaries, rows = append(summaries, s), append(rows, cells(t, s.Name, s.Partitions, s.factor(), state))
			}
			return a.result(summaries, func() {
				if a.out.table("TOPIC PARTITIONS REPLICATION STATE", rows); len(rows) == 0 {
					a.progressf("There are no topics.")
				}
			})
		}),
	}
}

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
		ailing := f.offline && client.Offline(&p) || f.underReplicated && client.UnderReplicated(&p)
		keep := ailing && !t.Deleting || f.moving && client.Moving(&p) || slices.Contains(f.numbers, int32(p.ID))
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

Past %d partitions it shows only the first few of each topic that need
attention, unless --all or --json is given.`, maxRows),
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
			}
			var summaries []topicSummary
			topics, total := []client.Topic{}, 0
			for _, t := range d.Topics {
				s := summarize(t)
				if t.Partitions = filter.apply(t); len(t.Partitions) > 0 || !filter.active() {
					topics, summaries, total = append(topics, t), append(summaries, s), total+len(t.Partitions)
				}
			}
			return a.result(struct {
				Topics []client.Topic `json:"topics"`
				Report cluster.Report `json:"report"`
			}{topics, d.Report}, func() {
				if len(topics) == 0 {
					a.progressf("There are no such partitions.")
					return
				}
				for i, t := range topics {
					if i > 0 {
						a.out.linef("")
					}
					a.out.printTopic(t, summaries[i], total > maxRows && !all)
				}
				a.out.printReport(d.Report, all)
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

func (p *printer) printTopic(t client.Topic, s topicSummary, shorten bool) {
	_, state := s.state()
	p.tonef(heading, "Topic %s: %s, replication factor %s, %s", t.Name, count(s.Partitions, "partition"), s.factor(), state)
	if !t.ID.IsZero() {
		p.linef("Id: %v", t.ID)
	}
	p.printSettings("Setting: ", t.Settings)
	shown := t.Partitions
	if shorten {
		shown = partitionFilter{offline: true}.apply(t)
		ailing := partitionFilter{underReplicated: true, moving: true}.apply(t)
		shown = append(shown, slices.DeleteFunc(ailing, func(p cluster.Partition) bool { return !t.Deleting && client.Offline(&p) })...)
		shown = shown[:min(len(shown), brief)]
	}
	p.printPartitions(shown)
	if hidden := len(t.Partitions) - len(shown); hidden > 0 {
		p.linef("(%s not shown; use --all or --partition)", count(hidden, "partition"))
	}
}

func (p *printer) printPartitions(partitions []cluster.Partition) {
	rows := make([]row, len(partitions))
	for i := range partitions {
		part := &partitions[i]
		t, notes := plain, []string{}
		if client.Offline(part) {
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
		isr := idList(part.ISR)
		if !part.HasState() {
			isr = "-"
		}
		rows[i] = cells(t, part.ID, orNone(part.Leader), part.LeaderEpoch, idList(part.Replicas), isr, strings.Join(notes, "; "))
	}
	p.table("PARTITION LEADER EPOCH REPLICAS ISR NOTE", rows)
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// selection is the partitions that --topic and --partition name.
type selection struct {
	topic   string
	numbers []int32
}

func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.topic, "topic", "", "only the topic of this `NAME`")
	cmd.Flags().Int32SliceVar(&s.numbers, "partition", nil, "only the partitions of --topic with these `NUMBERS`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if cmd.Flags().Changed("topic") { // an empty shell variable must not widen the selection
			return cluster.ValidateTopicName(s.topic)
		}
		if len(s.numbers) > 0 {
			return errors.New("--partition needs --topic")
		}
		return nil
	}
}

// resolve lists the selected partitions that match. Without a topic, it looks in
// all. It passes over quarantined ones, unless they were asked for by number.
func (s *selection) resolve(ctx context.Context, c *client.Client, match func(client.Topic, *cluster.Partition) bool) ([]cluster.TopicPartition, error) {
	var names []string
	if s.topic != "" {
		names = []string{s.topic}
	}
	d, err := c.Describe(ctx, names...)
	if err != nil {
		return nil, err
	}
	var found []cluster.TopicPartition
	for _, t := range d.Topics {
		if t.Unreadable && len(t.Quarantined) == 0 && s.topic != "" {
			return nil, fmt.Errorf("topic %s has a node that cannot be read; 'regent status' names it", t.Name)
		}
		for _, n := range s.numbers {
			if n < 0 || int(n) >= len(t.Partitions) {
				return nil, fmt.Errorf("topic %s has no partition %d", t.Name, n)
			}
			if t.IsQuarantined(cluster.PartitionID(n)) {
				return nil, fmt.Errorf("the state of %s-%d cannot be read; 'regent status' says why", t.Name, n)
			}
		}
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if (len(s.numbers) == 0 || slices.Contains(s.numbers, int32(p.ID))) && !t.IsQuarantined(p.ID) && match(t, p) {
				found = append(found, cluster.TopicPartition{Topic: t.Name, Partition: p.ID})
			}
		}
	}
	return found, nil
}

// partitionRequest is a change to those selected partitions that match.
type partitionRequest struct {
	match func(client.Topic, *cluster.Partition) bool
	// send is called only if there are some.
	send func([]cluster.TopicPartition) ([]cluster.PartitionResult, error)
	// needless is the refusal of a partition that needs nothing.
	needless            cluster.Code
	would, did, nothing string
}

// askAbout makes the request, or under --dry-run shows what it would touch.
func (a *app) askAbout(ctx context.Context, c *client.Client, chosen selection, dryRun bool, r partitionRequest) error {
	partitions, err := chosen.resolve(ctx, c, r.match)
	if err != nil {
		return err
	}
	if dryRun {
		return a.showPreview(partitions, r.would)
	}
	var results []cluster.PartitionResult
	if len(partitions) > 0 {
		if results, err = r.send(partitions); err != nil {
			return err
		}
	}
	return a.showOutcomes(results, r.needless, r.did, r.nothing)
}

// outcomes is the result of a request about partitions.
type outcomes struct {
	Changed []cluster.TopicPartition `json:"changed"`
	Refused []refusal                `json:"refused"`
}

type refusal struct {
	cluster.TopicPartition
	Error string `json:"error"`
}

// showOutcomes fails if any partition was refused, other than as needing nothing.
func (a *app) showOutcomes(results []cluster.PartitionResult, needless cluster.Code, did, nothing string) error {
	o := outcomes{Changed: []cluster.TopicPartition{}, Refused: []refusal{}}
	var causes []string
	byCause := map[string][]cluster.TopicPartition{}
	for _, r := range results {
		switch {
		case r.Err == nil:
			o.Changed = append(o.Changed, r.TopicPartition)
		case !errors.Is(r.Err, needless):
			cause := r.Err.Error()
			o.Refused = append(o.Refused, refusal{r.TopicPartition, cause})
			if byCause[cause] == nil {
				causes = append(causes, cause)
			}
			byCause[cause] = append(byCause[cause], r.TopicPartition)
		}
	}
	err := a.result(o, func() {
		if len(o.Changed) > 0 {
			a.out.linef("%s %s: %s", did, count(len(o.Changed), "partition"), some(o.Changed))
		} else if len(o.Refused) == 0 {
			a.out.linef("%s", nothing)
		}
	})
	if err != nil || len(o.Refused) == 0 {
		return err
	}
	list := listError{summary: "refused for " + count(len(o.Refused), "partition") + ":"}
	for _, cause := range causes[:min(len(causes), brief)] {
		list.items = append(list.items, some(byCause[cause])+": "+cause)
	}
	if len(causes) > brief {
		list.items = append(list.items, "and more, which --json lists")
	}
	return list
}

// showPreview is the result of --dry-run for a request about partitions.
func (a *app) showPreview(partitions []cluster.TopicPartition, would string) error {
	return a.result(map[string][]cluster.TopicPartition{"would_change": append([]cluster.TopicPartition{}, partitions...)}, func() {
		a.out.linef("%s %s.", would, count(len(partitions), "partition"))
		for _, tp := range partitions[:min(len(partitions), maxRows)] {
			a.out.linef("  %v", tp)
		}
		if len(partitions) > maxRows {
			a.out.linef("  and %d more, which --json lists", len(partitions)-maxRows)
		}
	})
}

package cli

import (
	"context"
	"fmt"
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

// urgency is 0 for a topic that needs no attention, and higher the worse it is.
func (s topicSummary) urgency() int {
	switch {
	case s.Unreadable || s.Offline > 0:
		return 3
	case s.UnderReplicated > 0:
		return 2
	case s.Moving > 0 || s.Deleting:
		return 1
	}
	return 0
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

package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// repairResult is a repair, and whether it has been written.
type repairResult struct {
	*client.Repair
	Repaired bool `json:"repaired"`
}

func (a *app) topicsRepairCommand() *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "repair NAME",
		Short: "Rebuild a topic's damaged metadata from what the running nodes know",
		Long: `Rebuild a topic's damaged metadata from what the running nodes know.

The controller quarantines a topic whose assignment is damaged, and a partition
whose state is. This command asks every registered node what it last knew, says
what it will write and what may be lost, and writes it. It needs no controller,
and leaves alone whatever is valid. Start any broker that is down first, if you can.`,
		Example: `  regent topics repair orders --dry-run
  regent topics repair orders`,
		Args: topicNames(1, 1),
		RunE: a.clientAction(func(ctx context.Context, c *client.Client, args []string) error {
			r, err := c.PlanRepair(ctx, args[0])
			if err != nil {
				return err
			}
			verb := "Writing"
			if dryRun {
				verb = "Would write"
			}
			lines := describeRepair(r, verb)
			if dryRun || !r.Needed() {
				return a.result(repairResult{r, false}, func() {
					for _, line := range lines {
						a.out.linef("%s", line)
					}
				})
			}
			for _, line := range lines {
				if err := a.intend("%s", line); err != nil {
					return err
				}
			}
			if err := c.Repair(ctx, r); err != nil {
				return err
			}
			return a.result(repairResult{r, true}, func() { a.out.printRepaired(r) })
		}),
	}
	dryRunFlag(cmd, &dryRun)
	return cmd
}

// describeRepair says what a repair writes and what may be lost.
func describeRepair(r *client.Repair, verb string) (lines []string) {
	addf := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	name := func(p cluster.PartitionID) cluster.TopicPartition {
		return cluster.TopicPartition{Topic: r.Topic, Partition: p}
	}
	if !r.Needed() {
		addf("Topic %s has nothing to repair.", r.Topic)
	}
	if t := r.Assignment; t != nil {
		replicas := make([]string, len(t.Partitions))
		for i, a := range t.Partitions {
			replicas[i] = "[" + idList(a.Replicas) + "]"
		}
		id := "no id"
		if !t.ID.IsZero() {
			id = "the id " + t.ID.String()
		}
		addf("The node of topic %s is damaged: %s", r.Topic, t.Cause)
		addf("  %s %s and %s, on %s.", verb, id, count(len(replicas), "partition"), some(replicas))
	}
	for _, s := range r.States[:min(len(r.States), brief)] {
		addf("The state of %v is damaged: %s", name(s.Partition), s.Cause)
		if s.NeedsUnclean {
			addf("  %s a state with no leader, at leader epoch %d, that needs an unclean election.", verb, s.LeaderEpoch)
		} else {
			addf("  %s leader %s and ISR [%s], at leader epoch %d.", verb, orNone(s.Leader), idList(s.ISR), s.LeaderEpoch)
		}
	}
	if len(r.States) > brief {
		addf("%s the state of %s more, which --json lists.", verb, count(len(r.States)-brief, "partition"))
	}
	if len(r.Silent) > 0 {
		addf("Warning: these nodes did not answer, and may know more: %s.", idList(r.Silent))
	}
	for _, risk := range r.Risks {
		concerned := make([]cluster.TopicPartition, len(risk.Partitions))
		for i, p := range risk.Partitions {
			concerned[i] = name(p)
		}
		addf("Warning for %s: %s", cmp.Or(some(concerned), "topic "+r.Topic), risk.Text)
	}
	return lines
}

func (p *printer) printRepaired(r *client.Repair) {
	p.linef("Repaired topic %s.", r.Topic)
	var offline []string
	for _, s := range r.States {
		if s.NeedsUnclean {
			offline = append(offline, fmt.Sprint(s.Partition))
		}
	}
	if len(offline) > 0 {
		p.tonef(bad, "An unclean election, which may lose data, brings %s back:", count(len(offline), "partition"))
		p.linef("  regent elect unclean --topic=%s --partition=%s", r.Topic, strings.Join(offline, ","))
	}
}

// printRepairCommands gives the command for each quarantined topic. Topic names
// hold nothing that a shell acts on, but one may look like a flag.
func (p *printer) printRepairCommands(topics []string, all bool) {
	commands := make([]string, len(topics))
	for i, name := range topics {
		if strings.HasPrefix(name, "-") {
			name = "-- " + name
		}
		commands[i] = "regent topics repair " + name
	}
	p.printCommands("To end a quarantine (--dry-run shows what would be written)", commands, all)
}

// printRemedies gives the command for each damaged node that no topic's repair covers.
func (p *printer) printRemedies(unreadable []cluster.Note, all bool) {
	var commands []string
	for _, n := range unreadable {
		quoted := "'" + strings.ReplaceAll(n.Subject, "'", `'\''`) + "'"
		switch metastore.RemedyFor(n) {
		case metastore.Overwrite:
			commands = append(commands, "regent store set "+quoted+" - < corrected.json")
		case metastore.Remove:
			commands = append(commands, "regent store rm --recursive "+quoted)
		case metastore.NoRemedy:
		}
	}
	p.printCommands("To correct a store node by hand ('regent store get --raw PATH' shows what it holds)", commands, all)
}

func (p *printer) printCommands(title string, commands []string, all bool) {
	if len(commands) == 0 {
		return
	}
	p.linef("")
	p.tonef(heading, "%s", title)
	for i, command := range commands {
		if i == brief && !all {
			p.linef("  and %d more (--all shows them)", len(commands)-brief)
			break
		}
		p.linef("  %s", command)
	}
}

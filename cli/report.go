package cli

import (
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// printReport shows the controller's report: all of it, or a few notes of each kind.
// It ends with the commands that repair what is quarantined.
func (p *printer) printReport(r cluster.Report, quarantined []string, all bool) {
	newestFirst := func(notes []cluster.Note) []cluster.Note {
		notes = slices.Clone(notes)
		slices.Reverse(notes)
		return notes
	}
	for _, section := range []struct {
		title string
		tone  tone
		notes []cluster.Note
	}{
		{"Unreadable nodes", bad, r.Unreadable},
		{"Waiting", notice, r.Waiting},
		{"Dropped requests, newest first", notice, newestFirst(r.Dropped)},
		{"Recent decisions, newest first", plain, newestFirst(r.Decisions)},
	} {
		if len(section.notes) == 0 {
			continue
		}
		p.linef("")
		p.tonef(heading, "%s", section.title)
		for i, n := range section.notes {
			if i == brief && !all {
				p.linef("  and %d more (--all shows them)", len(section.notes)-brief)
				break
			}
			when := ""
			if !n.Time.IsZero() {
				when = n.Time.Local().Format(time.DateTime) + "  "
			}
			p.tonef(section.tone, "  %s%s: %s", when, n.Subject, n.Text)
		}
	}
	p.printRemedies(r.Unreadable, all)
	p.printRepairCommands(quarantined, all)
}

// reportOn keeps the notes that concern one of the topics. Decisions about no single
// topic stay too: they give the reason where too much changed to be listed.
func reportOn(r cluster.Report, topics []string) cluster.Report {
	for _, notes := range []*[]cluster.Note{&r.Unreadable, &r.Waiting, &r.Dropped, &r.Decisions} {
		*notes = slices.DeleteFunc(slices.Clone(*notes), func(n cluster.Note) bool {
			return !slices.Contains(topics, n.Topic) && (n.Topic != "" || notes != &r.Decisions)
		})
	}
	return r
}

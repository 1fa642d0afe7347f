package layout

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/regent/regent/cluster"
)

// ErrEmptyPlan is the error for a sound plan that lists no partition.
var ErrEmptyPlan = errors.New(`the plan moves nothing: "partitions" is an empty list`)

// Plan is a reassignment plan as it was read.
type Plan struct {
	// Moves may name a partition twice, and hold empty (never nil) lists or
	// repeated brokers.
	Moves []cluster.Move
	// Lines holds the line on which each move starts.
	Lines []int
	// Bad has an error, with its line, for each entry that could not be read.
	// Past 10,000, a last one counts the rest.
	Bad []error
	// Warnings says what was passed over or taken in another sense, once a kind.
	Warnings []string
}

// The headings in the output of Kafka's reassignment tool.
var (
	currentHeading  = regexp.MustCompile(`(?i)(?:\A|[\r\n])[ \t]*(Current partition replica assignment)`)
	proposedHeading = regexp.MustCompile(`(?i)(?:\A|[\r\n])[ \t]*(Proposed partition reassignment configuration:?)`)
)

// twoDocuments is the error for a second JSON object after the first.
type twoDocuments struct{ first, second int }

func (e *twoDocuments) Error() string {
	return fmt.Sprintf("there are two JSON objects, starting on lines %d and %d; keep one", e.first, e.second)
}

// ParsePlan reads a plan file, or [ReassignPartitions]. An error means that the
// whole is unusable; an entry that is unusable by itself goes to [Plan.Bad].
func ParsePlan(data []byte) (Plan, error) {
	var p planParser
	root, err := p.find(data)
	if err != nil {
		return Plan{}, err
	}
	var r reader
	root.name = "the plan"
	o := r.object(root, "version", "partitions")
	if o.get("topics").present() && !o.get("partitions").present() {
		return Plan{}, errors.New(`this is a list of topics to move, not a plan; "regent reassign generate" makes a plan from it`)
	}
	o.version(1)
	list := o.need("partitions")
	p.noteOddities(o)
	p.Bad = r.eachEntry(list, p.readMove)
	switch {
	case r.err != nil:
		return Plan{}, r.err
	case len(p.Moves) == 0 && len(p.Bad) == 0:
		return Plan{}, ErrEmptyPlan
	}
	return p.Plan, nil
}

type planParser struct {
	Plan
	warned map[string]bool
}

// find returns the plan's JSON, which may stand under a heading.
func (p *planParser) find(data []byte) (value, error) {
	s, err := newSource(data)
	if errors.Is(err, errNoData) {
		return value{}, errors.New("the plan is empty: there is no text in it")
	} else if err != nil {
		return value{}, err
	}
	root, err := s.parse(0)
	if err == nil {
		return root, nil
	}
	if at := proposedHeading.FindSubmatchIndex(s.text); at != nil {
		p.warn(value{src: s, start: at[2]}, `using the plan under the "Proposed" heading, and nothing above it`)
		root, err = s.parse(at[3])
	} else if at := currentHeading.FindSubmatchIndex(s.text); at != nil {
		err = s.errorf(at[2], `this is a "Current" assignment with no "Proposed" plan; to go back to it, keep only its JSON`)
	}
	if two := (*twoDocuments)(nil); errors.As(err, &two) {
		err = fmt.Errorf("there are two plans, starting on lines %d and %d; keep only the one to carry out", two.first, two.second)
	}
	return root, err
}

func (p *planParser) readMove(r *reader, entry value, line int) {
	o := r.object(entry, "topic", "partition", "replicas", "log_dirs")
	move := cluster.Move{TopicPartition: o.topicPartition(), Replicas: r.brokerIDs(o.need("replicas"))}
	dirs, count := o.get("log_dirs"), 0
	for dir := range r.items(dirs) {
		if count++; r.text(dir) != "any" {
			r.fail(dir.errorf(`%v: log_dirs names the directory %s, but Regent does not move replicas between disks; use "any"`,
				move.TopicPartition, excerpt([]byte(dir.unquoted()))))
		}
	}
	if r.err != nil {
		return
	}
	if dirs.present() && count != len(move.Replicas) {
		p.warn(dirs, `"log_dirs" and "replicas" differ in length; "log_dirs" is ignored`)
	}
	p.noteOddities(o)
	p.Moves, p.Lines = append(p.Moves, move), append(p.Lines, line)
}

func (p *planParser) noteOddities(o object) {
	if o.r.quoted.present() {
		p.warn(o.r.quoted, "numbers in quotes are read as numbers")
	}
	for _, f := range o.unknown() {
		text := "the unknown key " + f.name + " is ignored"
		for _, key := range o.known {
			if o.get(key).present() {
				continue
			}
			if near, ok := o.nearest(key); ok && near == f.value {
				text += fmt.Sprintf("; is it a misspelling of %q?", key)
			}
		}
		if p.warn(f.value, text); len(p.Warnings) > maxWarnings {
			return
		}
	}
}

const maxWarnings = 20

// warn notes the first place at which something occurs.
func (p *planParser) warn(at value, text string) {
	if p.warned[text] || len(p.Warnings) > maxWarnings {
		return
	}
	if p.warned == nil {
		p.warned = map[string]bool{}
	}
	p.warned[text] = true
	if len(p.Warnings) == maxWarnings {
		text = "further warnings are left out"
	}
	p.Warnings = append(p.Warnings, fmt.Sprintf("line %d: %s", at.src.locate(at.start).line+1, text))
}

// EncodePlan returns a plan for a file or for [ReassignPartitions], with one
// move on each line.
func EncodePlan(moves []cluster.Move) []byte {
	out := append(make([]byte, 0, 32+64*len(moves)), `{"version":1,"partitions":[`...)
	for i, move := range moves {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendPartition(append(out, '\n'), move.TopicPartition)
		out = append(appendIDs(out, `,"replicas":`, move.Replicas), '}')
	}
	return append(out, "]}"...)
}

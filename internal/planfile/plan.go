// Package planfile reads and writes the files of Kafka's tools: reassignment plans,
// and lists of topics or partitions. The store's request nodes have the same forms.
package planfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

// ErrEmptyPlan is the error for a valid plan that lists no partition.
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

// ParsePlan reads a plan file. An error means that the
// whole is unusable; an entry that is unusable by itself goes to [Plan.Bad].
func ParsePlan(data []byte) (Plan, error) {
	var p planParser
	root, err := p.find(data)
	if err != nil {
		return Plan{}, err
	}
	var r jsondoc.Reader
	root.Name = "the plan"
	o := r.Object(root, "version", "partitions")
	if o.Get("topics").Present() && !o.Get("partitions").Present() {
		return Plan{}, errors.New(`this is a list of topics to move, not a plan; "regent reassign generate" makes a plan from it`)
	}
	o.Version(1)
	list := o.Need("partitions")
	p.noteOddities(&r, o)
	p.Bad = eachEntry(&r, list, p.readMove)
	switch {
	case r.Err != nil:
		return Plan{}, r.Err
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
func (p *planParser) find(data []byte) (jsondoc.Value, error) {
	s, err := jsondoc.NewSource(data)
	if errors.Is(err, jsondoc.ErrEmpty) {
		return jsondoc.Value{}, errors.New("the plan is empty: there is no text in it")
	} else if err != nil {
		return jsondoc.Value{}, err
	}
	root, err := s.Parse(0)
	if err == nil {
		return root, nil
	}
	if at := proposedHeading.FindSubmatchIndex(s.Text()); at != nil {
		p.Warnings = append(p.Warnings, fmt.Sprintf(`line %d: using the plan under the "Proposed" heading, and nothing above it`, s.Line(at[2])))
		root, err = s.Parse(at[3])
	} else if at := currentHeading.FindSubmatchIndex(s.Text()); at != nil {
		err = s.Errorf(at[2], `this is a "Current" assignment with no "Proposed" plan; to go back to it, keep only its JSON`)
	}
	if two := (*jsondoc.TwoDocumentsError)(nil); errors.As(err, &two) {
		err = fmt.Errorf("there are two plans, starting on lines %d and %d; keep only the one to carry out", two.FirstLine, two.SecondLine)
	}
	return root, err
}

func (p *planParser) readMove(r *jsondoc.Reader, entry jsondoc.Value, line int) {
	o := r.Object(entry, "topic", "partition", "replicas", "log_dirs")
	move := cluster.Move{TopicPartition: topicPartition(r, o), Replicas: brokerIDs(r, o.Need("replicas"))}
	dirs, count := o.Get("log_dirs"), 0
	for dir := range r.Items(dirs) {
		if count++; r.Text(dir) != "any" {
			r.Fail(dir.Errorf(`%v: log_dirs names the directory %s, but Regent does not move replicas between disks; use "any"`,
				move.TopicPartition, jsondoc.Excerpt([]byte(dir.Unquoted()))))
		}
	}
	if r.Err != nil {
		return
	}
	if dirs.Present() && count != len(move.Replicas) {
		p.warn(dirs, `"log_dirs" and "replicas" differ in length; "log_dirs" is ignored`)
	}
	p.noteOddities(r, o)
	p.Moves, p.Lines = append(p.Moves, move), append(p.Lines, line)
}

// brokerIDs reads a list of ids without judging them. An empty list is not nil.
func brokerIDs(r *jsondoc.Reader, v jsondoc.Value) []cluster.BrokerID {
	ids := make([]cluster.BrokerID, 0, 3)
	for item := range r.Items(v) {
		if len(ids) == cluster.MaxReplicas {
			r.Fail(v.Errorf("%s lists more than %d brokers", v.Name, cluster.MaxReplicas))
		}
		ids = append(ids, cluster.BrokerID(r.Int32(item, math.MinInt32)))
	}
	return slices.Clip(ids)
}

func (p *planParser) noteOddities(r *jsondoc.Reader, o jsondoc.Object) {
	if r.Quoted.Present() {
		p.warn(r.Quoted, "numbers in quotes are read as numbers")
	}
	for _, m := range o.Unknown() {
		if len(p.Warnings) > maxWarnings {
			return
		}
		text := "the unknown key " + m.Name + " is ignored"
		if key := o.Misspelt(m); key != "" {
			text += fmt.Sprintf("; is it a misspelling of %q?", key)
		}
		p.warn(m.Value, text)
	}
}

const maxWarnings = 20

// warn notes the first place at which something occurs.
func (p *planParser) warn(at jsondoc.Value, text string) {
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
	p.Warnings = append(p.Warnings, fmt.Sprintf("line %d: %s", at.Line(), text))
}

// EncodePlan returns a plan with one move on each line.
func EncodePlan(moves []cluster.Move) []byte {
	out := append(make([]byte, 0, 32+64*len(moves)), `{"version":1,"partitions":[`...)
	for i, move := range moves {
		if i > 0 {
			out = append(out, ',')
		}
		if move.Replicas == nil {
			move.Replicas = []cluster.BrokerID{}
		}
		out = append(append(out, '\n'), jsondoc.Marshal(struct {
			partitionEntry
			Replicas []cluster.BrokerID `json:"replicas"`
		}{partitionEntry(move.TopicPartition), move.Replicas})...)
	}
	return append(out, "]}"...)
}

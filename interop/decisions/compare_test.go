package decisions

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// TestRecordedDecisions replays what Kafka did against Regent, and needs no Kafka.
func TestRecordedDecisions(t *testing.T) {
	source, all := readRecording(t)
	total := newTally()
	for _, tr := range all {
		t.Run(tr.name, func(t *testing.T) {
			store := memory.New()
			t.Cleanup(func() { _ = store.Close() })
			total.compare(t, tr, store)
		})
	}
	t.Log(total.summary(source))
	if total.scenarios == len(all) {
		for _, d := range deliberate {
			assert.Positive(t, total.differences[d.name], "no scenario shows the difference %q", d.name)
		}
	}
}

type tally struct {
	scenarios, steps, states, skipped, unexplained int
	differences                                    map[string]int
}

func newTally() *tally { return &tally{differences: map[string]int{}} }

func (total *tally) summary(source string) string {
	text := fmt.Sprintf("%s: %d scenarios, %d steps, %d partition states compared (%d more left out after a deliberate difference)\n",
		source, total.scenarios, total.steps, total.states, total.skipped)
	text += fmt.Sprintf("%6d unexplained differences\n", total.unexplained)
	for _, d := range deliberate {
		text += fmt.Sprintf("%6d deliberate: %s\n", total.differences[d.name], d.name)
	}
	return text
}

// side is one controller's handling of one step.
type side struct {
	before tree
	outcome
}

// comparison follows both controllers through a scenario.
type comparison struct {
	*tally
	t             *testing.T
	history       []string
	kafka, regent side
	// apart has the partitions and topics whose histories have parted for a deliberate reason.
	apart map[string]bool
	// origins has each partition's replicas from when it last rested.
	origins map[string]ids
}

// compare plays a transcript's steps under Regent, up to the first unexplained difference.
func (total *tally) compare(t *testing.T, tr transcript, store *coord.Store) {
	total.scenarios++
	w := newWorld(t, store, &regentCandidate{}, "s.")
	c := &comparison{tally: total, t: t, apart: map[string]bool{}, origins: map[string]ids{}}
	for _, kafka := range tr.outcomes {
		c.kafka, c.regent = side{c.kafka.tree, kafka}, side{c.regent.tree, w.play(kafka.step)}
		c.history = append(c.history, kafka.step)
		total.steps++
		for _, key := range c.subjects() {
			c.check(key, w)
		}
		if t.Failed() {
			return
		}
		c.remember()
	}
}

func (c *comparison) remember() {
	for _, name := range c.regent.tree.partitions("") {
		if p := c.regent.tree.partition(name); !p.moving() {
			c.origins[name] = p.Replicas
		}
	}
	// What is gone from both trees can be compared again, if it is made again.
	maps.DeleteFunc(c.apart, func(key string, _ bool) bool {
		node := topics + "/" + topicOf(key)
		if key == planNode {
			node = key
		}
		return c.kafka.tree[node]+c.regent.tree[node] == ""
	})
}

// subjects lists partitions first, since they explain the differences in their topics' nodes.
func (c *comparison) subjects() []string {
	keys := keysOf(c.kafka.tree, c.regent.tree, tree(c.kafka.answers), tree(c.regent.answers))
	rank := func(key string) int { return -strings.Count(key, "-") }
	slices.SortStableFunc(keys, func(a, b string) int { return rank(a) - rank(b) })
	return keys
}

func (c *comparison) check(key string, w *world) {
	isPartition := strings.Contains(key, "-")
	if c.leftOut(key) {
		if isPartition {
			c.skipped++
		}
		return
	}
	if isPartition {
		c.states++
	}
	fault := c.fault(key)
	if fault == "" {
		return
	}
	e := c.evidence(key, w)
	for _, d := range deliberate {
		if d.explains(e) {
			c.differences[d.name]++
			switch d.reach {
			case thePartition:
				c.apart[key] = true
			case theTopic:
				c.apart[topicOf(key)] = true
			case nothing:
			}
			return
		}
	}
	c.unexplained++
	c.t.Errorf("%s: %s after: %s\nbefore: %s\n Kafka: %s, answer %q\nRegent: %s, answer %q", key, fault, strings.Join(c.history, "; "),
		c.regent.before[key], c.kafka.tree[key], c.kafka.answers[key], c.regent.tree[key], c.regent.answers[key])
}

// leftOut reports whether key depends on a partition or topic that is apart.
func (c *comparison) leftOut(key string) bool {
	if c.apart[key] || c.apart[topicOf(key)] {
		return true
	}
	if key != planNode {
		return false
	}
	plans := slices.DeleteFunc(slices.Clone(c.history), func(step string) bool { return !strings.HasPrefix(step, "write-plan") })
	_, moves := parseStep(plans[len(plans)-1])
	c.apart[key] = slices.ContainsFunc(moves, func(move string) bool {
		name, _, _ := strings.Cut(move, "=")
		return c.leftOut(name)
	})
	return c.apart[key]
}

func (c *comparison) fault(key string) string {
	kafka, regent := c.kafka.tree.partition(key), c.regent.tree.partition(key)
	was := c.regent.before.partition(key)
	rise := regent.Epoch - was.Epoch
	verb, _ := parseStep(c.kafka.step)
	if verb == "sync" || verb == "isr" {
		was.ISR, was.Recovering = regent.ISR, regent.Recovering // the leader's doing, not the controller's
	}
	switch {
	case c.kafka.answers[key] != c.regent.answers[key]:
		return "the answers differ"
	case (c.kafka.tree[key] == "") != (c.regent.tree[key] == ""):
		return "only one has it"
	case kafka.sansEpoch() != regent.sansEpoch():
		return "the states differ"
	case len(was.ISR) == 0 && regent.Epoch > kafka.Epoch:
		return "the first leader epoch is above Kafka's"
	case len(was.ISR) == 0 || len(regent.ISR) == 0:
	case rise > kafka.Epoch-c.kafka.before.partition(key).Epoch:
		return "the leader epoch rose by more than Kafka's"
	case rise < 0, rise == 0 && was.sansEpoch() != regent.sansEpoch():
		return "the leader epoch did not rise"
	}
	return ""
}

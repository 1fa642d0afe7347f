package decisions

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const recording = "testdata/kafka.txt"

// transcript is what Kafka made of one scenario. As text it is a heading, then each step with its
// answers ("!") and the entries of the tree that it changed.
type transcript struct {
	name     string
	outcomes []outcome
}

const gone = "gone"

func keysOf[M ~map[string]string](all ...M) []string {
	var keys []string
	for _, m := range all {
		keys = slices.AppendSeq(keys, maps.Keys(m))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func (tr transcript) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "== %s\n", tr.name)
	before := tree{}
	for _, o := range tr.outcomes {
		fmt.Fprintln(&text, o.step)
		for _, key := range keysOf(o.answers) {
			fmt.Fprintf(&text, "\t!%s %s\n", key, o.answers[key])
		}
		for _, key := range keysOf(before, o.tree) {
			if value, ok := o.tree[key]; !ok {
				fmt.Fprintf(&text, "\t%s %s\n", key, gone)
			} else if value != before[key] {
				fmt.Fprintf(&text, "\t%s %s\n", key, value)
			}
		}
		before = o.tree
	}
	return text.String()
}

// readRecording returns the transcripts, and the first line, which names their source.
func readRecording(t *testing.T) (source string, all []transcript) {
	data, err := os.ReadFile(recording)
	require.NoError(t, err)
	parts := strings.Split(strings.ReplaceAll(string(data), "\r", ""), "\n== ")
	for _, part := range parts[1:] {
		lines := strings.Split(strings.TrimSpace(part), "\n")
		tr, now := transcript{name: lines[0]}, outcome{tree: tree{}}
		for _, line := range lines[1:] {
			switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); {
			case line[0] != '\t':
				now = outcome{line, answers{}, maps.Clone(now.tree)}
				tr.outcomes = append(tr.outcomes, now)
			case key[0] == '!':
				now.answers[key[1:]] = value
			case value == gone:
				delete(now.tree, key)
			default:
				now.tree[key] = value
			}
		}
		all = append(all, tr)
	}
	return strings.TrimSpace(parts[0]), all
}

package core_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

var (
	update = flag.Bool("update", false, "rewrite the transcripts with what the core does now")
	seeds  = flag.Int("seeds", 60, "how many seeded histories to run")
)

// play runs the commands of a transcript, and returns the transcript that results.
func (w *world) play(transcript string) string {
	for line := range strings.Lines(transcript) {
		command, isCommand := strings.CutPrefix(line, "> ")
		if isCommand || strings.HasPrefix(line, "#") || line == "\n" {
			w.out.WriteString(line)
		}
		if isCommand {
			w.command(command)
		}
	}
	return w.out.String()
}

// finish lets the cluster come to rest, and checks it.
func (w *world) finish() {
	w.quiet = true
	w.pass(20 * time.Second)
	w.checkSettled()
}

func eachTranscript(t *testing.T, test func(path, transcript string)) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		transcript, err := os.ReadFile(path)
		require.NoError(t, err)
		test(path, string(transcript))
	}
}

func TestTranscripts(t *testing.T) {
	eachTranscript(t, func(path, want string) {
		w := newWorld()
		got := w.play(want)
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
			want = got
		}
		w.finish()
		require.Equal(t, want, got, "%s; if the change is meant, run the test with -update", path)
		require.Empty(t, w.violations, path)
	})
}

// dependsOnTiming marks a transcript whose end depends on what a controller had seen or finished.
const dependsOnTiming = "# A crash can change how this ends."

func TestACrashBeforeAnyWriteOfAnyTranscriptLosesNothing(t *testing.T) {
	eachTranscript(t, func(path, transcript string) {
		whole := newWorld()
		whole.play(transcript)
		whole.finish()
		for write := 1; write <= whole.writes; write++ {
			w := newWorld()
			w.crashAt = write
			got := w.play(transcript)
			w.finish()
			require.Empty(t, w.violations, "%s, with a crash before write %d:\n%s", path, write, got)
			if !strings.Contains(transcript, dependsOnTiming) {
				require.Equal(t, whole.store.outcome(), w.store.outcome(), "%s, with a crash before write %d:\n%s", path, write, got)
			}
		}
	})
}

// TestSeededHistoriesKeepTheInvariantsAndReplayExactly prints a failing history as a transcript,
// which can be kept in testdata as it is.
func TestSeededHistoriesKeepTheInvariantsAndReplayExactly(t *testing.T) {
	for seed := range uint64(*seeds) {
		w, r := newWorld(), rand.New(rand.NewPCG(seed, 0))
		w.play("> option auto-rebalance\n> start 1,2,3,4\n> take-over\n")
		for range 60 {
			w.play("> " + w.randomCommand(r) + "\n")
		}
		history := w.play(w.repairs())
		w.finish()
		require.Empty(t, w.violations, "seed %d:\n%s", seed, history)
		require.Equal(t, history, newWorld().play(history), "seed %d", seed)
	}
}

func pick[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

func showList(ids []cluster.BrokerID) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(ids), "[]"), " ", ",")
}

// randomCommand often stops after a few steps, or has the controller die, so that work overlaps.
func (w *world) randomCommand(r *rand.Rand) string {
	prefix := pick(r, "", "", "", "steps=0 ", "steps=1 ", "steps=2 ", fmt.Sprintf("crash-at=%d ", 1+r.IntN(6)))
	broker, name := 1+r.IntN(4), pick(r, "a", "b", "c")
	replicas := func(n int) string {
		ids := []cluster.BrokerID{1, 2, 3, 4}
		r.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		return showList(ids[:n])
	}
	commands := []string{
		fmt.Sprint("expire ", broker), fmt.Sprint("start ", broker), fmt.Sprint("start ", broker), fmt.Sprint("start-emptied ", broker),
		fmt.Sprint("shut-down ", broker), fmt.Sprintf("create %s %s %sx%d", name, replicas(2), replicas(2), pick(r, 1, 1, 9, 20)),
		"take-over", "take-over cached", "wait 2s", "elect",
	}
	t := w.store.topics[name]
	if t == nil {
		return prefix + pick(r, append(commands, commands[5], commands[5], fmt.Sprintf("put-topic %s %s", name, replicas(2)))...)
	}
	id := cluster.PartitionID(r.IntN(min(len(t.Assignments), 2)))
	p, state := cluster.TopicPartition{Topic: name, Partition: id}, t.states[id]
	commands = append(commands,
		"delete "+name, "mark "+name, pick(r, "damage-topic ", "restore-topic ", "restore-topic ")+name, "move "+p.String(),
		fmt.Sprintf("move %v:%s", p, replicas(1+r.IntN(3))), fmt.Sprintf("put-plan %v:%s", p, replicas(2)), "elect-unclean "+p.String(),
		fmt.Sprintf("expand %s %d %s", name, len(t.Assignments)+1, replicas(2)))
	if state.Presence == meta.Present {
		commands = append(commands, pick(r, "damage-state ", "restore-state ", "restore-state ")+p.String())
		live := slices.DeleteFunc(slices.Clone(t.Assignments[id].Replicas), func(id cluster.BrokerID) bool {
			return w.store.brokers[id].Epoch == 0 || !w.nodes[id].synced
		})
		if slices.Contains(live, state.State.Leader) {
			commands = append(commands, slices.Repeat([]string{fmt.Sprintf("isr %v %s", p, showList(live))}, 6)...)
		}
	}
	return prefix + pick(r, commands...)
}

// repairs returns the commands that undo all damage, and have every state read.
func (w *world) repairs() (commands string) {
	for _, name := range sortedKeys(w.store.topics) {
		t := w.store.topics[name]
		for _, id := range sortedKeys(t.states) {
			if t.states[id].Damage != nil {
				commands += fmt.Sprintf("> steps=0 restore-state %s-%d\n", name, id)
			}
			if id < 2 {
				commands += fmt.Sprintf("> steps=0 isr-notice %s-%d\n", name, id)
			}
		}
		if t.Damage != nil {
			commands += fmt.Sprintf("> steps=0 restore-topic %s\n", name)
		}
	}
	return commands + "> continue\n"
}

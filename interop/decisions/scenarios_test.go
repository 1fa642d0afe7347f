//go:build interop

package decisions

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
)

// scripted are failures that people have met with Kafka.
var scripted = []struct{ name, steps string }{
	{"controller dies with the leader", "start 1 2; create t 1,2; depose; kill 1; resume"},
	{"whole ISR dies at once", "start 1 2; create t 1,2 2,1; depose; kill 1 2; resume; start 2; start 1; sync"},
	{"unclean election by setting", "start 1 2; create t 1,2; kill 2 1; start 2; allow-unclean t; sync; start 1; sync; kill 1 2; start 1"},
	{"unclean election by request", "start 1 2; create t 1,2; kill 2 1; unclean t-0; start 2; unclean t-0; unclean t-0; failover; start 1; sync"},
	{"shutdown down to the last replica", "start 1 2 3; create t 1,2,3; create u 1; drain 3; drain 2; drain 1; kill 1; kill 2 3; start 1"},
	{"follower catches up with a leaving leader", "start 1 2; create t 1,2; kill 2; start 2; drain 1; sync; drain 1"},
	{"broker dies beside a leaving leader", "start 1 2 3; create t 1,2; kill 2; drain 1; kill 3"},
	{"failover during a shutdown", "start 1 2; create t 1,2; drain 1; failover; isr t-0 2,1 0"},
	{"bad ISR requests", "start 1 2; create t 1,2; kill 2; isr t-0 1,2 0; isr t-0 1,2 -1; isr t-0 1,2 1; start 2; isr t-0 1,2 0; isr t-0 1 0"},
	{"ISR with a stranger", "start 1 2 3; create t 1,2; isr t-0 1,2,3 0"},
	{"preferred leader is down", "start 1 2; create t 1,2; kill 1; write-election t-0; prefer t-0; start 1; prefer t-0; sync; write-election t-0; prefer t-0 t-9"},
	{"leader leaves and returns three times", "start 1 2 3; create t 1,2,3; kill 1; start 1; sync; kill 1; start 1; sync; kill 1; start 1; sync"},
	{"claim deleted five times", "start 1 2 3; create t 1,2,3; failover; failover; failover; failover; failover; kill 1"},
	{"work found at takeover", "start 1 2 3; create t 1,2 1,2; create v 1,2; kill 1; start 1; sync; depose; write-topic u 1,2; write-marker v; write-election t-0; write-plan t-1=2,3; resume; sync"},
	{"restart that no controller saw", "start 1 2; create t 1,2 2,1; depose; kill 1; start 1; resume; sync"},
	{"plain move", "start 1 2; create t 1; write-plan t-0=2; sync"},
	{"move to a dead broker", "start 1 2; create t 1; kill 2; reassign t-0=2; write-plan t-0=2; start 2; sync"},
	{"move of every replica", "start 1 2 3 4 5 6; create t 1,2,3; reassign t-0=4,5,6; sync 4; failover; sync; reassign t-0=6,5,4; prefer t-0"},
	{"cancel", "start 1 2 3 4 5; create t 1,2,3 1,2,3; reassign t-0=1,2,4 t-1=1,4,5; sync 4; reassign t-0= t-1=; reassign t-0=1,2,5; reassign t-0=; reassign t-0="},
	{"cancel after a reorder", "start 1 2 3 4 5; create t 1,2,3; reassign t-0=3,4,5; failover; reassign t-0="},
	{"cancel of the only live copy", "start 1 2 3; create t 1; reassign t-0=2,3; sync 2; kill 1; reassign t-0="},
	{"new target for the only live copy", "start 1 2 3 4; create t 1; reassign t-0=2,3; sync 2; kill 1; reassign t-0=4; sync"},
	{"new replica dies during a move", "start 1 2 3; create t 1; reassign t-0=2,3; kill 3; reassign t-0=2,3; reassign t-0=3,1; reassign t-0=2; sync"},
	{"valid and invalid moves", "start 1 2 3; create t 1 1 1; reassign t-0=2 t-1=99 t-2=2,2 t-9=2 nope-0=2; sync"},
	{"valid and invalid moves in the plan node", "start 1 2 3; create t 1 1; write-plan t-0=2 t-1=99 t-9=2 nope-0=2; sync; reassign t-1="},
	{"deletion with a dead broker", "start 1 2 3; create t 1,2,3; kill 3; delete t; reassign t-0=1,2; create t 1,2; prefer t-0; failover; start 3; create t 2,1"},
	{"deletion during a move", "start 1 2 3; create t 1,2; reassign t-0=2,3; write-marker t; sync"},
	{"deletion during a move, found at takeover", "start 1 2 3; create t 1,2; reassign t-0=2,3; depose; write-marker t; resume; sync"},
	{"deletion of a damaged topic", "start 1 2; create t 1,2 2,1; depose; kill 1 2; remove t/partitions/0; write-marker t; start 1 2; resume"},
	{"deletion of no topic", "start 1; delete nope; write-marker nope"},
	{"partition without a live replica", "start 1 2 3; kill 2 3; write-topic t 2,3 1,2; failover; start 3; start 2; sync"},
	{"expansion", "start 1 2 3; create t 1,2; expand t 2,3 3,1; expand t 1; expand t 1,1; expand t 1,99; expand nope 1; write-topic t 1,2 2,3 3,1 2,1; reassign t-0=1,3; expand t 1,2"},
	{"bad topics", "start 1 2; create t 1,2; create t 1,2; create u 1,1; create u 1,2 1; create a.b 1; create a_b 1; create no* 1"},
	{"topic on a broker never seen", "start 1; create t 1,99"},
}

const (
	randomScenarios = 50
	randomSteps     = 24
)

// dice chooses steps that make sense for what Kafka has stored so far.
type dice struct {
	*rand.Rand
	w       *world
	created int
}

var allBrokers = ids{1, 2, 3, 4, 5}

func (d *dice) dead() ids {
	return slices.DeleteFunc(slices.Clone(allBrokers), func(id cluster.BrokerID) bool { return d.w.nodes[id] != nil })
}

func pick[T any](d *dice, from []T) T { return from[d.IntN(len(from))] }

func (d *dice) some(from ids, n int) string {
	from = slices.Clone(from)
	d.Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
	return join(from[:min(n, len(from))])
}

// next returns one or more steps, or none if the kind that it drew does not fit.
func (d *dice) next() []string {
	live, tree := d.w.live(), d.w.tree
	names := tree.partitions("")
	where := func(ok func(partition) bool) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !ok(tree.partition(name)) })
	}
	steps := func(format string, args ...any) []string { return strings.Split(fmt.Sprintf(format, args...), "; ") }
	kind := pick(d, strings.Fields("start start start start kill kill kill shutdown shutdown sync sync sync sync-one sync-one create expand "+
		"reassign reassign reassign reassign plan cancel cancel prefer prefer unclean unclean delete failover outage"))
	if len(names) < 3 {
		kind = "create"
	}
	moving, leaderless := where(partition.moving), where(func(p partition) bool { return p.Leader < 0 })
	switch {
	case kind == "start" && len(d.dead()) > 0:
		return steps("start %d", pick(d, d.dead()))
	case kind == "kill" && len(live) > 1:
		return steps("kill %d", pick(d, live))
	case kind == "shutdown" && len(live) > 1:
		return steps("drain %[1]d; kill %[1]d", pick(d, live))
	case kind == "outage" && len(live) > 1:
		return steps("depose; kill %d; resume", pick(d, live))
	case kind == "sync", kind == "failover":
		return steps("%s", kind)
	case kind == "sync-one":
		return steps("sync %d", pick(d, live))
	case kind == "create":
		d.created++
		factor := 1 + d.IntN(3)
		// A request is only answered once each partition has a leader, which needs a live replica.
		if d.IntN(3) == 0 {
			return steps("write-topic t%d %s %s", d.created, d.some(allBrokers, factor), d.some(allBrokers, factor))
		}
		return steps("create t%d %s %s %s", d.created, d.some(live, factor), d.some(live, factor), d.some(live, factor))
	case kind == "expand":
		topic := topicOf(pick(d, names))
		expand := steps("expand %s %s", topic, d.some(live, len(tree.partition(topic+"-0").Replicas)))
		// Kafka's answer waits for a leader in the old partitions too, unless it is a refusal.
		within := func(name string) bool { return topicOf(name) == topic }
		if !slices.ContainsFunc(leaderless, within) || slices.ContainsFunc(moving, within) || tree.marked(topic) {
			return expand
		}
	case kind == "reassign":
		return steps("reassign %s=%s", pick(d, names), d.some(pick(d, []ids{live, live, allBrokers}), 1+d.IntN(3)))
	case kind == "plan" && tree[planNode] != exists:
		return steps("write-plan %s=%s", pick(d, names), d.some(allBrokers, 1+d.IntN(3)))
	case kind == "cancel" && len(moving) > 0:
		return steps("reassign %s=", pick(d, moving))
	case kind == "delete":
		if name := pick(d, names); !tree.marked(topicOf(name)) {
			return steps("%s %s", pick(d, []string{"delete", "write-marker"}), topicOf(name))
		}
	}
	// Kafka never answers an election for a partition that has no state.
	stated := where(func(p partition) bool { return len(p.ISR) > 0 })
	leaderless = slices.DeleteFunc(leaderless, func(name string) bool { return !slices.Contains(stated, name) })
	switch {
	case kind == "prefer" && len(stated) > 0:
		topic := topicOf(pick(d, stated))
		return steps("prefer %s", strings.Join(slices.DeleteFunc(stated, func(name string) bool { return topicOf(name) != topic }), " "))
	case kind == "unclean" && len(leaderless) > 0:
		return steps("unclean %s", pick(d, leaderless))
	}
	return nil
}

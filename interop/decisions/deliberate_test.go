package decisions

import (
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
)

// reach is what can no longer be compared after a difference.
type reach int

const (
	nothing reach = iota
	thePartition
	theTopic
)

// evidence is what is known of a difference.
type evidence struct {
	*comparison
	w          *world
	key, topic string
	verb       string
	// was is the partition before the step, and origin its replicas when it last rested.
	was, k, r partition
	origin    ids
	// answers is Kafka's and Regent's, such as "107/".
	answers string
}

func (c *comparison) evidence(key string, w *world) evidence {
	verb, _ := parseStep(c.kafka.step)
	return evidence{
		comparison: c, w: w, key: key, topic: topicOf(key), verb: verb, origin: c.origins[key],
		was: c.regent.before.partition(key), k: c.kafka.tree.partition(key), r: c.regent.tree.partition(key),
		answers: c.kafka.answers[key] + "/" + c.regent.answers[key],
	}
}

func (e evidence) untouched() bool { return e.r.String() == e.was.String() }

func (e evidence) sameAssignment() bool {
	return slices.Equal(e.k.Replicas, e.r.Replicas) && slices.Equal(e.k.Adding, e.r.Adding) && slices.Equal(e.k.Removing, e.r.Removing)
}

func (e evidence) anyMoving() bool {
	return slices.ContainsFunc(e.regent.tree.partitions(e.topic), func(name string) bool { return e.regent.tree.partition(name).moving() })
}

// startedUnseen returns the brokers that started while there was no controller, if this step ends that.
func (e evidence) startedUnseen() (started ids) {
	for i := len(e.history) - 1; e.verb == "resume" && e.history[i] != "depose"; i-- {
		if verb, args := parseStep(e.history[i]); verb == "start" {
			started = append(started, split(strings.Join(args, ","))...)
		}
	}
	return started
}

func outside(list, set ids) ids {
	return slices.DeleteFunc(slices.Clone(list), func(id cluster.BrokerID) bool { return slices.Contains(set, id) })
}

func sameSet(a, b ids) bool { return len(outside(a, b))+len(outside(b, a)) == 0 }

// deliberate lists the differences that docs/kafka.md gives reasons for, under the same names. Each
// test says what Regent must have done instead, so that it cannot excuse a fault.
var deliberate = []struct {
	name     string
	reach    reach
	explains func(evidence) bool
}{
	{"Last ISR member", thePartition, func(e evidence) bool {
		return e.answers == "/" && e.sameAssignment() && len(e.was.ISR) > 1 && e.k.Leader < 0 && e.r.Leader < 0 &&
			slices.Equal(e.r.ISR, ids{e.was.Leader}) && !slices.Equal(e.k.ISR, e.r.ISR) && e.r.Epoch == e.was.Epoch+1
	}},
	{"Unseen restart", thePartition, func(e evidence) bool {
		steady := outside(e.was.ISR, e.startedUnseen())
		return len(steady) < len(e.was.ISR) && slices.Equal(e.r.ISR, steady) && slices.Contains(steady, e.r.Leader)
	}},
	{"Leaving leader", thePartition, func(e evidence) bool {
		return e.answers == "107/" && e.w.drained[e.was.Leader] && e.r.Leader >= 0 && !e.w.drained[e.r.Leader]
	}},
	{"Shutdown across a failover", thePartition, func(e evidence) bool {
		return e.answers == "/107" && e.untouched() && slices.ContainsFunc(e.k.ISR, func(id cluster.BrokerID) bool { return e.w.drained[id] })
	}},
	{"Invalid ISR", thePartition, func(e evidence) bool {
		return e.answers == "/42" && e.untouched() && len(outside(e.k.ISR, e.k.Replicas)) > 0
	}},
	{"Unknown broker", theTopic, func(e evidence) bool {
		return e.verb == "create" && e.regent.answers[e.topic] == "39" && e.regent.tree[e.key] == "" && slices.Contains(e.k.Replicas, neverSeen)
	}},
	{"Order of the old replicas", thePartition, func(e evidence) bool {
		want := e.origin
		if target := outside(e.k.Replicas, e.k.Removing); e.k.moving() {
			want = slices.Concat(target, outside(e.origin, target))
		}
		return e.answers == "/" && e.was.moving() && slices.Equal(e.r.Replicas, want) && !e.sameAssignment() &&
			sameSet(e.k.Replicas, want) && slices.Equal(e.k.Removing, e.r.Removing) && slices.Equal(e.k.ISR, e.r.ISR)
	}},
	{"Repeated move", nothing, func(e evidence) bool {
		return e.answers == "39/" && e.untouched() && e.k.sansEpoch() == e.r.sansEpoch() &&
			strings.HasSuffix(e.kafka.step, e.key+"="+join(outside(e.was.Replicas, e.was.Removing)))
	}},
	{"Move before the first leader", thePartition, func(e evidence) bool {
		return len(e.was.ISR) == 0 && e.k.moving() && !e.r.moving() && slices.Equal(e.r.Replicas, outside(e.k.Replicas, e.k.Removing))
	}},
	{"Move that drops the last copy", thePartition, func(e evidence) bool {
		refused := e.answers == "/39" && e.untouched()
		kept := e.answers == "/" && e.r.Leader == e.was.Leader && slices.Equal(e.r.ISR, e.was.ISR) && len(outside(e.r.ISR, e.r.Removing)) == 0
		return (refused || kept) && len(e.was.ISR) > 0 && slices.Equal(outside(e.was.ISR, e.k.Replicas), e.was.ISR)
	}},
	{"Epoch of an offline partition", nothing, func(e evidence) bool {
		return e.answers == "/" && e.k.sansEpoch() == e.r.sansEpoch() && e.r.Leader < 0 && e.r.Epoch == e.was.Epoch+1 && e.r.sansEpoch() != e.was.sansEpoch()
	}},
	{"Deletion during a move", theTopic, func(e evidence) bool {
		return (e.verb == "delete" || e.verb == "write-marker") && e.regent.tree.marked(e.topic) && e.anyMoving() && e.untouched()
	}},
	{"Topic being deleted", thePartition, func(e evidence) bool {
		return (e.answers == "/" || e.answers == "39/3") && e.kafka.tree.marked(e.topic) && e.regent.tree.marked(e.topic) && !e.anyMoving() && e.sameAssignment() && e.untouched()
	}},
}

// neverSeen is the id that scenarios use for a broker that has never registered.
const neverSeen = 99

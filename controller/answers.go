package controller

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
)

// takeAnswers acts on what brokers have said about their replicas.
func (r *reign) takeAnswers() {
	r.journal.dirty = true
	for _, id := range slices.Sorted(maps.Keys(r.channels)) {
		said := r.channels[id].takeAnswers()
		r.eachReplica(id, said.failed, func(p *partition, rep *replica, failed bool) {
			if failed {
				r.log.Warn("a replica has failed", "broker", id, "partition", p.name())
			}
			rep.failed = failed
			r.unsettle(p)
		})
		r.eachReplica(id, said.deleted, func(p *partition, rep *replica, deleted bool) {
			rep.phase, p.topic.recheck = rep.phase.Answered(deleted), true
			if rep.phase == fsm.ReplicaDeletionIneligible {
				r.events.postAfter(evRetryDeletions, deletionRetry)
			}
		})
	}
}

// eachReplica visits, in order, those of a broker's replicas that still exist.
func (r *reign) eachReplica(id cluster.BrokerID, said map[replicaKey]bool, visit func(*partition, *replica, bool)) {
	for _, key := range slices.SortedFunc(maps.Keys(said), func(a, b replicaKey) int {
		return cmp.Or(bytes.Compare(a.topic[:], b.topic[:]), cmp.Compare(a.partition, b.partition))
	}) {
		if t := r.byID[key.topic]; t != nil && int(key.partition) < len(t.partitions) {
			p := t.partitions[key.partition]
			if rep := p.replica(id); rep != nil {
				visit(p, rep, said[key])
			}
		}
	}
}

//go:build interop

package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/testserver"
)

// shardTarget bounds how long shards without a lease are unowned, beside a replicated failover.
const shardTarget = 1.5

// BenchmarkShards times how long shards are unowned after a kill, as [BenchmarkFailover] times
// replicated partitions. Each kind of topic has a cluster of its own, and they take turns.
func BenchmarkShards(b *testing.B) {
	size, runs := sizes(b, "1000")[0], cmp.Or(*runCount, brokerCount-1)
	s := newStudy(b, "shards", fmt.Sprintf("From a kill to new owners, %s partitions", measure.Count(size)))
	kinds := []struct {
		name string
		kind *cluster.SingleOwner
	}{{"Replicated", nil}, {"Single owners", &cluster.SingleOwner{}}, {"With a lease of 5 s", &cluster.SingleOwner{Lease: 5 * time.Second}}}
	stores := chosen(b, "-stores", *storeList, testserver.Kinds()...)
	for _, store := range stores {
		require.True(b, b.Run(string(store), func(b *testing.B) {
			server := startServer(b, store)
			s.note("%s: %v, syncing every write.", store, server)
			var all []entrant
			for _, k := range kinds {
				f := regentFleet(b, server)
				f.singleOwner = k.kind
				f.create(plan(size), nil)
				all = append(all, entrant{k.name + " on " + string(store), &killedInTurn{fleet: f}})
			}
			for i := range runs {
				for _, e := range all {
					s.cycle(e, fmt.Sprintf("run %d of %d", i+1, runs), run{size: size, record: func(w work, v float64) { s.add(e.name, size, w, v) }})
				}
			}
		}))
	}
	s.row("Store", "Topics", "Time", "÷ replicated", "Target")
	for _, store := range stores {
		replicated := s.find(kinds[0].name+" on "+string(store), size, brokerKilled)
		for _, k := range kinds {
			x, target := s.find(k.name+" on "+string(store), size, brokerKilled), ""
			if k.kind != nil && k.kind.Lease == 0 {
				target = verdict(fmt.Sprintf("at most %g×", shardTarget), x.over(replicated) <= shardTarget)
			}
			s.row(store, k.name, x, ratio(x, replicated), target)
		}
	}
	s.publish()
}

// killedInTurn kills another broker each time, since one that keeps failing is given no shards for a while.
type killedInTurn struct {
	*fleet
	kills int
}

func (k *killedInTurn) cycle(c run) {
	controller := k.choose(fault{controller: true})
	others := slices.DeleteFunc(slices.Clone(k.members), func(m *member) bool { return m == controller })
	victim := others[k.kills%len(others)]
	k.kills++
	c.record(brokerKilled, k.timeFailover(victim, syscall.SIGKILL).Seconds())
	k.revive(victim, syscall.SIGKILL)
}

// checkSpread returns an error unless every shard rests on an owner, and the members have even shares, as
// far as the planner cares.
func (f *fleet) checkSpread(known []cluster.Topic) error {
	if name := firstTopicWith(known, f.topics, func(p cluster.Partition) bool { return p.Leader == cluster.NoBroker || p.Moving() }); name != "" {
		return fmt.Errorf("a shard of %s is between owners", name)
	}
	counts := map[cluster.BrokerID]int{}
	for _, t := range known {
		for _, p := range t.Partitions {
			counts[p.Leader]++
		}
	}
	if all := slices.Collect(maps.Values(counts)); len(all) > 0 && (len(all) < len(f.members) || slices.Max(all) > slices.Min(all)*104/100+1) {
		return fmt.Errorf("the shards are not spread: %v", counts)
	}
	return nil
}

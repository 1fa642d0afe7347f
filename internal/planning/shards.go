package planning

import (
	"fmt"
	"slices"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/ownership"
)

// pool is the single-owner topics that the same live nodes serve. Each pool is planned by itself.
type pool struct {
	balance.Snapshot
	// unowned says that some shard is about to be dealt out, so that it is too early to balance.
	unowned bool
	// measured says that some shard has a reported load.
	measured bool
}

// poolsOf is pure. It leaves out the shards of an owner that cannot be asked to release them.
func poolsOf(survey *core.Survey, l *loads) (pools []*pool) {
	byNodes := map[string]*pool{}
	for _, t := range survey.Topics {
		if !t.SingleOwner {
			continue
		}
		nodes, serves := servers(survey, t.Name)
		key := fmt.Sprint(serves)
		if byNodes[key] == nil {
			byNodes[key] = &pool{Snapshot: balance.Snapshot{Brokers: nodes}}
			pools = append(pools, byNodes[key])
		}
		pool := byNodes[key]
		for _, stored := range t.Partitions {
			whole, p := stored.Unpack(), partitionOf(survey, t, stored)
			_, rests := survey.RestingShards[p.TopicPartition]
			if pool.unowned = pool.unowned || whole.Leader == cluster.NoBroker && !p.Moving; serves[ownership.Destination(&whole)] {
				p.Resting, p.Failed, p.Load = rests, nil, l.ofShard(partitionKey{t.ID, stored.ID})
				pool.Partitions, pool.measured = append(pool.Partitions, p), pool.measured || p.Load != nil
			}
		}
	}
	for _, pool := range pools {
		if pool.measured {
			pool.Dimensions = l.dimensions
			pool.fillLoads()
		}
	}
	return pools
}

func servers(survey *core.Survey, topic string) (nodes []balance.Broker, serves map[cluster.BrokerID]bool) {
	serves = map[cluster.BrokerID]bool{}
	for _, b := range survey.Brokers {
		if b.Live && meta.MayOwn(b.Broker, topic) {
			node := balance.Broker{ID: b.ID, State: b.State, Capacity: b.Capacity, Limits: b.LoadLimits}
			if node.State == balance.Open && b.NoShards {
				node.State = balance.Closed
			}
			nodes, serves[b.ID] = append(nodes, node), true
		}
	}
	return nodes, serves
}

// ofShard returns all that a shard costs its owner, or nil if that is not known.
func (l *loads) ofShard(key partitionKey) []float64 {
	known := l.partitions[key]
	if known == nil || len(known.replica.values) == 0 {
		return nil
	}
	load := slices.Clone(known.replica.values)
	for d, extra := range known.leader.values {
		load[d] += extra
	}
	return load
}

func (p *pool) meanLoad() []float64 {
	mean, n := make([]float64, len(p.Dimensions)), 0.0
	for i := range p.Partitions {
		if load := p.Partitions[i].Load; load != nil {
			n++
			for d := range load {
				mean[d] += (load[d] - mean[d]) / n
			}
		}
	}
	return mean
}

// fillLoads lets the mean stand in for the loads that are not known.
func (p *pool) fillLoads() {
	mean := p.meanLoad()
	for i := range p.Partitions {
		if p.Partitions[i].Load == nil {
			p.Partitions[i].Load = mean
		}
	}
}

// addWeights gives each shard's load as a multiple of the mean, averaged over the dimensions.
func (p *pool) addWeights(weights map[cluster.TopicPartition]float64) {
	mean := p.meanLoad()
	for i := range p.Partitions {
		var weight, n float64
		for d, amount := range p.Partitions[i].Load {
			if mean[d] > 0 {
				n++
				weight += (amount/mean[d] - weight) / n
			}
		}
		if n > 0 {
			weights[p.Partitions[i].TopicPartition] = weight
		}
	}
}

// planShards adds the moves of single-owner topics, which no brake holds back.
func (r *Runner) planShards(survey *core.Survey, made *core.PlanMade) {
	made.ShardWeights = map[cluster.TopicPartition]float64{}
	for _, pool := range poolsOf(survey, &r.loads) {
		// A count has no noise, so it needs no least gain.
		options := balance.Options{Replicas: !pool.unowned}
		if pool.measured {
			options.MinGain = survey.Options.MinGain
			pool.addWeights(made.ShardWeights)
		}
		plan, err := r.plan(pool.Snapshot, options)
		if err != nil {
			made.Holds = append(made.Holds, fmt.Sprintf("The balancer has no plan for the shards: %v.", err))
		}
		made.ShardMoves, made.Problems = append(made.ShardMoves, plan.Moves...), append(made.Problems, plan.Problems...)
		// Replicas say more about a broker than shards do.
		if utilisation, err := pool.Utilisation(); err == nil && made.Utilisation != nil && !slices.ContainsFunc(survey.Topics, isReplicated) {
			for id, now := range utilisation {
				made.Utilisation[id] = max(made.Utilisation[id], now)
			}
		}
	}
}

func isReplicated(t core.SurveyedTopic) bool { return !t.SingleOwner }

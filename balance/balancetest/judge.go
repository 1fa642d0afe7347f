package balancetest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
)

// Point is the state of a cluster on its way through a plan.
type Point struct {
	// Moved is the load that has been copied, as a fraction of all, averaged over the dimensions.
	Moved float64
	// Peak is the highest utilisation of any open broker in any dimension.
	Peak float64
}

// Result is how a planner has done.
type Result struct {
	// Path has a point for each move that lowers the peak, from when no replica is left on a lost
	// or draining broker. End is where all the moves lead.
	Path []Point
	End  Point
	// Bound is a peak that no placement can beat: the greatest of the mean, the largest replica on
	// the largest broker, and what the racks force.
	Bound float64
	// Moves counts the moves that were carried out.
	Moves int
	// Time is what the planner took for all its plans.
	Time time.Duration
}

// MovedToReach returns the load that had been copied when the peak was first as low as given.
// It is infinite if it never was.
func (r Result) MovedToReach(peak float64) float64 {
	if i := slices.IndexFunc(r.Path, func(p Point) bool { return p.Peak <= peak*(1+1e-9) }); i >= 0 {
		return r.Path[i].Moved
	}
	return math.Inf(1)
}

// maxPlans ends a planner that never stops moving replicas.
const maxPlans = 20

// Run carries out a planner's plans, until one is empty. It fails if a move breaks a hard limit.
func Run(planner balance.Planner, s balance.Snapshot) (Result, error) {
	j, err := newJudge(s)
	if err != nil {
		return Result{}, err
	}
	for range maxPlans {
		began := time.Now()
		plan, err := planner.Plan(j.s, balance.Options{Racks: true, Leaders: true, Replicas: true})
		j.result.Time += time.Since(began)
		if err == nil {
			err = j.apply(plan.Moves)
		}
		if err != nil || len(plan.Moves) == 0 {
			return j.finish(err)
		}
	}
	return j.finish(fmt.Errorf("the planner still moves replicas after %d plans", maxPlans))
}

// Apply is [Run] for a finished list of moves, such as those of a planner in another language.
func Apply(moves []cluster.BalancerMove, s balance.Snapshot) (Result, error) {
	j, err := newJudge(s)
	if err != nil {
		return Result{}, err
	}
	return j.finish(j.apply(moves))
}

type judge struct {
	s          balance.Snapshot
	partitions map[cluster.TopicPartition]*balance.Partition
	brokers    map[cluster.BrokerID]*host
	open       []*host
	racks      int
	// totals is the load in each dimension, and capacity that of the open brokers.
	totals   []float64
	capacity float64
	// stranded counts the replicas on lost and draining brokers.
	stranded int
	result   Result
}

type host struct {
	balance.Broker
	load []float64
}

func newJudge(s balance.Snapshot) (*judge, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if len(s.Dimensions) == 0 {
		return nil, errors.New("the snapshot has no dimension")
	}
	s.Partitions = slices.Clone(s.Partitions)
	j := &judge{s: s, partitions: map[cluster.TopicPartition]*balance.Partition{}, brokers: map[cluster.BrokerID]*host{}, totals: make([]float64, len(s.Dimensions))}
	racks := map[string]bool{}
	for _, b := range s.Brokers {
		b.Capacity, b.Rack = cmp.Or(b.Capacity, 1), cmp.Or(b.Rack, fmt.Sprint("\x00", b.ID))
		j.brokers[b.ID] = &host{b, make([]float64, len(s.Dimensions))}
		if b.State == balance.Open {
			j.open, j.capacity, racks[b.Rack] = append(j.open, j.brokers[b.ID]), j.capacity+b.Capacity, true
		}
	}
	j.racks = len(racks)
	for i := range s.Partitions {
		j.partitions[s.Partitions[i].TopicPartition] = &s.Partitions[i]
		j.count(&s.Partitions[i], 1)
	}
	for _, h := range j.brokers {
		for d := range j.totals {
			if h.State != balance.Closed {
				j.totals[d] += h.load[d]
			}
		}
	}
	j.result.Bound = j.bound()
	j.note()
	return j, nil
}

func amount(load []float64, d int) float64 {
	if len(load) == 0 {
		return 0
	}
	return load[d]
}

// count adds a partition to its brokers, or takes it off them.
func (j *judge) count(p *balance.Partition, sign int) {
	for _, id := range p.Replicas {
		h := j.brokers[id]
		for d := range h.load {
			if h.load[d] += float64(sign) * amount(p.Load, d); id == p.Replicas[0] {
				h.load[d] += float64(sign) * amount(p.LeaderLoad, d)
			}
		}
		if h.State >= balance.Draining {
			j.stranded += sign
		}
	}
}

func (j *judge) apply(moves []cluster.BalancerMove) error {
	for _, m := range moves {
		p := j.partitions[m.TopicPartition]
		if err := j.check(p, m); err != nil {
			return fmt.Errorf("the move of %v from %v to %v: %w", m.TopicPartition, m.From, m.To, err)
		}
		j.count(p, -1)
		p.Replicas, p.InSync, p.Failed = m.To, len(m.To), nil
		j.count(p, 1)
		for _, id := range m.To {
			if slices.Contains(m.From, id) {
				continue
			}
			for d, total := range j.totals {
				j.result.End.Moved += amount(p.Load, d) / cmp.Or(total, 1) / float64(len(j.totals))
			}
		}
		j.result.Moves++
		j.note()
	}
	return j.checkLimits(moves)
}

func (j *judge) check(p *balance.Partition, m cluster.BalancerMove) error {
	switch {
	case p == nil || !slices.Equal(p.Replicas, m.From):
		return errors.New("the partition is not there")
	case p.Pinned || p.Moving:
		return errors.New("the partition may not move")
	case len(m.To) != len(m.From) || cluster.ValidateReplicas(m.To) != nil:
		return errors.New("it changes the number of replicas")
	case slices.ContainsFunc(m.To, func(id cluster.BrokerID) bool {
		return !slices.Contains(m.From, id) && (j.brokers[id] == nil || j.brokers[id].State != balance.Open)
	}):
		return errors.New("it adds a broker that is not open")
	case j.racksOf(m.To) < min(j.racksOf(m.From), j.racks):
		return errors.New("it leaves the partition in fewer racks")
	}
	return nil
}

func (j *judge) checkLimits(moves []cluster.BalancerMove) error {
	for _, m := range moves {
		for _, id := range m.To {
			for d, name := range j.s.Dimensions {
				limit, set := j.brokers[id].Limits[name]
				if set && !slices.Contains(m.From, id) && amount(j.partitions[m.TopicPartition].Load, d) > 0 && j.brokers[id].load[d] > limit*(1+1e-9) {
					return fmt.Errorf("the move of %v takes broker %d over its limit of %q", m.TopicPartition, id, name)
				}
			}
		}
	}
	return nil
}

func (j *judge) racksOf(replicas []cluster.BrokerID) int {
	racks := make([]string, len(replicas))
	for i, id := range replicas {
		racks[i] = j.brokers[id].Rack
	}
	slices.Sort(racks)
	return len(slices.Compact(racks))
}

func (j *judge) utilisation(load float64, d int, capacity float64) float64 {
	return load / cmp.Or(j.totals[d], 1) * j.capacity / capacity
}

func (j *judge) note() {
	r := &j.result
	r.End.Peak = 0
	for _, h := range j.open {
		for d, load := range h.load {
			r.End.Peak = max(r.End.Peak, j.utilisation(load, d, h.Capacity))
		}
	}
	if j.stranded == 0 && (len(r.Path) == 0 || r.End.Peak < r.Path[len(r.Path)-1].Peak) {
		r.Path = append(r.Path, r.End)
	}
}

func (j *judge) finish(err error) (Result, error) {
	if err == nil && j.stranded > 0 {
		err = fmt.Errorf("%d replicas are left on lost or draining brokers", j.stranded)
	}
	return j.result, err
}

func (j *judge) bound() float64 {
	rackCapacity, largest := map[string]float64{}, 0.0
	for _, h := range j.open {
		rackCapacity[h.Rack], largest = rackCapacity[h.Rack]+h.Capacity, max(largest, h.Capacity)
	}
	bound := 1.0
	for d := range j.totals {
		// mostInRack is what one rack can hold, with each partition in as many racks as it can be.
		var mostInRack float64
		for _, p := range j.s.Partitions {
			load, extra := amount(p.Load, d), amount(p.LeaderLoad, d)
			bound = max(bound, j.utilisation(load+extra, d, largest))
			mostInRack += load*float64(max(1, len(p.Replicas)-j.racks+1)) + extra
		}
		bound = max(bound, j.levelThatHolds(d, rackCapacity, mostInRack))
	}
	return bound
}

// levelThatHolds returns the least utilisation at which the racks hold all of a dimension's load.
func (j *judge) levelThatHolds(d int, rackCapacity map[string]float64, mostInRack float64) float64 {
	var capacities []float64
	for _, c := range rackCapacity {
		capacities = append(capacities, c)
	}
	slices.Sort(capacities)
	load, capacity := j.totals[d], j.capacity
	// The largest racks are full first, and the others share what is left.
	for i := len(capacities) - 1; i > 0 && load/capacity*capacities[i] > mostInRack; i-- {
		load, capacity = load-mostInRack, capacity-capacities[i]
	}
	return j.utilisation(load, d, capacity)
}

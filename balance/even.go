package balance

import (
	"cmp"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
)

const (
	// tolerance is the difference in utilisation that two brokers are left with.
	tolerance = 0.03
	// window is how many of a broker's replicas are compared for one step, if any of them will do.
	window = 48
	// fewReceivers is how many of the coolest brokers are tried, in all and in the giver's rack.
	fewReceivers = 3
	// maxRounds bounds how often brokers that could not be relieved are tried again.
	maxRounds = 10
)

// evener moves load from the hottest broker to cool ones, until no two that can trade differ by
// more than the tolerance. No step leaves its receiver as hot as its giver was, so it ends.
type evener struct {
	*model
	// leaders and replicas say which kinds of step it may take.
	leaders, replicas bool
	// only, if set, has the slots that may move, in place of all those of free partitions.
	only map[partitionIndex][]int
	// thorough has it try every receiver, and crowd topics.
	thorough bool
	// peakOnly has it stop once it cannot lower the peak.
	peakOnly bool
	// nextHottest is the highest utilisation besides that which is being relieved.
	nextHottest float64
}

// tolerance is finer for replicas that are copied anyway.
func (e evener) tolerance() float64 {
	if e.only != nil {
		return tolerance / 10
	}
	return tolerance
}

// even works on the dimensions from first up to end.
func (e evener) even(first, end int) {
	for range maxRounds {
		start := len(e.log)
		if e.round(first, end); len(e.log) == start {
			return
		}
	}
}

func (e evener) round(first, end int) {
	width := e.dims + 1
	stuck, peakIsStuck := make([]bool, len(e.brokers)*width), false
	for {
		hot, dim, highest := brokerIndex(0), 0, 0.0
		e.nextHottest = 0
		for _, b := range e.open {
			for d, now := range e.brokers[b].utilisation[first:end] {
				if now <= e.nextHottest || stuck[int(b)*width+first+d] {
					continue
				}
				if e.nextHottest = min(now, highest); now > highest {
					hot, dim, highest = b, first+d, now
				}
			}
		}
		switch {
		case highest <= tolerance:
			return
		case e.step(hot, dim, highest):
		// Only the cluster's peak is worth the dear search.
		case !peakIsStuck && highest > 1+tolerance && e.replicas && e.only == nil && e.force(hot, dim):
		case e.peakOnly:
			return
		default:
			stuck[int(hot)*width+dim], peakIsStuck = true, true
		}
	}
}

// step takes the best step that relieves a broker in a dimension, and raises no utilisation to
// the ceiling. It prefers a handover, which copies nothing.
func (e evener) step(from brokerIndex, d int, ceiling float64) bool {
	if e.leaders && e.takeBest(from, func(i partitionIndex, best *choice) { e.weighHandovers(i, from, d, ceiling, best) }) {
		return true
	}
	if !e.replicas {
		return false
	}
	receivers := e.receivers(from, d)
	return len(receivers) > 0 && e.takeBest(from, func(i partitionIndex, best *choice) { e.weighMoves(i, from, receivers, d, ceiling, best) })
}

// choice is the best step so far.
type choice struct {
	step
	score float64
	found bool
}

func (c *choice) beats(score float64) bool { return c.found && c.score >= score }

// takeBest weighs a broker's replicas a window at a time, until one has a step.
func (e evener) takeBest(from brokerIndex, weigh func(partitionIndex, *choice)) bool {
	b := &e.brokers[from]
	var best choice
	for seen := 0; seen < len(b.hosted) && (!best.found || seen%window != 0); seen++ {
		b.cursor = (b.cursor + 1) % len(b.hosted)
		weigh(b.hosted[b.cursor], &best)
	}
	if best.found {
		e.take(best.step)
	}
	return best.found
}

func (e evener) isCooler(to, from brokerIndex, d int) bool {
	return e.brokers[to].utilisation[d] < e.brokers[from].utilisation[d]-e.tolerance()
}

// receivers returns a few of the coolest brokers. Some are from the giver's rack, to which any
// replica may go.
func (e evener) receivers(from brokerIndex, d int) []brokerIndex {
	var near, far []brokerIndex
	keep := func(coolest []brokerIndex, b brokerIndex) []brokerIndex {
		if !e.thorough && len(coolest) == fewReceivers && e.peak(b) >= e.peak(coolest[fewReceivers-1]) {
			return coolest
		}
		at, _ := slices.BinarySearchFunc(coolest, e.peak(b), func(other brokerIndex, peak float64) int { return cmp.Compare(e.peak(other), peak) })
		if coolest = slices.Insert(coolest, at, b); !e.thorough {
			return coolest[:min(len(coolest), fewReceivers)]
		}
		return coolest
	}
	for _, b := range e.open {
		switch {
		case !e.isCooler(b, from, d):
		case e.brokers[b].rack == e.brokers[from].rack:
			near = keep(near, b)
		default:
			far = keep(far, b)
		}
	}
	return append(near, far...)
}

func (e evener) weighHandovers(i partitionIndex, from brokerIndex, d int, ceiling float64, best *choice) {
	p := &e.partitions[i]
	if !p.free || p.replicas[0] != from || p.leaderLoad[d] == 0 {
		return
	}
	for slot, to := range p.replicas {
		s := step{partition: i, slot: slot, from: from, to: to, handover: true, reason: cluster.ForBalance}
		if e.brokers[to].state != Open || !e.isCooler(to, from, d) || max(e.after(s, d), e.peakAfter(s)) >= ceiling-rounding || !e.fits(s) {
			continue
		}
		// Handovers are free, so the coolest follower is the best.
		if score := -e.after(s, d); !best.beats(score) {
			*best = choice{s, score, true}
		}
	}
}

// spreadBonus is added to the score of a move that spreads its topic.
const spreadBonus = 0.2

func (e evener) weighMoves(i partitionIndex, from brokerIndex, receivers []brokerIndex, d int, ceiling float64, best *choice) {
	p := &e.partitions[i]
	if p.free == (e.only != nil) {
		return
	}
	s := step{partition: i, slot: slices.Index(p.replicas, from), from: from, reason: cluster.ForBalance}
	if e.carried(s, d) == 0 || e.only != nil && !slices.Contains(e.only[i], s.slot) {
		return
	}
	for _, s.to = range receivers {
		if e.peakAfter(s) >= ceiling-rounding || !e.isWorthIt(s, d, e.after(s, d)) {
			continue
		}
		score := e.score(s, d)
		if best.beats(score+spreadBonus) || !e.allowed(s) || e.only != nil && e.had(i, s.to) || !e.thorough && e.crowds(s) {
			continue
		}
		if e.spreads(s) {
			score += spreadBonus
		}
		if !best.beats(score) {
			*best = choice{s, score, true}
		}
	}
}

// score favours a move of the ideal size, and even more one of which nothing is wasted. Load is
// wasted if the giver could have kept it, or if the receiver must pass it on.
func (e evener) score(s step, d int) float64 {
	from, to := &e.brokers[s.from], &e.brokers[s.to]
	hot, cool := from.utilisation[d], to.utilisation[d]
	level := min(max(1, cool+e.tolerance()/2), hot-e.tolerance()/2)
	// Going far below the next hottest would not lower the peak yet.
	ideal := min(min(hot-level, max(hot-e.nextHottest, tolerance/2))*from.share, (level-cool)*to.share)
	var all, useful float64
	for d := range e.dims {
		carried := e.carried(s, d)
		all += carried
		useful += min(carried, max(0, from.utilisation[d]-1)*from.share) + min(carried, max(0, 1-to.utilisation[d])*to.share)
	}
	return 1 - math.Abs(e.carried(s, d)-ideal)/ideal + thrift*useful/all
}

// thrift weighs waste against size in a move's score.
const thrift = 16

// isWorthIt reports whether a move lowers the hotter of its brokers by enough for its size, if
// its receiver ends at the given utilisation.
func (e evener) isWorthIt(s step, d int, after float64) bool {
	return e.only != nil || e.brokers[s.from].utilisation[d]-after >= e.carried(s, d)/e.brokers[s.to].share/5
}

// A forced move is tried for so many of a broker's largest replicas, each to so many receivers.
const forcedReplicas, forcedReceivers = 4, 6

// force relieves a broker whose replicas are too large for any of the coolest to take as they are.
func (e evener) force(from brokerIndex, d int) bool {
	ceiling := e.brokers[from].utilisation[d] - tolerance/8
	if e.thorough = true; e.step(from, d, ceiling) {
		return true
	}
	largest := e.largestOn(from, d)
	largest = largest[:min(len(largest), forcedReplicas)]
	// Of those that are enough by themselves, the smallest is the cheapest.
	excess, enough := (e.brokers[from].utilisation[d]-1-tolerance)*e.brokers[from].share, 0
	for enough < len(largest) && e.carried(largest[enough], d) >= excess {
		enough++
	}
	slices.Reverse(largest[:enough])
	for _, s := range largest {
		var steps []step
		for _, s.to = range e.open {
			if alone := e.carried(s, d) / e.brokers[s.to].share; alone < ceiling && e.isWorthIt(s, d, alone) && e.isCooler(s.to, from, d) && e.allowed(s) {
				steps = append(steps, s)
			}
		}
		slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(e.after(a, d), e.after(b, d)) })
		e.thorough = len(e.open) <= window
		if slices.ContainsFunc(steps[:min(len(steps), forcedReceivers)], func(s step) bool { return e.takeAndMakeRoom(s, ceiling) }) {
			return true
		}
	}
	return false
}

// takeAndMakeRoom takes a step, and then has its receiver give up other load until it is below
// the ceiling again. That includes swapping. If it cannot, nothing is changed.
func (e evener) takeAndMakeRoom(s step, ceiling float64) bool {
	start, p := len(e.log), &e.partitions[s.partition]
	e.take(s)
	p.free = false
	defer func() { p.free = true }()
	for {
		over := -1
		for d, now := range e.brokers[s.to].utilisation[:e.dims] {
			if now >= ceiling && e.carried(s, d) > 0 {
				over = d
			}
		}
		if over < 0 {
			return true
		}
		if !e.step(s.to, over, ceiling) {
			e.takeBack(start)
			return false
		}
	}
}

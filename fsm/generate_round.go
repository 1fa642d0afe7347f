package fsm

import (
	"cmp"
	"math"
	"slices"
)

// spreadRound is one step of a minimum-cost flow between brokers.
//
// An edge leads from one broker to another if some item can move a seat along
// it, at the cost of the cheapest such move. A path of moves takes one seat from
// its first broker and gives one to its last. The seating starts as the cheapest
// for its loads, and moving along shortest paths keeps it so. It is therefore
// optimal once no path leads to a broker with two seats fewer, and no path of
// negative cost to one with a seat fewer.
type spreadRound struct {
	*spread
	// held lists, by broker, the items that have had a seat on it in this round.
	held [][]int
	// edge is indexed by both brokers, and so is next, the place in held from
	// which to look for an item to move along the edge.
	edge [][]spreadCost
	next [][]int32
	// distance is the cost of the shortest path from a broker that has too much.
	distance []spreadCost
	// stuck marks the brokers from which no path is left.
	stuck []bool
}

const spreadNever spreadCost = math.MaxInt32

func newSpreadRound(s *spread) *spreadRound {
	n := len(s.load)
	r := &spreadRound{spread: s, held: make([][]int, n), edge: make([][]spreadCost, n), next: make([][]int32, n)}
	for b := range n {
		r.held[b] = make([]int, 0, s.load[b])
	}
	for i := range s.items {
		for _, b := range s.items[i].at {
			r.held[b] = append(r.held[b], i)
		}
	}
	for b := range n {
		r.edge[b], r.next[b] = slices.Repeat([]spreadCost{spreadNever}, n), make([]int32, n)
		r.findEdges(b)
	}
	return r
}

func (r *spreadRound) findEdges(from int) {
	// Trying every broker for every seat would be slow. Of all the seats that are
	// at home, or of all that are away, one is enough to prove an edge.
	var unproven [2]struct{ near, far []int }
	for to, rack := range r.rackOf {
		for i := range unproven {
			if u := &unproven[i]; rack != r.rackOf[from] {
				u.far = append(u.far, to)
			} else if to != from {
				u.near = append(u.near, to)
			}
		}
	}
	for _, i := range r.held[from] {
		it := &r.items[i]
		refund := it.cost(from)
		try := func(to int) bool {
			if !r.canMove(it, from, to) {
				return false
			}
			r.edge[from][to] = min(r.edge[from][to], it.cost(to)-refund)
			return true
		}
		if it.only != nil {
			for _, to := range it.only {
				try(to)
			}
			continue
		}
		for _, to := range it.home {
			try(to)
		}
		u := &unproven[min(refund, 1)]
		if u.near = slices.DeleteFunc(u.near, try); r.canLeaveRack(it, from) {
			u.far = slices.DeleteFunc(u.far, try)
		}
	}
}

// improve makes the loads more even or, failing that, as even for less. It
// reports false if neither can be done.
func (r *spreadRound) improve() bool {
	if level, uneven := r.levelToReach(); uneven {
		r.measure(level)
		return r.flow(level, func(b int) bool { return r.load[b] < level })
	}
	levels := slices.Compact(slices.Sorted(slices.Values(r.load)))
	for i, level := range levels[:len(levels)-1] {
		if levels[i+1] != level+1 {
			continue
		}
		r.measure(level)
		if r.flow(level, func(b int) bool { return r.load[b] == level && r.distance[b] < 0 }) {
			return true
		}
	}
	return false
}

// levelToReach finds the fullest broker with a path to one that has at least two
// seats fewer, and returns a load between theirs: the mean of the brokers it reaches.
func (r *spreadRound) levelToReach() (level int, uneven bool) {
	fullest := make([]int, len(r.load))
	for b := range fullest {
		fullest[b] = b
	}
	slices.SortStableFunc(fullest, func(a, b int) int { return cmp.Compare(r.load[b], r.load[a]) })
	seen := make([]bool, len(r.load))
	for _, top := range fullest {
		if seen[top] {
			continue
		}
		seen[top] = true
		reached, sum, least := []int{top}, 0, r.load[top]
		for i := 0; i < len(reached); i++ {
			from := reached[i]
			sum, least = sum+r.load[from], min(least, r.load[from])
			for to, cost := range r.edge[from] {
				if cost != spreadNever && !seen[to] {
					seen[to], reached = true, append(reached, to)
				}
			}
		}
		if r.load[top]-least >= 2 {
			return max(sum/len(reached), least+1), true
		}
	}
	return 0, false
}

// measure finds the distances from the brokers above a level, by Bellman-Ford.
func (r *spreadRound) measure(level int) {
	n := len(r.load)
	r.distance, r.stuck = slices.Repeat([]spreadCost{spreadNever}, n), make([]bool, n)
	queued := make([]bool, n)
	var queue []int
	for b, load := range r.load {
		if load > level {
			r.distance[b], queued[b], queue = 0, true, append(queue, b)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		from := queue[0]
		queued[from] = false
		for to, cost := range r.edge[from] {
			if cost == spreadNever || r.distance[from]+cost >= r.distance[to] {
				continue
			}
			if r.distance[to] = r.distance[from] + cost; !queued[to] {
				queued[to], queue = true, append(queue, to)
			}
		}
	}
}

// flow moves seats along shortest paths, from the brokers above a level in turn
// to those that want one, and reports whether it moved any.
func (r *spreadRound) flow(level int, wants func(b int) bool) (moved bool) {
	givers := make([]int, 0, len(r.load))
	for b, d := range r.distance {
		if d == 0 {
			givers = append(givers, b)
		}
	}
	parent := make([]int, len(r.load))
	for len(givers) > 0 {
		givers = slices.DeleteFunc(givers, func(from int) bool {
			if r.load[from] <= level || r.stuck[from] {
				return true
			}
			if path := r.findPath(from, wants, parent); path != nil && r.follow(path) {
				moved = true
			}
			return false
		})
	}
	return moved
}

// findPath returns a shortest path, of the fewest moves, to a broker that wants a
// seat. Having the fewest ensures that no move on it rules out a later one.
func (r *spreadRound) findPath(start int, wants func(b int) bool, parent []int) []int {
	for b := range parent {
		parent[b] = -1
	}
	parent[start] = start
	queue := append(make([]int, 0, 64), start)
	for i := 0; i < len(queue); i++ {
		from, best := queue[i], -1
		for to, cost := range r.edge[from] {
			if cost == spreadNever || parent[to] >= 0 || r.stuck[to] || r.distance[from]+cost != r.distance[to] {
				continue
			}
			parent[to], queue = from, append(queue, to)
			if (best < 0 || r.load[to] < r.load[best]) && wants(to) {
				best = to
			}
		}
		if best >= 0 {
			path := []int{best}
			for b := best; b != start; b = parent[b] {
				path = append(path, parent[b])
			}
			slices.Reverse(path)
			return path
		}
	}
	for _, b := range queue {
		r.stuck[b] = true
	}
	return nil
}

// follow makes a move along each edge of a path. If one has run out of items, it
// drops that edge and changes nothing else.
func (r *spreadRound) follow(path []int) bool {
	if len(path) < 2 {
		return true
	}
	from, to := path[0], path[1]
	for next := &r.next[from][to]; int(*next) < len(r.held[from]); *next++ {
		i := r.held[from][*next]
		it := &r.items[i]
		if !slices.Contains(it.at, from) || it.cost(to)-it.cost(from) != r.edge[from][to] || !r.canMove(it, from, to) {
			continue
		}
		r.move(it, from, to)
		if !r.follow(path[1:]) {
			r.move(it, to, from)
			return false
		}
		r.held[to] = append(r.held[to], i)
		return true
	}
	r.edge[from][to] = spreadNever
	return false
}

package fsm

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// spread gives each item some seats on distinct brokers: within the racks'
// quotas, with loads as even as that allows, and at the least cost for such
// loads. Generate solves one for replicas and one for preferred leaders.
// Brokers are numbered from 0, rack by rack.
type spread struct {
	items    []spreadItem
	rackOf   []int
	rackSize []int
	load     []int
	quotas   map[int]*spreadQuota
}

type spreadCost int32

type spreadItem struct {
	// at lists the brokers that have a seat.
	at []int
	// home lists the brokers on which a seat is free of cost.
	home []int
	// only, unless nil, lists the brokers that may have a seat.
	only []int
	// price is the cost of a seat away from home. Items without only share one.
	price spreadCost
	quota *spreadQuota
}

// spreadQuota is the most even split of some seats over the racks: each rack
// gets level of them, or all its brokers if it has fewer, and spare racks get
// one more.
type spreadQuota struct{ seats, level, spare int }

func (it *spreadItem) isAway(b int) bool { return !slices.Contains(it.home, b) }

func (it *spreadItem) cost(b int) spreadCost {
	if it.isAway(b) {
		return it.price
	}
	return 0
}

func newSpread(racks [][]cluster.BrokerID, items int) *spread {
	s := &spread{items: make([]spreadItem, 0, items), quotas: map[int]*spreadQuota{}}
	for rack, ids := range racks {
		s.rackOf = append(s.rackOf, slices.Repeat([]int{rack}, len(ids))...)
		s.rackSize = append(s.rackSize, len(ids))
	}
	s.load = make([]int, len(s.rackOf))
	return s
}

func (s *spread) quota(seats int) *spreadQuota {
	if q := s.quotas[seats]; q != nil {
		return q
	}
	q := &spreadQuota{seats: seats, spare: seats}
	for {
		larger := 0
		for _, size := range s.rackSize {
			if size > q.level {
				larger++
			}
		}
		if larger == 0 || larger > q.spare {
			s.quotas[seats] = q
			return q
		}
		q.level, q.spare = q.level+1, q.spare-larger
	}
}

// add takes in an item, and seats it on as many of its home brokers as it can.
func (s *spread) add(it spreadItem, seats int) {
	it.at, it.quota = make([]int, 0, seats), s.quota(seats)
	for _, b := range it.home {
		if s.canSeat(&it, b) {
			it.at = append(it.at, b)
			s.load[b]++
		}
	}
	s.items = append(s.items, it)
}

// solve fills the open seats and then evens out the loads.
func (s *spread) solve() {
	everyone := make([]int, len(s.load))
	for b := range everyone {
		everyone[b] = b
	}
	for i := range s.items {
		it := &s.items[i]
		choices := it.only
		if choices == nil {
			choices = everyone
		}
		for len(it.at) < it.quota.seats {
			best := -1
			for _, b := range choices {
				if (best < 0 || s.load[b] < s.load[best]) && s.canSeat(it, b) {
					best = b
				}
			}
			it.at = append(it.at, best)
			s.load[best]++
		}
	}
	for newSpreadRound(s).improve() {
		continue
	}
}

// inRack counts an item's seats in the rack of broker b.
func (s *spread) inRack(it *spreadItem, b int) (n int) {
	for _, other := range it.at {
		if s.rackOf[other] == s.rackOf[b] {
			n++
		}
	}
	return n
}

func (it *spreadItem) admits(b int) bool {
	return !slices.Contains(it.at, b) && (it.only == nil || slices.Contains(it.only, b))
}

// canSeat reports whether an item can take a further seat on b and still meet its quota.
func (s *spread) canSeat(it *spreadItem, b int) bool {
	if !it.admits(b) {
		return false
	}
	if n := s.inRack(it, b); n != it.quota.level {
		return n < it.quota.level
	}
	inFullRacks := 0
	for _, other := range it.at {
		if s.inRack(it, other) > it.quota.level {
			inFullRacks++
		}
	}
	return inFullRacks/(it.quota.level+1) < it.quota.spare
}

// canLeaveRack reports whether the seat on b is one of its item's spare ones.
func (s *spread) canLeaveRack(it *spreadItem, b int) bool { return s.inRack(it, b) > it.quota.level }

// canMove reports whether a fully seated item's seat on from can go to another broker.
func (s *spread) canMove(it *spreadItem, from, to int) bool {
	return it.admits(to) && (s.rackOf[from] == s.rackOf[to] || s.canLeaveRack(it, from) && s.inRack(it, to) <= it.quota.level)
}

func (s *spread) move(it *spreadItem, from, to int) {
	it.at[slices.Index(it.at, from)] = to
	s.load[from]--
	s.load[to]++
}

package core

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// Survey is the cluster at one moment, for a planner outside the loop. Nothing in it changes
// afterwards. Answer it with a [PlanMade].
type Survey struct {
	Serial   int
	Interval time.Duration
	Options  balance.Options
	// Repairs says that failed replicas are to be replaced.
	Repairs bool
	Brokers []SurveyedBroker
	// Strangers is the state of the brokers that only an assignment names.
	Strangers balance.State
	Topics    []SurveyedTopic
	Told      meta.Balancer
	// Resting has the partitions that have lately moved.
	Resting map[cluster.TopicPartition]bool
	// RestingShards has the same for shards, which rest only until the brokers change.
	RestingShards map[cluster.TopicPartition]time.Time
}

// SurveyedBroker is a broker that is, or once was, registered.
type SurveyedBroker struct {
	cluster.Broker
	State balance.State
	// Live says that it answers, and is not leaving. One that is neither live nor retired is down.
	Live, Retired bool
	// NoShards says that it should be given no more shards for now.
	NoShards bool
}

// SurveyedTopic is a topic that is not being deleted.
type SurveyedTopic struct {
	Name        string
	ID          cluster.TopicID
	Partitions  []*meta.Partition
	SingleOwner bool
	// Quarantined is nil unless some partition is, and then has an entry for each.
	Quarantined []bool
}

// PlanMade answers a [Survey].
type PlanMade struct {
	Serial int
	balance.Plan
	// Holds says why the plan leaves something out. Stopped says that the first of them holds
	// back even repairs.
	Holds       []string
	Stopped     bool
	Utilisation map[cluster.BrokerID]float64
	// Full lists the brokers that have reached a limit.
	Full []cluster.BrokerID
	// ShardMoves are those of single-owner topics. ShardWeights has the loads of their shards, if
	// those are known, as multiples of the mean.
	ShardMoves   []cluster.BalancerMove
	ShardWeights map[cluster.TopicPartition]float64
}

// BalancerReply answers a [cluster.BalancerRequest]. If that asks for a plan, its Moves are still
// to be made from Survey.
type BalancerReply struct {
	*cluster.BalancerResponse
	Survey *Survey
}

const (
	// surveyDelay lets changes that come together share a survey.
	surveyDelay = 100 * time.Millisecond
	// minGain keeps noise from starting moves. Once balancing is under way, less will do.
	minGain, minGainUnderWay = 0.05, 0.02
)

// surveys keeps one survey at a time with the planner, and hands its moves to the pacer.
type surveys struct {
	c   *Controller
	due *alarm
	// serial rises with each change that would make a plan wrong.
	serial int
	// outSince is zero unless a survey is out. missed says that another has come due meanwhile.
	outSince time.Time
	missed   bool
	// latest is the last plan that was still right when it came, without its moves.
	latest PlanMade
}

// startAfresh drops the moves that have not begun, since they were planned for another cluster.
func (s *surveys) startAfresh() {
	c := s.c
	s.serial++
	c.pacer.queue, c.placer = nil, placer{}
	c.spreader.startAfresh()
	c.dealer.reset()
	c.owners.brokersChanged()
	if c.pacer.lookAgain(); c.policy.active() {
		s.due.setAfter(surveyDelay)
	} else {
		s.latest = PlanMade{}
	}
}

// begin hands out a survey, if one is due.
func (s *surveys) begin() bool {
	c := s.c
	if !s.due.take() || !c.policy.active() {
		return false
	}
	if s.missed = !s.outSince.IsZero(); s.missed {
		return false
	}
	if c.policy.isDone() {
		s.latest = PlanMade{}
		s.due.setAfter(c.policy.Interval) // An operator may yet assign them a replica.
		return true
	}
	s.outSince, c.out.Survey = c.now, s.survey(c.policy.Mode)
	return true
}

func (s *surveys) answered(plan PlanMade) {
	c, surveyed, outdated := s.c, s.outSince, plan.Serial != s.serial
	if s.outSince = (time.Time{}); s.missed || outdated {
		s.due.setAfter(surveyDelay)
	}
	if outdated {
		return
	}
	c.pacer.queue, plan.Moves = plan.Moves, nil
	if c.spreader.queue, plan.ShardMoves = plan.ShardMoves, nil; len(c.spreader.queue) > 0 {
		c.spreader.lookAgain()
	}
	c.dealer = dealer{c: c, weights: plan.ShardWeights}
	s.latest, c.placer = plan, placer{}
	c.pacer.lookAgain()
	c.report.changed()
	s.due.setAfter(c.policy.Interval)
	for id := range c.members.byID {
		if due := c.policy.repairDue(id); due.After(surveyed) {
			s.due.set(due)
		}
	}
}

// survey only copies pointers, which costs nanoseconds a partition.
func (s *surveys) survey(mode cluster.BalancerMode) *Survey {
	c := s.c
	repairs, balances, places := mode != cluster.BalancerOff, mode == cluster.BalancerBalance, c.cfg.Placement == nil
	survey := &Survey{
		Serial: s.serial, Interval: c.policy.Interval, Repairs: repairs, Told: c.policy.stored,
		Strangers: c.policy.stateOf(cluster.NoBroker, repairs), Resting: c.pacer.resting(), RestingShards: c.spreader.resting(),
		// The embedder's own policies always win.
		Options: balance.Options{Racks: repairs && places, Replicas: balances && places, Leaders: balances && c.cfg.Leaders == nil, MinGain: minGain},
	}
	forBalance := func(m cluster.BalancerMove) bool { return m.Reason == cluster.ForBalance }
	if slices.ContainsFunc(c.pacer.queue, forBalance) || slices.ContainsFunc(c.spreader.queue, forBalance) {
		survey.Options.MinGain = minGainUnderWay
	}
	closed := c.spreader.closed()
	for _, id := range sortedKeys(c.members.byID) {
		m := c.members.byID[id]
		b := SurveyedBroker{Broker: m.Broker, State: c.policy.stateOf(id, repairs), Live: c.members.isLive(id), Retired: m.presence == fsm.Retired}
		b.Rack, b.NoShards = c.members.rackOf(id), closed[id]
		survey.Brokers = append(survey.Brokers, b)
	}
	for t := range c.topics.all() {
		if !t.marked && !t.deleting && (t.owners != nil || repairs || len(c.policy.draining) > 0) {
			surveyed := SurveyedTopic{Name: t.Name, ID: t.ID, SingleOwner: t.owners != nil, Partitions: xslices.Map(t.partitions, func(p *partition) *meta.Partition { return p.Partition })}
			if t.quarantined || t.quarantinedStates > 0 {
				surveyed.Quarantined = xslices.Map(t.partitions, func(p *partition) bool { return !p.managed() })
			}
			survey.Topics = append(survey.Topics, surveyed)
		}
	}
	return survey
}

// holds says why the balancer does less than its mode allows.
func (s *surveys) holds() []string {
	c, holds := s.c, slices.Clone(s.latest.Holds)
	if damage := c.policy.stored.Damage; damage != nil {
		holds = append(holds, "The balancer is off, since "+damage.Location+" cannot be read.")
	}
	if len(c.pacer.queue) > 0 && c.now.Before(c.pacer.holdEnd()) {
		holds = append(holds, "No move starts just after a takeover or an outage of the store.")
	}
	if c.pacer.repairWaits && len(c.pacer.queue) > 0 {
		holds = append(holds, "A repair waits for running moves to end, and no other move goes ahead of it.")
	}
	for _, id := range sortedKeys(c.policy.shunnedUntil) {
		if c.policy.isShunned(id) {
			holds = append(holds, fmt.Sprintf("Nothing moves to broker %d for a while, since a copy has failed there.", id))
		}
	}
	if c.policy.active() && len(c.quarantine.topics()) > 0 {
		holds = append(holds, "Quarantined partitions are not moved; regent status says how to repair them.")
	}
	return holds
}

func (s *surveys) problems() []cluster.Note {
	return slices.Concat(s.latest.Problems, s.c.pacer.refused)
}

func (s *surveys) serve(req *cluster.BalancerRequest) BalancerReply {
	c := s.c
	reply := BalancerReply{BalancerResponse: &cluster.BalancerResponse{Status: cluster.BalancerStatus{
		Policy: c.policy.BalancerPolicy, Cordons: maps.Clone(c.policy.stored.Cordons), Pins: slices.Clone(c.policy.stored.Pins),
		Running: append(c.pacer.list(), c.spreader.running()...), Queued: len(c.pacer.queue) + len(c.spreader.queue),
		Holds: s.holds(), Problems: s.problems(), Utilisation: maps.Clone(s.latest.Utilisation),
	}}}
	switch {
	case !req.Plan:
	case c.policy.repairs():
		reply.Survey = s.survey(c.policy.Mode)
	default:
		reply.Survey = s.survey(cluster.BalancerBalance)
	}
	return reply
}

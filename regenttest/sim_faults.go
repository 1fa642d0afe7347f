package regenttest

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/regenttest/internal/audit"
)

// simAction is one step of a seed. It runs beside later steps, has a generator of
// its own, and undoes its fault before it returns.
type simAction func(*simRun, context.Context, *rand.Rand)

// simActions lists twice what should come twice as often.
var simActions = []simAction{
	(*simRun).createTopic, (*simRun).expandTopic, (*simRun).deleteTopic, (*simRun).recreateTopic,
	(*simRun).move, (*simRun).move, (*simRun).moveAndBack, (*simRun).elect, (*simRun).changeSettings,
	(*simRun).shrinkISR, (*simRun).takeProducerIDs, (*simRun).depose, (*simRun).unregister,
	(*simRun).restart, (*simRun).restart, (*simRun).pause, (*simRun).expire, (*simRun).outage,
	(*simRun).breakLink, (*simRun).breakLink, (*simRun).slowHandler, (*simRun).failReplica,
	(*simRun).setTrap, (*simRun).setTrap, (*simRun).damage, (*simRun).resetConnections,
}

// last waits for d, or until the faults stop.
func (s *simRun) last(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.stormy.Done():
	}
}

// victim picks a node, often the controller.
func (s *simRun) victim(r *rand.Rand) cluster.BrokerID {
	return pick(r, s.ledger.Controller(0), pick(r, s.everyone...), pick(r, s.brokers...))
}

func (s *simRun) restart(ctx context.Context, r *rand.Rand) {
	id, how := s.victim(r), pick(r, "kill", "kill", "crash", "shut down")
	s.ledger.Notef("FAULT %s %d", how, id)
	s.checkAlive(id)
	// These fail for a node that is down already, or cannot hand over.
	switch how {
	case "kill":
		_ = s.Kill(ctx, id)
	case "crash":
		_ = s.Crash(ctx, id)
	default:
		_, _ = s.Shutdown(ctx, id)
	}
	s.revive(ctx, r, id)
}

func (s *simRun) revive(ctx context.Context, r *rand.Rand, id cluster.BrokerID) {
	if s.last(span(r, simSession)); r.IntN(8) == 0 {
		s.retire(ctx, id)
		s.last(span(r, simSession))
	}
	s.start(ctx, id, r.IntN(5) == 0)
}

func (s *simRun) pause(_ context.Context, r *rand.Rand) { s.hold(s.victim(r), span(r, 3*simSession)) }

func (s *simRun) hold(id cluster.BrokerID, d time.Duration) {
	s.ledger.Notef("FAULT pause %d for %v", id, d)
	if s.Pause(id) == nil {
		s.last(d)
		_ = s.Resume(id) // it was found just now
	}
}

func (s *simRun) expire(ctx context.Context, r *rand.Rand) {
	id := s.victim(r)
	s.ledger.Notef("FAULT expire %d: %v", id, s.Expire(ctx, id))
}

func (s *simRun) outage(_ context.Context, r *rand.Rand) {
	kind, d := pick(r, StoreStopped, StoreFrozen), span(r, 3*simSession)
	s.ledger.Notef("FAULT outage for %v, frozen %t", d, kind == StoreFrozen)
	s.SetOutage(kind)
	s.last(d)
	s.SetOutage(StoreUp)
}

func (s *simRun) breakLink(_ context.Context, r *rand.Rand) {
	link := pick(r, Link{Cut: true}, Link{Hold: true}, Link{Repeat: true}, Link{Delay: span(r, simSession)}, Link{Hold: true, Repeat: true})
	id, others, d := s.victim(r), pick(r, s.everyone, []cluster.BrokerID{s.victim(r)}), span(r, 3*simSession)
	inward := r.IntN(2) == 0
	set := func(l Link) {
		for _, other := range others {
			if inward {
				s.SetLink(other, id, l)
			} else {
				s.SetLink(id, other, l)
			}
		}
	}
	s.ledger.Notef("FAULT link of %d with %v, inward %t, for %v: %+v", id, others, inward, d, link)
	set(link)
	s.last(d)
	set(Link{})
}

func (s *simRun) resetConnections(_ context.Context, r *rand.Rand) {
	id, d := pick(r, s.ledger.Controller(0), s.victim(r)), span(r, 2*simSession)
	s.ledger.Notef("FAULT the connections of %d are reset for %v", id, d)
	s.ledger.Reset(id, d)
}

func (s *simRun) slowHandler(_ context.Context, r *rand.Rand) {
	id, d := pick(r, s.brokers...), span(r, 4*simSession)
	s.ledger.Notef("FAULT slow handler on %d for %v", id, d)
	s.ledger.SlowDown(id, d)
}

func (s *simRun) failReplica(_ context.Context, r *rand.Rand) {
	t, p, ok := s.anyPartition(r)
	if !ok {
		return
	}
	id, tp := pick(r, p.Leader, pick(r, p.Replicas...)), simName(t, p)
	if node := s.Node(id); node != nil {
		s.ledger.Notef("FAULT replica %v fails on %d", tp, id)
		node.ReportFailed(tp, errors.New("a disk error"))
		s.last(span(r, 2*simSession))
		node.ReportHealthy(tp)
	}
}

// damage makes a topic's node, a state or a packed node unreadable for a while.
func (s *simRun) damage(ctx context.Context, r *rand.Rand) {
	t, p, ok := s.anyPartition(r)
	if !ok {
		return
	}
	path := pick(r, layout.TopicPath(t.Name), layout.StatePath(t.Name, p.ID))
	if s.cfg.Layout == cluster.LayoutCompact {
		path = packed.Folder + pick(r, "/page-0", "/page-0", "/page-0", "/table-0", "/index-0", "/manifest")
	}
	node, err := s.hand.Get(ctx, path)
	if err != nil || string(node.Data) == audit.Garbage || !s.byHand(ctx, coord.Set(path, []byte(audit.Garbage), node.Version)) {
		return
	}
	// Nobody watches states, so whoever writes one must announce it.
	notice := coord.CreateSequential(layout.ISRChanges+"/isr_change_", layout.EncodePartitionList([]cluster.TopicPartition{simName(t, p)}))
	if r.IntN(2) == 0 {
		s.byHand(ctx, notice)
	}
	s.last(span(r, 2*simSession))
	if now, err := s.hand.Get(ctx, path); err == nil && now.Created == node.Created {
		s.byHand(ctx, coord.Set(path, node.Data, node.Version+1), notice)
	}
}

// simTrap springs on a node's write, after letting some pass.
type simTrap struct {
	passes atomic.Int32
	// sprung takes the writer, who waits for the write's fate.
	sprung chan cluster.BrokerID
	fate   chan Fate
}

// setTrap puts a fault between two writes, where a timer would seldom hit.
func (s *simRun) setTrap(ctx context.Context, r *rand.Rand) {
	trap := &simTrap{sprung: make(chan cluster.BrokerID), fate: make(chan Fate)}
	trap.passes.Store(r.Int32N(6))
	s.trap.Store(trap)
	var id cluster.BrokerID
	select {
	case id = <-trap.sprung:
	case <-s.stormy.Done():
		return
	}
	how := pick(r, "crash before", "crash after", "crash after", "lose", "pause", "depose", "expire")
	s.ledger.Notef("FAULT at a write of %d: %s", id, how)
	switch how {
	case "crash before":
		trap.fate <- pick(r, LoseRequest, LandLate)
		_ = s.Crash(ctx, id) // it cannot fail: the session is left alone
		s.revive(ctx, r, id)
	case "crash after":
		trap.fate <- CrashAfter
		s.revive(ctx, r, id)
	case "lose":
		trap.fate <- pick(r, LoseReply, LoseRequest, LandLate)
	case "pause":
		s.tasks.Go(func() { s.hold(id, span(r, 3*simSession)) })
		time.Sleep(time.Nanosecond) // the pause comes first
		trap.fate <- Deliver
	case "depose":
		s.byHand(ctx, coord.Delete(layout.Controller, coord.AnyVersion))
		s.last(span(r, simSession))
		trap.fate <- pick(r, Deliver, LandLate)
	default:
		trap.fate <- LandLate
		s.last(span(r, simSession/10))
		_ = s.Expire(ctx, id) // it may have gone
	}
}

// fate delays each write of a node, and decides what becomes of it.
func (s *simRun) fate(id cluster.BrokerID, ops []coord.Op) Fate {
	path := ops[len(ops)-1].Path
	time.Sleep(s.ledger.Lag(id, path))
	if s.stormy.Err() != nil {
		return Deliver
	}
	if trap := s.trap.Load(); trap != nil && path != layout.Report && trap.passes.Add(-1) == -1 {
		select {
		case trap.sprung <- id:
			return <-trap.fate
		case <-s.stormy.Done():
		}
	}
	if draw := s.ledger.Draw(id, path); draw%100 < s.lossy {
		fate := []Fate{LoseReply, LoseRequest, LandLate}[draw/100%3]
		s.ledger.Notef("FAULT the outcome of a write of %d to %s is unknown (fate %d)", id, path, fate)
		return fate
	}
	return Deliver
}

package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// reign is one term of office. Resigning drops it whole: watches, timers,
// channels and context.
//
// Its methods run on the loop's goroutine unless they say otherwise. They ride
// out trouble with the store themselves, so an error that one returns ends the
// reign; refusals travel in results.
type reign struct {
	cfg     Config
	log     hclog.Logger
	meter   *meter
	session *coord.Session
	term    *coord.Term
	ctx     context.Context
	end     context.CancelCauseFunc
	events  *queue

	inOffice atomic.Bool
	// senders owns the channels' goroutines.
	senders  sync.WaitGroup
	channels map[cluster.BrokerID]*channel
	watches  map[string]context.CancelFunc
	// registrations has the watched nodes of each folder of registrations.
	registrations map[string][]string

	view
	journal journal
	// notices has when each settings notice was first seen.
	notices map[string]time.Time
	// planned holds the partitions that the plan node still lists.
	planned map[cluster.TopicPartition]bool
}

func newReign(cfg Config, m *meter, session *coord.Session, term *coord.Term) *reign {
	ctx, end := context.WithCancelCause(term.Context())
	return &reign{
		cfg: cfg, log: cfg.Logger, meter: m, session: session, term: term, ctx: ctx, end: end,
		events:        newQueue(cfg.MaxWaitingRequests),
		channels:      map[cluster.BrokerID]*channel{},
		watches:       map[string]context.CancelFunc{},
		view:          newView(),
		registrations: map[string][]string{},
		journal:       journal{unreadable: map[string]cluster.Note{}},
		notices:       map[string]time.Time{},
	}
}

// epoch is safe on any goroutine.
func (r *reign) epoch() cluster.ControllerEpoch { return cluster.ControllerEpoch(r.term.Fence().Epoch) }

// sessionLive is safe on any goroutine.
func (r *reign) sessionLive() bool {
	state, _ := r.session.State()
	return state == coord.Live && r.ctx.Err() == nil
}

// run is the event loop. It returns why the reign ended.
func (r *reign) run() error {
	err := r.turn(event{kind: evTakeover, queued: time.Now()})
	if err == nil {
		r.inOffice.Store(true)
		r.meter.update(func(s *Stats) { s.Takeovers++ })
		r.log.Info("took office as controller", "epoch", r.epoch(), "topics", len(r.topics), "partitions", r.census.Partitions)
	}
	for err == nil {
		var e event
		if e, err = r.events.next(r.ctx); err == nil {
			err = r.turn(e)
		}
	}
	r.end(err)
	r.events.stopAlarms()
	r.senders.Wait()
	return context.Cause(r.ctx)
}

func (r *reign) turn(e event) error {
	if err := r.awaitLive(); err != nil {
		return err
	}
	began := time.Now()
	if err := r.handle(e); err != nil {
		return err
	}
	if err := r.finish(); err != nil {
		return err
	}
	r.meter.handled(e.kind, began.Sub(e.queued), time.Since(began), r.takeCensus())
	if e.call != nil {
		e.call.complete(r.channels)
	}
	return nil
}

func (r *reign) handle(e event) error {
	switch e.kind {
	case evTakeover:
		return r.takeOver()
	case evRequest:
		return r.answer(e.call)
	case evBrokers:
		return r.refreshBrokers()
	case evTopicList:
		return r.refreshTopicList(nil)
	case evTopics:
		return r.loadTopics(r.events.takeTopics(), nil)
	case evMarkers:
		return r.refreshMarkers()
	case evRetryDeletions:
		r.retryDeletions()
	case evPlan:
		return r.followPlan(nil)
	case evMoves:
		return r.advanceMoves()
	case evPreferred:
		return r.runRequestedElection()
	case evRebalance:
		return r.rebalance()
	case evRejoin:
		return r.rebalanceRejoined()
	case evISRNotices:
		return r.readISRNotices()
	case evLogDirNotices:
		return r.readLogDirNotices()
	case evSettings:
		return r.readSettingsNotices()
	case evReport:
		return r.saveReport()
	case evAnswers:
		r.takeAnswers()
	}
	return nil
}

// finish ends every event: it stores what follows from it, and only then tells
// the brokers.
func (r *reign) finish() error {
	if err := r.converge(); err != nil {
		return err
	}
	r.publish()
	if err := r.finishDeletions(); err != nil {
		return err
	}
	if r.journal.dirty {
		r.events.postAfter(evReport, reportDelay)
	}
	return nil
}

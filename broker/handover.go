package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
)

const (
	// catchUpTimeout is how long a handover waits for a live follower to join an
	// ISR, where that would give a partition somewhere to go.
	catchUpTimeout = 2 * time.Second
	// vacancyTimeout is how long a cluster may lack a controller before a handover
	// concludes that it has no candidate. An election takes milliseconds.
	vacancyTimeout = 5 * time.Second
	// movesTimeout bounds the wait to hear of the moves. The service then has as long as the caller allows.
	movesTimeout = 10 * time.Second
)

var errAlone = errors.New("no other node is registered")

// HandOver has the controller move this broker's leaderships away, and waits
// until the handler has been told, and has released its shards. It returns the partitions that the broker
// still leads, with an error too. It gives up when ctx ends, or after 30 s if ctx
// has no deadline.
func (b *Broker) HandOver(ctx context.Context) ([]cluster.TopicPartition, error) {
	ctx, release := b.withDeadline(ctx)
	defer release()
	h := handover{process: b.process, replicas: b.replicas, link: b.newLink()}
	err := h.run(ctx)
	if errors.Is(err, errAlone) {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("hand over the partitions: %w", err)
	}
	return h.led(), err
}

// handover is one controlled shutdown.
type handover struct {
	*process
	replicas *replicaSet
	link     *link
}

func (h handover) run(ctx context.Context) error {
	if h.ctx.Err() != nil {
		return ErrStopped
	}
	if h.self.ControllerOnly {
		return nil
	}
	for began, pause := time.Now(), new(backoff.Backoff); ; {
		resp, err := callUntilAnswered(ctx, h.link, func(from cluster.Sender) cluster.RequestFor[*cluster.ControlledShutdownResponse] {
			return &cluster.ControlledShutdownRequest{Sender: from}
		}, func() error { return h.checkVacancy(ctx) })
		if err != nil {
			return err
		}
		if time.Since(began) >= catchUpTimeout || !h.mayCatchUp(resp.Remaining) || !pause.Wait(ctx) {
			return h.awaitMoves(ctx, resp.Remaining)
		}
	}
}

// checkVacancy returns an error if there is no controller, and no point in waiting for one.
func (h handover) checkVacancy(ctx context.Context) error {
	registered, vacantSince := h.link.registrar.current.load(), h.link.locator.claim.load().vacantSince
	if registered.inDoubt() || vacantSince.IsZero() {
		return nil
	}
	if ids, err := registered.session.RegisteredIDs(ctx); err == nil && slices.Equal(ids, []cluster.BrokerID{h.self.ID}) {
		return errAlone
	}
	if time.Since(later(vacantSince, h.store.LastGap())) >= vacancyTimeout {
		return cluster.ErrNotController.Errorf("the cluster has had no controller for %v", vacancyTimeout)
	}
	return nil
}

// mayCatchUp reports whether any of the partitions has a follower that is up.
func (h handover) mayCatchUp(partitions []cluster.TopicPartition) bool {
	s := h.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	snap, step := s.metadata.load(), s.stepper()
	for _, tp := range partitions {
		step.next()
		r := s.replica(tp)
		if r == nil {
			continue
		}
		for _, id := range r.state.list(replicaList) {
			if _, ok := snap.joinable(tp, id); ok && id != h.self.ID {
				return true
			}
		}
	}
	return false
}

// awaitMoves waits until the handler has been told of every leadership that has moved.
func (h handover) awaitMoves(ctx context.Context, remaining []cluster.TopicPartition) error {
	stays := make(map[cluster.TopicPartition]bool, len(remaining))
	for _, tp := range remaining {
		stays[tp] = true
	}
	s := h.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	// keeps reports whether any replica that is to move passes the test.
	keeps := func(test func(*replica) bool) bool {
		for r := range s.all() {
			if !r.unmanaged && !stays[r.name()] && test(r) {
				return true
			}
		}
		return false
	}
	heard := func() bool {
		// Without metadata for this registration, it may lead partitions that it knows nothing of.
		return s.metadata.load().source.BrokerEpoch == h.link.registrar.current.load().epoch &&
			!keeps(func(r *replica) bool {
				return r.kind == Lead && (r.tenure != nil || len(r.state.list(replicaList)) > 1)
			})
	}
	released := func() bool { return !keeps(func(r *replica) bool { return r.tenure != nil && !r.tenure.dismissed }) }
	// Both let go of the lock, so more roles may be waiting when they return.
	switch deadline, _ := ctx.Deadline(); {
	case !s.await(ctx, movesTimeout, heard):
		return cluster.ErrTimedOut.Errorf("the leaders have moved, but this broker has not heard of it")
	case s.await(ctx, time.Until(deadline), func() bool { return s.outbox.drained() && released() && s.outbox.drained() }):
		return nil
	case !released():
		return cluster.ErrTimedOut.Errorf("the service has not finished with its shards")
	}
	return cluster.ErrTimedOut.Errorf("the leaders have moved, but the handler is still busy")
}

// led returns the partitions that the broker leads, sorted.
func (h handover) led() (partitions []cluster.TopicPartition) {
	s := h.replicas
	s.mu.Lock()
	for r := range s.all() {
		if r.kind == Lead {
			partitions = append(partitions, r.name())
		}
	}
	s.mu.Unlock()
	slices.SortFunc(partitions, cluster.TopicPartition.Compare)
	return slices.Compact(partitions)
}

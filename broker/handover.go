package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

const (
	// catchUpPatience is how long a handover waits for a live follower to join an
	// ISR, where that would give a partition somewhere to go.
	catchUpPatience = 2 * time.Second
	// vacancyPatience is how long a cluster may lack a controller before a handover
	// concludes that it has no candidate. An election takes milliseconds.
	vacancyPatience = 5 * time.Second
	// newsPatience bounds the wait for the moves to reach the handler.
	newsPatience = 10 * time.Second
)

var errAlone = errors.New("no other node is registered")

// HandOver has the controller move this broker's leaderships away, and waits
// until the handler has been told. It returns the partitions that the broker
// still leads, with an error too. It gives up when ctx ends, or after 30 s if ctx
// has no deadline.
func (b *Broker) HandOver(ctx context.Context) ([]cluster.TopicPartition, error) {
	m := b.Member
	ctx, release := m.patience(ctx)
	defer release()
	err := m.handOver(ctx)
	if errors.Is(err, errAlone) {
		err = nil
	} else if err != nil {
		err = fmt.Errorf("hand over the partitions: %w", err)
	}

	var led []cluster.TopicPartition
	m.mu.Lock()
	for r := range m.replicas() {
		if r.kind == Lead {
			led = append(led, r.name())
		}
	}
	m.mu.Unlock()
	slices.SortFunc(led, cluster.TopicPartition.Compare)
	return led, err
}

func (m *Member) handOver(ctx context.Context) error {
	if m.ctx.Err() != nil {
		return ErrStopped
	}
	if m.self.ControllerOnly {
		return nil
	}
	for began, pause := time.Now(), new(backoff); ; {
		resp, err := insist(ctx, m, func(from cluster.Sender) cluster.RequestFor[*cluster.ControlledShutdownResponse] {
			return &cluster.ControlledShutdownRequest{Sender: from}
		}, func() error { return m.withoutController(ctx) })
		if err != nil {
			return err
		}
		if time.Since(began) >= catchUpPatience || !m.mayCatchUp(resp.Remaining) || !sleep(ctx, pause.next()) {
			return m.awaitMoves(ctx, resp.Remaining)
		}
	}
}

// withoutController returns an error if there is no point in waiting for one.
func (m *Member) withoutController(ctx context.Context) error {
	m.mu.Lock()
	s, inDoubt, vacant := m.session, m.inDoubt(), m.claim.vacant
	m.mu.Unlock()
	switch {
	case inDoubt || vacant.IsZero():
		return nil
	case m.alone(ctx, s):
		return errAlone
	case time.Since(later(vacant, m.cfg.Sessions.LastGap())) >= vacancyPatience:
		return cluster.ErrNotController.Errorf("the cluster has had no controller for %v", vacancyPatience)
	}
	return nil
}

func (m *Member) alone(ctx context.Context, s *coord.Session) bool {
	_, ids, err := listRegistrations(ctx, s)
	return err == nil && slices.Equal(ids, []cluster.BrokerID{m.self.ID})
}

// mayCatchUp reports whether any of the partitions has a follower that is up.
func (m *Member) mayCatchUp(partitions []cluster.TopicPartition) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, tp := range partitions {
		r := m.replica(tp)
		if r == nil {
			continue
		}
		for _, id := range r.state.list(replicaList) {
			if _, ok := m.joinable(r, id); ok && id != m.self.ID {
				return true
			}
		}
	}
	return false
}

func (m *Member) awaitMoves(ctx context.Context, remaining []cluster.TopicPartition) error {
	stays := make(map[cluster.TopicPartition]bool, len(remaining))
	for _, tp := range remaining {
		stays[tp] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	heard := func() bool {
		if m.view.source.BrokerEpoch != m.epoch {
			return false // it may lead partitions that it knows nothing of
		}
		for r := range m.replicas() {
			// One that the controller has omitted is out of play, and will not move.
			if r.kind == Lead && !r.omitted && !r.quarantined && !stays[r.name()] && len(r.state.list(replicaList)) > 1 {
				return false
			}
		}
		return true
	}
	switch {
	case m.await(ctx, newsPatience, func() bool { return m.outbox.drained() && heard() }):
		return nil
	case heard():
		return cluster.ErrTimedOut.Errorf("the leaders have moved, but the handler is still busy")
	}
	return cluster.ErrTimedOut.Errorf("the leaders have moved, but this broker has not heard of it")
}

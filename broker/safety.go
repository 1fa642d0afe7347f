package broker

import (
	"errors"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/health"
)

// SafeToStop returns nil if this broker could stop now and leave each of its partitions with a
// leader and its min.insync.replicas. Otherwise the error names a partition that would suffer. It
// goes by this node's metadata, so it does not know of others that are about to be stopped.
func (m *Member) SafeToStop() error {
	if h := m.registrar.current.load(); !h.held || h.inDoubt() {
		return errors.New("this node is not registered, so its metadata may be out of date")
	}
	snap := m.metadata.load()
	if snap.source.ControllerEpoch == 0 {
		return errors.New("this node has not heard from a controller yet")
	}
	isSelf := func(id cluster.BrokerID) bool { return id == m.self.ID }
	for _, role := range m.Roles() {
		p, err := m.Partition(role.TopicPartition)
		if err != nil {
			continue // Its topic is being deleted.
		}
		if p.SingleOwner != nil {
			continue // Any node that serves it can take it.
		}
		stays := func(id cluster.BrokerID) bool {
			_, ok := snap.joinable(role.TopicPartition, id)
			return ok
		}
		switch least := m.settings.minISR(role.Topic, 1); health.OfStopping(p.Leader, p.ISR, least, isSelf, stays) {
		case health.Stranded:
			return fmt.Errorf("%v would have no leader", role.TopicPartition)
		case health.UnderMinimum:
			return fmt.Errorf("%v would have fewer than the %d replicas in sync that a write needs", role.TopicPartition, least)
		}
	}
	return nil
}

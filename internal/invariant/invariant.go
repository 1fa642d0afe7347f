// Package invariant checks what must hold of a cluster's stored state. It does
// no I/O: the simulation shows it every write, and a test on real servers shows
// it snapshots. Each error names the rule that is broken.
package invariant

import (
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
)

// The rules. Match them with [errors.Is].
var (
	ErrTwoControllers = errors.New("two controllers in one epoch")
	ErrTwoLeaders     = errors.New("two leaders in one leader epoch")
	ErrWentBack       = errors.New("an epoch went back")
	ErrUnclean        = errors.New("a leader from outside the ISR")
	ErrBadISR         = errors.New("an invalid ISR")
	ErrNotConverged   = errors.New("the cluster has not converged")
)

// Partition names a partition of one topic, apart from others of that name.
type Partition struct {
	cluster.TopicPartition
	TopicID cluster.TopicID
}

type leadership struct {
	Partition
	epoch cluster.LeaderEpoch
}

// Checker remembers what it has been shown. It is not safe for concurrent use.
type Checker struct {
	epoch       cluster.ControllerEpoch
	controllers map[cluster.ControllerEpoch]cluster.BrokerID
	leaders     map[leadership]cluster.BrokerID
	states      map[Partition]cluster.PartitionState
	// doubted has the partitions that the last snapshot showed as unsound.
	doubted map[Partition]cluster.PartitionEpoch
}

// New returns a checker that has seen nothing.
func New() *Checker {
	return &Checker{
		controllers: map[cluster.ControllerEpoch]cluster.BrokerID{},
		leaders:     map[leadership]cluster.BrokerID{},
		states:      map[Partition]cluster.PartitionState{},
	}
}

// Controller takes anyone's word, however late, that id was the controller in an epoch.
func (c *Checker) Controller(id cluster.BrokerID, epoch cluster.ControllerEpoch) error {
	if other, ok := c.controllers[epoch]; ok && other != id {
		return fmt.Errorf("%w: %d and %d in epoch %d", ErrTwoControllers, other, id, epoch)
	}
	c.controllers[epoch] = id
	return nil
}

// Leader takes anyone's word, however late, that id led p in an epoch.
func (c *Checker) Leader(p Partition, id cluster.BrokerID, epoch cluster.LeaderEpoch) error {
	if other, ok := c.leaders[leadership{p, epoch}]; ok && other != id {
		return fmt.Errorf("%w: %d and %d in epoch %d of %v", ErrTwoLeaders, other, id, epoch, p)
	}
	c.leaders[leadership{p, epoch}] = id
	return nil
}

// Epoch takes the stored controller epoch. Calls come in the store's order.
func (c *Checker) Epoch(epoch cluster.ControllerEpoch) error {
	if epoch < c.epoch {
		return fmt.Errorf("%w: the controller epoch, from %d to %d", ErrWentBack, c.epoch, epoch)
	}
	c.epoch = epoch
	return nil
}

// State takes a stored state. Calls come in the store's order, and may skip
// states; where none is skipped, an election is judged too. unclean says whether
// an unclean one may have been allowed.
func (c *Checker) State(p Partition, now cluster.PartitionState, unclean bool) error {
	was, known := c.states[p]
	c.states[p] = now
	err := Sound(p, now, unclean)
	if err == nil && known {
		err = Step(p, was, now)
	}
	if err != nil {
		return err
	}
	return c.Leader(p, now.Leader, now.LeaderEpoch)
}

// Sound checks one state by itself.
func Sound(p Partition, s cluster.PartitionState, unclean bool) error {
	switch {
	case cluster.ValidateReplicas(s.ISR) != nil, s.Leader != cluster.NoBroker && !slices.Contains(s.ISR, s.Leader):
		return fmt.Errorf("%w: %v has %+v", ErrBadISR, p, s)
	case s.Recovering && !unclean:
		return fmt.Errorf("%w: %v has %+v", ErrUnclean, p, s)
	}
	return nil
}

// Step checks a state against an earlier one. If none lies between them, it judges
// an election too.
func Step(p Partition, was, now cluster.PartitionState) error {
	var broken error
	switch {
	case now.PartitionEpoch < was.PartitionEpoch, now.LeaderEpoch < was.LeaderEpoch, now.ControllerEpoch < was.ControllerEpoch,
		now.PartitionEpoch == was.PartitionEpoch && !Same(now, was):
		broken = ErrWentBack
	case now.PartitionEpoch == was.PartitionEpoch+1 && now.Leader != cluster.NoBroker && !slices.Contains(was.ISR, now.Leader) && !now.Recovering:
		broken = ErrUnclean
	default:
		return nil
	}
	return fmt.Errorf("%w: %v went from %+v to %+v", broken, p, was, now)
}

// Same reports whether two states agree in what a broker acts on.
func Same(a, b cluster.PartitionState) bool {
	return a.Leader == b.Leader && a.LeaderEpoch == b.LeaderEpoch && a.PartitionEpoch == b.PartitionEpoch && slices.Equal(a.ISR, b.ISR)
}

// Within checks an ISR against the replicas that were stored at the same moment.
func Within(p Partition, isr, replicas []cluster.BrokerID) error {
	for _, id := range isr {
		if !slices.Contains(replicas, id) {
			return fmt.Errorf("%w: %v has ISR %v and replicas %v", ErrBadISR, p, isr, replicas)
		}
	}
	return nil
}

// Snapshot takes the store's contents as one reader saw them, later than in the
// call before. They need not be from one moment, so an ISR counts as outside its
// replicas only if two snapshots in a row show that of the same state, and
// m.Controller is ignored: give [Checker.Controller] a pair that belongs together.
func (c *Checker) Snapshot(m cluster.Metadata, unclean func(topic string) bool) error {
	errs := []error{c.Epoch(m.ControllerEpoch)}
	doubted := map[Partition]cluster.PartitionEpoch{}
	for name, p := range partitions(m) {
		errs = append(errs, c.State(name, p.PartitionState, unclean(name.Topic)))
		if err := Within(name, p.ISR, p.Replicas); err != nil {
			doubted[name] = p.PartitionEpoch
			if epoch, ok := c.doubted[name]; ok && epoch == p.PartitionEpoch {
				errs = append(errs, err)
			}
		}
	}
	c.doubted = doubted
	return errors.Join(errs...)
}

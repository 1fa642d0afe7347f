package regenttest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
)

const maxPoll = 100 * time.Millisecond

// Await calls check until it returns nil. If the context or the cluster's
// patience ends first, the error has what check last said, and [Cluster.Dump].
func (c *Cluster) Await(ctx context.Context, check func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, c.cfg.Patience)
	defer cancel()
	var last error
	for pause := 2 * time.Millisecond; bounded.Err() == nil; pause = min(pause*3/2, maxPoll) {
		began := time.Now()
		err := check(bounded)
		if err == nil {
			return nil
		}
		if last == nil || bounded.Err() == nil { // one that was cut short says little
			last = err
		}
		select {
		case <-time.After(max(pause, time.Since(began))): // a costly check must leave the nodes their share
		case <-bounded.Done():
		}
	}
	err := fmt.Errorf("gave up waiting: %w", errors.Join(last, bounded.Err()))
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	c.dumped.Store(true)
	return fmt.Errorf("%w\n%s", err, c.Dump())
}

// AwaitController returns the node that the store names as controller, once it
// is active and no other node that is awake says so too.
func (c *Cluster) AwaitController(ctx context.Context) (id cluster.BrokerID, epoch cluster.ControllerEpoch, err error) {
	err = c.Await(ctx, func(ctx context.Context) (err error) {
		nodes := c.awake()
		if id, epoch, err = nodes.active(); err != nil {
			return err
		}
		d, err := c.client.Describe(ctx)
		if err != nil {
			return err
		}
		return confirmed(d, id, epoch)
	})
	return id, epoch, err
}

// AwaitSettled waits until the cluster has nothing left to do:
//
//   - one controller is active, and every node that is awake is registered;
//   - every partition with a live replica in sync has a leader, and an ISR of
//     all live replicas that are not held out or failed;
//   - no move or deletion is left that could finish;
//   - every node's metadata and roles are the store's, and its handler has
//     made ready the replicas that are in sync.
//
// A paused or crashed node keeps it waiting until that node's session ends.
func (c *Cluster) AwaitSettled(ctx context.Context) error { return c.Await(ctx, c.settled) }

//go:build chaos && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/invariant"
)

// await repeats check until it passes. If it never does, the nodes log their
// goroutines and the test ends.
func (r *run) await(what string, check func(context.Context) error) {
	for deadline := time.Now().Add(patience); ; r.pass(300 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(r.ctx, 3*sessionTimeout)
		err := check(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			for _, n := range r.nodes {
				_, _ = n.ask(askProfile)
			}
			r.t.Fatalf("%s did not happen in %v without faults: %v", what, patience, err)
		}
	}
}

// converged checks that the cluster is whole and at rest, that every node knows
// what the store holds, and whatever else is asked.
func (r *run) converged(also ...func(*client.Description) error) func(context.Context) error {
	return func(ctx context.Context) error {
		d, err := r.client.Describe(ctx)
		if err != nil {
			return err
		}
		for _, check := range append(also, atRest) {
			if err := check(d); err != nil {
				return err
			}
		}
		for _, n := range r.nodes {
			s, err := n.ask(askStatus)
			if err != nil {
				return err
			}
			if err = informed(n.id, s, d); err == nil {
				r.check(func(c *checker) { err = c.rolesAre(n.id, d) })
			}
			if err != nil {
				return fmt.Errorf("node %d: %w", n.id, err)
			}
		}
		return nil
	}
}

func atRest(d *client.Description) error {
	if len(d.Brokers) != nodeCount || slices.ContainsFunc(d.Brokers, func(b client.Broker) bool { return !b.Live }) {
		return errors.New("a broker is not registered")
	}
	if d.Controller == cluster.NoBroker {
		return errors.New("there is no controller")
	}
	for _, t := range d.Topics {
		if t.Deleting || t.Unreadable {
			return fmt.Errorf("topic %s is being deleted, or unreadable", t.Name)
		}
		for _, p := range t.Partitions {
			if client.Offline(&p) || client.Moving(&p) || len(p.ISR) != len(p.Replicas) {
				return fmt.Errorf("topic %s has partition %+v", t.Name, p)
			}
		}
	}
	return nil
}

func informed(id cluster.BrokerID, s status, d *client.Description) error {
	m := s.Metadata
	switch {
	case !s.Started || s.Problem != "":
		return fmt.Errorf("it has not started, or is unwell: %s", s.Problem)
	case s.Active != (d.Controller == id) || m.Controller != d.Controller || m.ControllerEpoch != d.ControllerEpoch:
		return fmt.Errorf("it follows controller %d of epoch %d (active itself: %t), not %d of %d",
			m.Controller, m.ControllerEpoch, s.Active, d.Controller, d.ControllerEpoch)
	case s.Epoch != d.Brokers[id-1].Epoch:
		return errors.New("the registration is not its own")
	case !slices.EqualFunc(m.Brokers, d.Brokers, func(a cluster.Broker, b client.Broker) bool { return a.ID == b.ID && a.Epoch == b.Epoch }):
		return fmt.Errorf("its brokers are %+v", m.Brokers)
	case len(m.Topics) != len(d.Topics):
		return fmt.Errorf("it lists %d topics, not %d", len(m.Topics), len(d.Topics))
	}
	for i, t := range d.Topics {
		if m.Topics[i].ID != t.ID || !slices.EqualFunc(m.Topics[i].Partitions, t.Partitions, samePartition) {
			return fmt.Errorf("it has %+v, and the store %+v", m.Topics[i], t.Topic)
		}
		if t.Name == tuned.Name && !maps.Equal(s.Settings, t.Settings) {
			return fmt.Errorf("it has settings %v, and the store %v", s.Settings, t.Settings)
		}
	}
	return nil
}

func samePartition(a, b cluster.Partition) bool {
	return invariant.Same(a.PartitionState, b.PartitionState) && slices.Equal(a.Replicas, b.Replicas) && len(a.Offline) == len(b.Offline)
}

// rolesAre checks that a node's handler was last told what the store holds, and
// to delete all else.
func (c *checker) rolesAre(id cluster.BrokerID, d *client.Description) error {
	left := maps.Clone(c.roles[id])
	for _, t := range d.Topics {
		for _, p := range t.Partitions {
			if tp := (cluster.TopicPartition{Topic: t.Name, Partition: p.ID}); slices.Contains(p.Replicas, id) {
				role := left[tp].Role
				if role.Kind == broker.Stop || role.TopicID != t.ID || role.Leader != p.Leader || role.LeaderEpoch != p.LeaderEpoch {
					return fmt.Errorf("its handler has %v as %+v, and the store as %+v", tp, role, p)
				}
				delete(left, tp)
			}
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("its handler was never told to delete %v", slices.Collect(maps.Keys(left)))
	}
	return nil
}

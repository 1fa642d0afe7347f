//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

const lastingPartitions = 6

// The lasting topics exist all through the run; the others for a round at most.
var (
	lasting = []string{"lasting-a", "lasting-b"}
	tuned   = cluster.Entity{Type: cluster.TopicEntity, Name: lasting[0]}
)

// operator asks for changes, and remembers those that were accepted in this round.
// A request that failed may have been carried out, or be yet.
type operator struct {
	*run
	random             *rand.Rand
	made, asked, acked int

	sizes   map[string]int // the least number of partitions
	deleted map[string]bool
	moved   map[cluster.TopicPartition][]cluster.BrokerID
	doubted map[cluster.TopicPartition][][]cluster.BrokerID
}

// work acts about once a second, until it is told to stop.
func (o *operator) work() (stop func()) {
	o.sizes, o.deleted = map[string]int{}, map[string]bool{}
	o.moved, o.doubted = map[cluster.TopicPartition][]cluster.BrokerID{}, map[cluster.TopicPartition][][]cluster.BrokerID{}
	actions := []func(context.Context) error{o.move, o.move, o.move, o.churn, o.churn, o.elect, o.tune}
	return every(o.ctx, 700*time.Millisecond, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
		defer cancel()
		o.asked++
		if actions[o.random.IntN(len(actions))](ctx) == nil {
			o.acked++
		}
	})
}

func (o *operator) move(ctx context.Context) error {
	m := cluster.Move{TopicPartition: cluster.TopicPartition{
		Topic: lasting[o.random.IntN(len(lasting))], Partition: cluster.PartitionID(o.random.IntN(lastingPartitions)),
	}}
	for _, i := range o.random.Perm(nodeCount)[:2+o.random.IntN(2)] {
		m.Replicas = append(m.Replicas, cluster.BrokerID(i+1))
	}
	_, err := o.client.Reassign(ctx, []cluster.Move{m}, client.Pace{})
	o.journal.add(entry{Note: fmt.Sprintf("move %v to %v: %v", m.TopicPartition, m.Replicas, err)})
	if err == nil {
		o.moved[m.TopicPartition] = m.Replicas
	} else {
		o.doubted[m.TopicPartition] = append(o.doubted[m.TopicPartition], m.Replicas)
	}
	return err
}

// churn creates, expands or deletes a topic.
func (o *operator) churn(ctx context.Context) error {
	names := slices.Sorted(maps.Keys(o.sizes))
	if len(names) < 2 {
		o.made++
		name := fmt.Sprint("passing-", o.made)
		_, err := o.client.CreateTopic(ctx, cluster.NewTopic{Name: name, Partitions: 2, ReplicationFactor: 2})
		if err == nil {
			o.sizes[name] = 2
		}
		return err
	}
	name := names[o.random.IntN(len(names))]
	if o.random.IntN(3) == 0 {
		_, err := o.client.ExpandTopic(ctx, cluster.Expansion{Name: name, Partitions: int32(o.sizes[name] + 1)})
		if err == nil {
			o.sizes[name]++
		}
		return err
	}
	delete(o.sizes, name)
	err := o.delete(ctx, name)
	o.deleted[name] = err == nil
	return err
}

func (o *operator) delete(ctx context.Context, name string) error {
	o.journal.add(entry{Doomed: name})
	_, err := o.client.DeleteTopic(ctx, name)
	return err
}

func (o *operator) elect(ctx context.Context) error {
	if o.random.IntN(2) == 0 {
		_, _, err := o.client.ElectController(ctx)
		return err
	}
	_, err := o.client.ElectLeaders(ctx, cluster.PreferredElection)
	return err
}

func (o *operator) tune(ctx context.Context) error {
	return o.client.ChangeSettings(ctx, cluster.SettingsChange{Entity: tuned, Edits: []cluster.Edit{{Key: "retention.ms", Value: fmt.Sprint(o.asked)}}})
}

// finished checks that the work which was accepted is done.
func (o *operator) finished(d *client.Description) error {
	stored := map[string][]cluster.Partition{}
	for _, t := range d.Topics {
		if stored[t.Name] = t.Partitions; o.deleted[t.Name] {
			return fmt.Errorf("deleted topic %s exists", t.Name)
		}
	}
	for name, size := range o.sizes {
		if len(stored[name]) < size {
			return fmt.Errorf("topic %s has %d of its %d partitions", name, len(stored[name]), size)
		}
	}
	for _, name := range lasting {
		if len(stored[name]) != lastingPartitions {
			return fmt.Errorf("topic %s has %d partitions", name, len(stored[name]))
		}
	}
	for tp, target := range o.moved {
		is := func(replicas []cluster.BrokerID) bool {
			return slices.Equal(replicas, stored[tp.Topic][tp.Partition].Replicas)
		}
		if !is(target) && !slices.ContainsFunc(o.doubted[tp], is) {
			return fmt.Errorf("%v was to move to %v, and is on %v", tp, target, stored[tp.Topic][tp.Partition].Replicas)
		}
	}
	return nil
}

// tidy deletes all but the lasting topics, and fails while any is left.
func (o *operator) tidy(ctx context.Context) error {
	d, err := o.client.Describe(ctx)
	if err != nil {
		return err
	}
	for _, t := range d.Topics {
		if !slices.Contains(lasting, t.Name) {
			if err = fmt.Errorf("topic %s is left", t.Name); !t.Deleting {
				_ = o.delete(ctx, t.Name) // the next look shows what came of it
			}
		}
	}
	return err
}

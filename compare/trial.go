package compare

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/regenttest"
)

const topicSize = 100

// Workload is a named piece of work.
type Workload struct {
	Name string
	// About says what is timed, from when and until when.
	About string
	// Sized workloads run at each of the study's sizes, and the others once.
	Sized bool
	// Run prepares, times the work with [Trial.Time] or [Trial.TimeUntil], and checks how
	// it ended. It may take several samples. After an error none of them counts.
	Run func(context.Context, *Trial) error
}

// Trial is one run of a workload on one store. Its methods are for one goroutine.
type Trial struct {
	// Store is an empty root, with the study's delay. Sessions on it end with the trial.
	Store *coord.Store
	// Size is the number of partitions, or 0 unless the workload is sized.
	Size int
	// Rand gives the same numbers on every store.
	Rand *rand.Rand

	cfg        Config
	repetition int
	meter      meter
	line       measure.Line
	cluster    *regenttest.Cluster
	samples    []Sample
	// detectFailures is set before the cluster starts.
	detectFailures bool
}

// Time takes one sample: how long work lasts, and what it asks of the store.
func (t *Trial) Time(work func() error) error {
	return t.sample(func() (time.Time, error) {
		err := work()
		return time.Now(), err
	})
}

// sample times work, which returns the moment at which it was done.
func (t *Trial) sample(work func() (time.Time, error)) error {
	t.meter.start()
	began := time.Now()
	end, err := work()
	usage := t.meter.stop()
	if err == nil && end.Before(began) {
		err = errors.New("the work was done before it was triggered")
	}
	if err == nil {
		t.samples = append(t.samples, Sample{Repetition: t.repetition, Time: end.Sub(began), Usage: usage})
	}
	return err
}

// Cluster returns the trial's cluster, and starts it on the first call: the study's
// brokers, two controller-only nodes, and Size partitions in topics of 100, all settled.
// It is closed with the trial, which fails unless the cluster has settled again.
func (t *Trial) Cluster(ctx context.Context) (*regenttest.Cluster, error) {
	if t.cluster != nil {
		return t.cluster, nil
	}
	topics, err := t.startEmpty(ctx)
	if err != nil {
		return nil, err
	}
	c, err := t.controller(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.create(ctx, topics); err != nil {
		return nil, err
	}
	return t.cluster, t.cluster.AwaitSettled(ctx)
}

// startEmpty starts the cluster, and returns the topics that it is to have.
func (t *Trial) startEmpty(ctx context.Context) (topics []cluster.Topic, err error) {
	o := t.cfg
	t.cluster, err = regenttest.New(ctx, regenttest.Config{
		Store: t.Store, Layout: o.Layout, Brokers: o.Brokers, Controllers: 2, TCP: true, DetectFailures: t.detectFailures, Patience: o.Patience, Logger: o.Logger,
		Handler: func(cluster.BrokerID) broker.Handler { return broker.Dataless{} },
		Configure: func(c *regent.Config) {
			c.SessionTimeout = steadyTimeout
			c.Transport = t.line.Transport(c.ID, kafkawire.New(kafkawire.Config{}))
			c.Controller = controller.Options{DisableAutoRebalance: true, MaxBatch: o.Batch, Placement: o.Policy.Placement, Leaders: o.Policy.Leaders}
		},
	})
	if err != nil {
		return nil, err
	}
	var brokers []cluster.Broker
	for _, id := range t.brokers() {
		brokers = append(brokers, cluster.Broker{ID: id})
	}
	for left := t.Size; left > 0; left -= topicSize {
		topic := cluster.Topic{Name: fmt.Sprintf("topic-%06d", len(topics))}
		lists, err := fsm.Place(o.Policy.Placement, fsm.Placement{
			Topic: topic.Name, Brokers: brokers, Partitions: min(left, topicSize), ReplicationFactor: o.ReplicationFactor,
			Start: t.Rand.IntN(o.Brokers), Shift: t.Rand.IntN(o.Brokers),
		})
		if err != nil {
			return nil, err
		}
		for i, replicas := range lists {
			topic.Partitions = append(topic.Partitions, cluster.Partition{ID: cluster.PartitionID(i), Assignment: cluster.Assignment{Replicas: replicas}})
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

// brokers lists the running brokers.
func (t *Trial) brokers(except ...cluster.BrokerID) []cluster.BrokerID {
	return slices.DeleteFunc(t.cluster.Running(), func(id cluster.BrokerID) bool {
		return id >= regenttest.FirstController || slices.Contains(except, id)
	})
}

// topics returns what a settled cluster holds.
func (t *Trial) topics() []cluster.Topic { return t.cluster.Node(t.brokers()[0]).Metadata().Topics }

// TimeUntil takes one sample on the trial's cluster: from the call of trigger until every
// broker but the dying ones has heard, of each partition, a state for which reached is true.
// It then checks that the store has such states too. The function is called from many goroutines,
// for each partition in each message, and must be quick.
func (t *Trial) TimeUntil(ctx context.Context, reached func(topic string, p *cluster.Partition) bool, trigger func() error, dying ...cluster.BrokerID) error {
	if t.cluster == nil || len(t.brokers(dying...)) == 0 {
		return errors.New("no broker is left to hear of the result, or Cluster was not called")
	}
	if err := t.cluster.AwaitSettled(ctx); err != nil {
		return err
	}
	g := measure.Goal{Topics: measure.Short(t.topics(), reached), Reached: reached, Metadata: t.brokers(dying...)}
	return t.race(ctx, g, trigger)
}

// race times a trigger to its goal, and checks the goal in the store.
func (t *Trial) race(ctx context.Context, g measure.Goal, trigger func() error) error {
	if len(g.Topics) == 0 {
		return errors.New("no partition has to change")
	}
	race := t.line.Expect(g)
	runtime.GC() // so that no sample pays for the garbage of its preparation
	err := t.sample(func() (time.Time, error) {
		if err := trigger(); err != nil {
			return time.Time{}, err
		}
		return race.Wait(ctx)
	})
	if err != nil {
		return err
	}
	stored, err := t.cluster.Client().Describe(ctx)
	if err != nil {
		return err
	}
	missing := map[cluster.TopicPartition]bool{}
	for _, tp := range measure.Names(g.Topics) {
		missing[tp] = true
	}
	for _, topic := range stored.Topics {
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			tp := cluster.TopicPartition{Topic: topic.Name, Partition: p.ID}
			if delete(missing, tp); !g.Reached(topic.Name, p) {
				return fmt.Errorf("wrong end state: the store has %v on %v, with leader %d and ISR %v", tp, p.Replicas, p.Leader, p.ISR)
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("wrong end state: the store lacks %d partitions", len(missing))
	}
	return nil
}

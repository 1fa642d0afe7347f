//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/interop/kafkatest"
)

type ids = []cluster.BrokerID

// regentID is that of Regent's controller, where it governs Kafka's brokers.
const regentID cluster.BrokerID = 900

// rig administers a cluster through Regent's client, whichever controller it has.
type rig struct {
	*client.Client
	t     *testing.T
	store *coord.Store
}

func newRig(t *testing.T, store *coord.Store) *rig {
	c, err := client.Connect(t.Context(), store, client.Config{Timeout: kafkatest.Patience, ElectionWait: kafkatest.Patience})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return &rig{Client: c, t: t, store: store}
}

func (r *rig) startNode(cfg regent.Config) *regent.Node {
	r.t.Helper()
	cfg.Listen, cfg.SessionTimeout = "127.0.0.1:0", time.Minute
	cfg.Controller.DisableAutoRebalance = true
	cfg.Logger = hclog.New(&hclog.LoggerOptions{Name: fmt.Sprint("regent-", cfg.ID), Level: hclog.Warn, Output: r.t.Output()})
	n, err := regent.Start(r.t.Context(), r.store, cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = n.Close() })
	return n
}

func (r *rig) create(topic string, assignment ...ids) {
	r.t.Helper()
	_, err := r.CreateTopic(r.t.Context(), cluster.NewTopic{Name: topic, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: assignment})
	require.NoError(r.t, err)
}

func (r *rig) move(tp cluster.TopicPartition, to ...cluster.BrokerID) {
	r.t.Helper()
	_, err := r.Reassign(r.t.Context(), []cluster.Move{{TopicPartition: tp, Replicas: to}}, client.Pace{})
	require.NoError(r.t, err)
}

func (r *rig) delete(topic string) {
	r.t.Helper()
	_, err := r.DeleteTopic(r.t.Context(), topic)
	require.NoError(r.t, err)
}

func (r *rig) describe(topics ...string) *client.Description {
	r.t.Helper()
	d, err := r.Describe(r.t.Context(), topics...)
	require.NoError(r.t, err)
	return d
}

func (r *rig) partition(tp cluster.TopicPartition) cluster.Partition {
	r.t.Helper()
	return r.describe(tp.Topic).Topics[0].Partitions[tp.Partition]
}

func (r *rig) hasTopic(name string) bool {
	return slices.ContainsFunc(r.describe().Topics, func(t client.Topic) bool { return t.Name == name })
}

// until waits for a condition, and shows the cluster if it never holds.
func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	kafkatest.Await(r.t, what, func() error {
		if holds() {
			return nil
		}
		return clusterState{r}
	})
}

type clusterState struct{ r *rig }

func (s clusterState) Error() string {
	d, err := s.r.Describe(context.Background())
	return fmt.Sprintf("the cluster is %+v (%v)", d, err)
}

func (r *rig) untilController(id cluster.BrokerID) {
	r.t.Helper()
	r.until(fmt.Sprint("node ", id, " is the controller"), func() bool {
		d, err := r.Describe(r.t.Context())
		return err == nil && d.Controller == id
	})
}

// untilState waits for a leader and an ISR, the latter in any order.
func (r *rig) untilState(tp cluster.TopicPartition, leader cluster.BrokerID, isr ...cluster.BrokerID) {
	r.t.Helper()
	r.until(fmt.Sprintf("%v has leader %d and ISR %v", tp, leader, isr), func() bool {
		p := r.partition(tp)
		return p.Leader == leader && !p.Recovering && sameSet(p.ISR, isr)
	})
}

func (r *rig) untilInSync(topic string) {
	r.t.Helper()
	r.until("every replica of "+topic+" is in sync", func() bool {
		return !slices.ContainsFunc(r.describe(topic).Topics[0].Partitions, func(p cluster.Partition) bool { return !sameSet(p.ISR, p.Replicas) })
	})
}

func (r *rig) untilMoved(tp cluster.TopicPartition, to ...cluster.BrokerID) {
	r.t.Helper()
	r.until(fmt.Sprintf("%v rests on %v", tp, to), func() bool {
		p := r.partition(tp)
		return !p.Moving() && slices.Equal(p.Replicas, to) && sameSet(p.ISR, to)
	})
}

func (r *rig) untilDeleted(topic string) {
	r.t.Helper()
	r.until(topic+" is deleted", func() bool { return !r.hasTopic(topic) })
}

// untilDropped waits until Kafka's brokers have no folder for a partition.
func (r *rig) untilDropped(tp cluster.TopicPartition, brokers ...*kafkatest.Broker) {
	r.t.Helper()
	r.until(fmt.Sprint("the data of ", tp, " is gone"), func() bool {
		return !slices.ContainsFunc(brokers, func(b *kafkatest.Broker) bool { return holds(b, tp) })
	})
}

func holds(b *kafkatest.Broker, tp cluster.TopicPartition) bool {
	_, err := os.Stat(filepath.Join(b.LogDir, tp.String()))
	return !errors.Is(err, os.ErrNotExist)
}

func sameSet(a, b ids) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func first(topic string) cluster.TopicPartition { return cluster.TopicPartition{Topic: topic} }

func restart(brokers ...*kafkatest.Broker) {
	for _, b := range brokers {
		b.Launch()
	}
	for _, b := range brokers {
		b.AwaitServing()
	}
}

//go:build interop

package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/interop/kafkatest"
)

// fleet is a cluster whose brokers are processes, Regent's or Kafka's. It is watched and
// steered through Kafka's protocol alone, so all kinds are measured alike.
type fleet struct {
	t       testing.TB
	members []*member
	// controller asks who that is.
	controller func() (cluster.BrokerID, error)
	topics     []cluster.Topic
	// singleOwner, if set, is the kind of all its topics.
	singleOwner *cluster.SingleOwner
}

type member struct {
	*kafkatest.Process
	id      cluster.BrokerID
	address string
	launch  func() *kafkatest.Process
}

// newFleet starts members with ids from 1. Unless it is told otherwise, it takes the first
// one's word for who the controller is.
func newFleet(t testing.TB, size int, describe func(cluster.BrokerID) (address string, launch func() *kafkatest.Process)) *fleet {
	f := &fleet{t: t}
	for id := range cluster.BrokerID(size) {
		m := &member{id: id + 1}
		m.address, m.launch = describe(m.id)
		f.members = append(f.members, m)
	}
	for _, m := range f.members {
		m.Process = m.launch()
	}
	f.controller = func() (cluster.BrokerID, error) {
		known, err := kafkatest.Call(t.Context(), f.members[0].address, &cluster.MetadataRequest{Topics: []cluster.TopicRef{}})
		if err != nil {
			return cluster.NoBroker, err
		}
		return known.Controller, nil
	}
	return f
}

func (f *fleet) active() (*member, error) {
	id, err := f.controller()
	if err != nil || id < 1 {
		return nil, errors.Join(errors.New("no controller is known"), err)
	}
	return f.members[id-1], nil
}

func (f *fleet) create(topics []cluster.Topic, settings cluster.Settings) {
	f.settle()
	req := &cluster.CreateTopicsRequest{}
	for _, t := range topics {
		topic := cluster.NewTopic{Name: t.Name, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Settings: settings}
		for _, p := range t.Partitions {
			topic.Assignment = append(topic.Assignment, p.Replicas)
		}
		if f.singleOwner != nil {
			topic.Partitions, topic.Assignment, topic.SingleOwner = int32(len(t.Partitions)), nil, f.singleOwner
		}
		req.Topics = append(req.Topics, topic)
	}
	controller, err := f.active()
	require.NoError(f.t, err)
	_, err = kafkatest.Call(f.t.Context(), controller.address, req)
	require.NoError(f.t, err)
	f.topics = topics
	f.settle()
}

// settle waits until every broker knows all the others, and has every partition in sync under
// its preferred leader.
func (f *fleet) settle() {
	kafkatest.Await(f.t, "the cluster is whole", func() error {
		err := f.checkWhole()
		if controller, unknown := f.active(); errors.Is(err, errNotPreferred) && unknown == nil {
			_, _ = kafkatest.Call(f.t.Context(), controller.address, &cluster.ElectLeadersRequest{Kind: cluster.PreferredElection}) // The next check judges it.
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // Asking more often would slow the recovery.
		}
		return err
	})
}

var errNotPreferred = errors.New("a partition is not led by its first replica")

func (f *fleet) checkWhole() error {
	if _, err := f.active(); err != nil {
		return err
	}
	for _, m := range f.members {
		known, err := kafkatest.Call(f.t.Context(), m.address, &cluster.MetadataRequest{})
		if err != nil {
			return err
		}
		if len(known.Brokers) != len(f.members) || len(known.Topics) != len(f.topics) {
			return fmt.Errorf("broker %d knows %d brokers and %d topics", m.id, len(known.Brokers), len(known.Topics))
		}
		if f.singleOwner != nil {
			if err := f.checkSpread(known.Topics); err != nil {
				return err
			}
			continue
		}
		if name := firstTopicWith(known.Topics, f.topics, func(p cluster.Partition) bool { return len(p.ISR) < replicaCount }); name != "" {
			return fmt.Errorf("broker %d has a short ISR in %s", m.id, name)
		}
		if firstTopicWith(known.Topics, f.topics, func(p cluster.Partition) bool { return p.Leader != p.Replicas[0] }) != "" {
			return errNotPreferred
		}
	}
	return nil
}

// firstTopicWith names the first wanted topic that is not known whole, or has a wrong partition.
func firstTopicWith(known, wanted []cluster.Topic, wrong func(cluster.Partition) bool) string {
	for _, want := range wanted {
		i := slices.IndexFunc(known, func(t cluster.Topic) bool { return t.Name == want.Name })
		if i < 0 || len(known[i].Partitions) != len(want.Partitions) || slices.ContainsFunc(known[i].Partitions, wrong) {
			return want.Name
		}
	}
	return ""
}

// choose returns the controller, or else the last other broker, which in KRaft is no voter.
// It first lets a random time pass, so that a fault hits no fixed point between two heartbeats.
func (f *fleet) choose(fault fault) *member {
	time.Sleep(300*time.Millisecond + rand.N(time.Second))
	f.settle()
	controller, err := f.active()
	require.NoError(f.t, err)
	switch last := len(f.members) - 1; {
	case fault.controller:
		return controller
	case f.members[last] == controller:
		return f.members[last-1]
	default:
		return f.members[last]
	}
}

// timeFailover signals a broker, and returns how long the others took to know new leaders.
func (f *fleet) timeFailover(victim *member, signal syscall.Signal) time.Duration {
	ctx, cancel := context.WithTimeout(f.t.Context(), callPatience)
	defer cancel()
	var conns []cluster.Conn
	for _, m := range f.members {
		if m != victim {
			conn, err := kafkawire.New(kafkawire.Config{}).Dial(ctx, m.address)
			require.NoError(f.t, err)
			defer func() { _ = conn.Close() }()
			conns = append(conns, conn)
		}
	}
	var askers errgroup.Group
	began := time.Now()
	victim.Signal(signal)
	for _, conn := range conns {
		askers.Go(func() error { return f.awaitLeaders(ctx, conn, victim.id, began) })
	}
	require.NoError(f.t, askers.Wait())
	return time.Since(began)
}

// awaitLeaders polls one broker. Polls take from the cores that the failover needs, so it asks
// about one topic until that is right, and pauses for 1% of the time so far, or 2 ms.
func (f *fleet) awaitLeaders(ctx context.Context, conn cluster.Conn, victim cluster.BrokerID, began time.Time) error {
	for left, asked := f.topics, 1; len(left) > 0; {
		req := &cluster.MetadataRequest{}
		for _, t := range left[:asked] {
			req.Topics = append(req.Topics, cluster.TopicRef{Name: t.Name})
		}
		known, err := cluster.Call(ctx, conn, req)
		if err != nil {
			return err
		}
		behind := firstTopicWith(known.Topics, left[:asked], func(p cluster.Partition) bool { return p.Leader == victim || p.Leader == cluster.NoBroker })
		if behind == "" {
			left = left[asked:]
			asked = len(left)
			continue
		}
		left, asked = left[slices.IndexFunc(left, func(t cluster.Topic) bool { return t.Name == behind }):], 1
		time.Sleep(max(2*time.Millisecond, time.Since(began)/100))
	}
	return nil
}

func (f *fleet) revive(victim *member, signal syscall.Signal) {
	if signal == syscall.SIGSTOP {
		victim.Signal(syscall.SIGCONT)
	} else {
		victim.Kill() // This waits for its end.
		victim.Process = victim.launch()
	}
	f.settle()
}

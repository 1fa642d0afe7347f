//go:build interop

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	idleFailover work = "idle-failover"
	busyFailover work = "busy-failover"
	wholeJob     work = "whole-job"
)

// victims are further brokers. Each leads one partition and holds nothing else, so its failover
// is the same work on an idle cluster and on a busy one.
var victims = []cluster.BrokerID{6, 7, 8, 9}

func ledBy(id cluster.BrokerID) cluster.Topic {
	return cluster.Topic{Name: fmt.Sprint("led-by-", id), Partitions: []cluster.Partition{{Assignment: cluster.Assignment{Replicas: []cluster.BrokerID{id, 1, 2}}}}}
}

// smallTopics returns topics of one partition, which go round the brokers.
func smallTopics(prefix string, n int) []cluster.Topic {
	rings, topics := plan(topicSize)[0].Partitions, make([]cluster.Topic, n)
	for i := range topics {
		topics[i] = cluster.Topic{Name: fmt.Sprintf("%s-%06d", prefix, i), Partitions: []cluster.Partition{{Assignment: rings[i%brokerCount].Assignment}}}
	}
	return topics
}

func failOverWhileDeleting(t testing.TB, p place, c run) {
	r, topics := p.rig(t), smallTopics("topic", c.size/topicSize)
	r.createAndWait(topics)
	r.failOverDuring(c, func() error { return r.deleteTopics(topics) }, r.progress(topics,
		func(t cluster.Topic) (string, string) {
			return layout.DeleteTopicPath(t.Name), layout.TopicPath(t.Name)
		}, false))
	r.awaitTopicCount(len(victims))
}

func failOverWhileCreating(t testing.TB, p place, c run, create func(*rig, []cluster.Topic) error) {
	r := p.rig(t)
	r.topics = plan(c.size)
	r.failOverDuring(c, func() error { return create(r, r.topics) }, r.progress(r.topics,
		func(t cluster.Topic) (string, string) {
			return layout.TopicPath(t.Name), layout.StatePath(t.Name, topicSize-1)
		}, true))
	kafkatest.Await(t, "all partitions have been created", func() error { return r.check(measure.Whole) })
	// The next run must not find a fuller store.
	r.standby.halt()
	r.active.halt()
	commit(t, r.session, removal(r.topics)...)
}

// progress returns a function that reads from the store how far a job has come, from 0 to 1. It
// looks at some topics from the first to the last. One counts half once its first node exists, and
// in full once its second does or, if that is not to exist, once it is gone.
func (r *rig) progress(topics []cluster.Topic, nodes func(cluster.Topic) (first, second string), toExist bool) func() float64 {
	const watched = 20
	var paths []string
	for i := range watched {
		first, second := nodes(topics[i*(len(topics)-1)/(watched-1)])
		paths = append(paths, first, second)
	}
	return func() (done float64) {
		read, err := r.session.GetMany(r.t.Context(), paths)
		require.NoError(r.t, err)
		for pair := range slices.Chunk(read, 2) {
			if pair[1].Exists == toExist {
				done++
			} else if pair[0].Exists {
				done += 0.5
			}
		}
		return done / watched
	}
}

// failOverDuring times the victims' failovers on the idle cluster, and then spread over a job. One
// counts as busy only if the store shows the job begun before the session's end, and unfinished after it.
func (r *rig) failOverDuring(c run, job func() error, progress func() float64) {
	r.startVictims()
	for _, id := range victims {
		r.createAndWait([]cluster.Topic{ledBy(id)})
	}
	for _, counted := range []bool{false, true} { // The first round warms up.
		for _, id := range victims {
			awaitQuiet(r.t, r.active.pid(), r.standby.pid())
			if took := r.finish(r.killLeader(id)); counted {
				c.record(idleFailover, took)
			}
		}
		r.startVictims()
		r.restoreVictims()
	}
	require.Zero(r.t, progress(), "the job's progress before its start")
	awaitQuiet(r.t, r.active.pid(), r.standby.pid())

	defer r.profile(c, wholeJob)()
	began, outcome := time.Now(), make(chan error, 1)
	go func() { outcome <- job() }()
	awaitProgress := func(least float64) {
		for done := progress(); done == 0 || done < least; done = progress() {
			select {
			case err := <-outcome:
				require.NoError(r.t, err)
				outcome <- nil
			default:
			}
			require.Less(r.t, time.Since(began), patience, "the job has stopped at %.0f%%", 100*done)
			time.Sleep(10 * time.Millisecond)
		}
	}
	for i, id := range victims {
		awaitProgress(float64(i) / float64(len(victims)))
		race, ended := r.killLeader(id)
		underWay := progress() < 1
		require.True(r.t, underWay || i > 0, "the job was over before the first session had ended; use a larger -size")
		if took := r.finish(race, ended); underWay {
			c.record(busyFailover, took)
		}
	}
	awaitProgress(1)
	c.record(wholeJob, time.Since(began).Seconds())
	require.NoError(r.t, <-outcome)
}

// killLeader ends a victim's session, and returns when that was. The race is over once the five
// brokers know the successor, and the partition's other replicas have their roles.
func (r *rig) killLeader(id cluster.BrokerID) (*measure.Race, time.Time) {
	others := r.live(victims...)
	return r.line.Expect(measure.Goal{Topics: []cluster.Topic{ledBy(id)}, Reached: measure.LedByOther(id), Metadata: others, Roles: others}), r.kill(id)
}

func (r *rig) startVictims() {
	for _, id := range victims {
		r.startBroker(id)
	}
	kafkatest.Await(r.t, "the controller knows the victims", func() error {
		for _, id := range victims {
			if _, known := r.brokers[1].Broker(id); !known {
				return fmt.Errorf("broker %d is not listed", id)
			}
		}
		return nil
	})
}

// restoreVictims gives each its partition back.
func (r *rig) restoreVictims() {
	for _, id := range victims {
		names := measure.Names([]cluster.Topic{ledBy(id)})
		kafkatest.Await(r.t, fmt.Sprint("broker ", id, " leads again"), func() error {
			if _, err := call(r, &cluster.ElectLeadersRequest{Kind: cluster.PreferredElection, Partitions: names}); err != nil {
				return err
			}
			for at, node := range r.brokers {
				if p, err := node.Partition(names[0]); err != nil || p.Leader != id {
					return fmt.Errorf("broker %d has %+v", at, p)
				}
			}
			return nil
		})
	}
}

// createAndWait returns how long it took until the brokers knew of all partitions.
func (r *rig) createAndWait(topics []cluster.Topic) float64 {
	race := r.line.Expect(measure.Goal{Topics: topics, Reached: measure.Whole, Metadata: r.live(), Roles: r.live()})
	began := time.Now()
	require.NoError(r.t, r.requestTopics(topics))
	return r.finish(race, began)
}

// requestTopics asks for all of the topics in one request.
func (r *rig) requestTopics(topics []cluster.Topic) error {
	req := &cluster.CreateTopicsRequest{}
	for _, t := range topics {
		wanted := cluster.NewTopic{Name: t.Name, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault}
		for _, p := range t.Partitions {
			wanted.Assignment = append(wanted.Assignment, p.Replicas)
		}
		req.Topics = append(req.Topics, wanted)
	}
	return firstRefusal(call(r, req))
}

// writeTopics makes the topics' nodes, as Kafka's brokers and old tools do.
func (r *rig) writeTopics(topics []cluster.Topic) error {
	var ops []coord.Op
	for _, t := range topics {
		ops = append(ops, topicOp(r.t, t))
	}
	return commitAll(r.t.Context(), r.session, ops)
}

func (r *rig) deleteTopics(topics []cluster.Topic) error {
	req := &cluster.DeleteTopicsRequest{}
	for _, t := range topics {
		req.Topics = append(req.Topics, cluster.TopicRef{Name: t.Name})
	}
	return firstRefusal(call(r, req))
}

func firstRefusal(resp *cluster.TopicsResponse, err error) error {
	if err != nil {
		return err
	}
	for _, result := range resp.Results {
		if result.Err != nil {
			return fmt.Errorf("topic %s: %w", result.Name, result.Err)
		}
	}
	return nil
}

func (r *rig) awaitTopicCount(n int) {
	kafkatest.Await(r.t, "the topics are gone", func() error {
		names, err := r.session.Children(r.t.Context(), layout.Topics)
		if err == nil && len(names) != n {
			err = fmt.Errorf("the store has %d topics, not %d", len(names), n)
		}
		return err
	})
}

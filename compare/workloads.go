package compare

import (
	"context"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/measure"
)

// Workloads returns the workloads that come with the package. Those on a cluster end when
// the result is stored, and every live broker has it in its metadata and its roles.
func Workloads() []Workload {
	return []Workload{
		{"election", "The winner's session ends, until one of two other candidates has won", false, election},
		{"broker-loss", "A broker's session ends, until it leads nothing and is in no ISR", true, against(brokerLoss)},
		{"crash", "A broker crashes and leaves its session behind, until it leads nothing and is in no ISR", true, detecting(against(brokerCrash))},
		{"controller-crash", "The controller and a broker crash and leave their sessions behind, until all partitions have live leaders", true, detecting(against(controllerCrash))},
		{"controlled-shutdown", "A broker asks to leave, until it leads nothing and is in no ISR", true, against(controlledShutdown)},
		{"preferred-election", "A restarted broker is to lead its partitions again, until it does", true, against(preferredElection)},
		{"takeover", "The sessions of the controller and a broker end, until all partitions have live leaders", true, against(takeover)},
		{"topic-creation", "Topics are asked for, until all partitions have leaders", true, topicCreation},
		{"reassignment", "All of a broker's replicas are to move to others, until they have", true, against(reassignment)},
		{"fenced-write", "One version-checked write behind the epoch's fence", false, fencedWrite},
		{"epoch-advance", "One advance of the epoch counter", false, epochAdvance},
		{"watch-delay", "One session writes a node, until another is notified", false, watchDelay},
		{"expiry", "A session's holder crashes, until another sees its node gone; the timeout is included", false, expiry},
	}
}

// scene is a settled cluster, with a broker that leads something.
type scene struct {
	*Trial
	controller controllerLink
	before     []cluster.Topic
	victim     cluster.BrokerID
}

func against(play func(context.Context, scene) error) func(context.Context, *Trial) error {
	return func(ctx context.Context, t *Trial) error {
		if _, err := t.Cluster(ctx); err != nil {
			return err
		}
		c, err := t.controller(ctx)
		if err != nil {
			return err
		}
		topics, i := t.topics(), t.Rand.IntN(t.Size)
		return play(ctx, scene{t, c, topics, topics[i/topicSize].Partitions[i%topicSize].Leader})
	}
}

// goal is for the victim's survivors.
func (s scene) goal(reached func(string, *cluster.Partition) bool) measure.Goal {
	return measure.Goal{Topics: measure.Short(s.topics(), reached), Reached: reached, Metadata: s.brokers(s.victim), Roles: s.brokers(s.victim)}
}

func brokerLoss(ctx context.Context, s scene) error {
	return s.race(ctx, s.goal(measure.RidOf(s.victim)), func() error { return s.cluster.Kill(ctx, s.victim) })
}

// detecting has the nodes of a workload judge each other by heartbeats.
func detecting(run func(context.Context, *Trial) error) func(context.Context, *Trial) error {
	return func(ctx context.Context, t *Trial) error {
		t.detectFailures = true
		return run(ctx, t)
	}
}

func brokerCrash(ctx context.Context, s scene) error {
	return s.crash(ctx, measure.RidOf(s.victim), s.victim)
}

func controllerCrash(ctx context.Context, s scene) error {
	return s.crash(ctx, measure.LedByOther(s.victim), s.controller.id, s.victim)
}

// crash starts the nodes again afterwards, since the cluster is not settled while their old
// sessions hold their registrations.
func (s scene) crash(ctx context.Context, reached func(string, *cluster.Partition) bool, ids ...cluster.BrokerID) error {
	if err := s.race(ctx, s.goal(reached), func() error { return s.cluster.Crash(ctx, ids...) }); err != nil {
		return err
	}
	return s.cluster.Start(ctx, ids...)
}

func takeover(ctx context.Context, s scene) error {
	return s.race(ctx, s.goal(measure.LedByOther(s.victim)), func() error { return s.cluster.Kill(ctx, s.controller.id, s.victim) })
}

func controlledShutdown(ctx context.Context, s scene) error {
	req := &cluster.ControlledShutdownRequest{Sender: cluster.Sender{Broker: s.victim, BrokerEpoch: s.cluster.Node(s.victim).Epoch()}}
	g := s.goal(measure.RidOf(s.victim))
	g.Metadata = s.brokers()
	err := s.race(ctx, g, func() error {
		_, err := ask(ctx, s.controller, req)
		return err
	})
	if err != nil {
		return err
	}
	return s.cluster.Kill(ctx, s.victim)
}

func preferredElection(ctx context.Context, s scene) error {
	for _, step := range []func(context.Context, ...cluster.BrokerID) error{s.cluster.Kill, s.cluster.Start} {
		if err := step(ctx, s.victim); err != nil {
			return err
		}
		if err := s.cluster.AwaitSettled(ctx); err != nil {
			return err
		}
	}
	// Under any policy, a partition's first leader is the one that it prefers.
	first := byName(s.before)
	g := s.goal(func(topic string, p *cluster.Partition) bool { return p.Leader == first[topic][p.ID].Leader })
	g.Metadata, g.Roles = s.brokers(), s.brokers()
	req := &cluster.ElectLeadersRequest{Kind: cluster.PreferredElection, Partitions: measure.Names(g.Topics)}
	return s.race(ctx, g, func() error { return s.controller.change(ctx, req) })
}

func byName(topics []cluster.Topic) map[string][]cluster.Partition {
	partitions := make(map[string][]cluster.Partition, len(topics))
	for _, t := range topics {
		partitions[t.Name] = t.Partitions
	}
	return partitions
}

func reassignment(ctx context.Context, s scene) error {
	after, brokers := byName(s.before), s.brokers()
	g := s.goal(func(_ string, p *cluster.Partition) bool { return !slices.Contains(p.Replicas, s.victim) })
	var moves []cluster.Move
	for _, t := range g.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			spare := slices.DeleteFunc(slices.Clone(brokers), func(id cluster.BrokerID) bool { return slices.Contains(p.Replicas, id) })
			p.Replicas = slices.Clone(p.Replicas)
			p.Replicas[slices.Index(p.Replicas, s.victim)] = spare[s.Rand.IntN(len(spare))]
			after[t.Name][p.ID].Replicas = p.Replicas
			moves = append(moves, cluster.Move{TopicPartition: cluster.TopicPartition{Topic: t.Name, Partition: p.ID}, Replicas: p.Replicas})
		}
	}
	g.Metadata = brokers
	g.Reached = func(topic string, p *cluster.Partition) bool {
		return slices.Equal(p.Replicas, after[topic][p.ID].Replicas) && measure.Whole(topic, p)
	}
	return s.race(ctx, g, func() error {
		for some := range slices.Chunk(moves, 100_000) { // a request's size is bounded
			if err := s.controller.change(ctx, &cluster.ReassignRequest{Moves: some}); err != nil {
				return fmt.Errorf("start the moves: %w", err)
			}
		}
		return nil
	})
}

func topicCreation(ctx context.Context, t *Trial) error {
	topics, err := t.startEmpty(ctx)
	if err != nil {
		return err
	}
	c, err := t.controller(ctx)
	if err != nil {
		return err
	}
	g := measure.Goal{Topics: topics, Reached: measure.Whole, Metadata: t.brokers(), Roles: t.brokers()}
	return t.race(ctx, g, func() error { return c.create(ctx, topics) })
}

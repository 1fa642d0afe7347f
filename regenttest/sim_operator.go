package regenttest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

// simRiskyTopic is the one topic for which an operator allows unclean elections.
const simRiskyTopic = "risky"

// simTag is the setting whose value tells one request from all others.
const simTag = "sim.tag"

func simName(t cluster.Topic, p cluster.Partition) cluster.TopicPartition {
	return cluster.TopicPartition{Topic: t.Name, Partition: p.ID}
}

func (s *simRun) anyPartition(r *rand.Rand) (t cluster.Topic, p cluster.Partition, ok bool) {
	topics := s.ledger.Topics()
	if len(topics) == 0 {
		return t, p, false
	}
	t = pick(r, topics...)
	return t, pick(r, t.Partitions...), true
}

func (s *simRun) anyReplicas(r *rand.Rand, n int) []cluster.BrokerID {
	ids := slices.Clone(s.brokers)
	r.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids[:min(n, len(ids))]
}

// byRequest picks one of the two routes by which a change can arrive.
func byRequest(r *rand.Rand) bool { return r.IntN(3) > 0 }

// topicByRequest is byRequest for a change to a topic, which only Kafka's layout takes by hand.
func (s *simRun) topicByRequest(r *rand.Rand) bool {
	return byRequest(r) || s.cfg.Layout == cluster.LayoutCompact
}

// simAsk sends a request once, to the controller or now and then to the last one.
// It reports false if the outcome is unknown.
func simAsk[R cluster.Response](ctx context.Context, s *simRun, r *rand.Rand, req cluster.RequestFor[R]) (resp R, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, 2*simSession)
	defer cancel()
	conn, err := s.network.Dial(ctx, simAddress(s.ledger.Controller(pick(r, 0, 0, 0, 0, 0, 0, 1))))
	if err != nil {
		return resp, false
	}
	defer func() { _ = conn.Close() }() // the answer is in
	resp, err = cluster.Call(ctx, conn, req)
	return resp, err == nil
}

// byHand reports whether the store took an operator's write.
func (s *simRun) byHand(ctx context.Context, ops ...coord.Op) bool {
	_, err := s.hand.Commit(ctx, ops...)
	return err == nil
}

func (s *simRun) createTopic(ctx context.Context, r *rand.Rand) {
	s.create(ctx, r, pick(r, "a", "b", simRiskyTopic))
}

func (s *simRun) create(ctx context.Context, r *rand.Rand, name string) {
	tag := fmt.Sprintf("create-%x", r.Uint64())
	t := cluster.NewTopic{Name: name, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Settings: cluster.Settings{simTag: tag}}
	if name == simRiskyTopic {
		t.Settings[cluster.SettingUncleanElection] = strconv.FormatBool(r.IntN(2) == 0)
	}
	var doc layout.Topic
	factor := min(pick(r, 1, 2, 2, 3, 3), len(s.brokers))
	partitions := 1 + r.IntN(3)
	if s.options.MaxBatch == 1 && r.IntN(4) == 0 {
		partitions = 24 // more than the controller takes in one wave
	}
	for range partitions {
		replicas := s.anyReplicas(r, factor)
		t.Assignment, doc.Partitions = append(t.Assignment, replicas), append(doc.Partitions, cluster.Assignment{Replicas: replicas})
	}
	if !s.topicByRequest(r) {
		s.byHand(ctx, coord.Create(layout.TopicPath(name), layout.EncodeTopic(doc)))
		return
	}
	if r.IntN(2) == 0 {
		t.Partitions, t.ReplicationFactor, t.Assignment = int32(len(t.Assignment)), int32(factor), nil
	}
	if resp, ok := simAsk(ctx, s, r, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{t}}); ok && !errors.Is(resp.Results[0].Err, cluster.ErrTimedOut) {
		s.promises.add(func([]cluster.Topic) error {
			if refusal := resp.Results[0].Err; s.ledger.Created(tag) != (refusal == nil) {
				return fmt.Errorf("a wrong answer: creating topic %s was answered with %q, and the store shows the opposite", name, fmt.Sprint(refusal))
			}
			return nil
		})
	}
}

func (s *simRun) expandTopic(ctx context.Context, r *rand.Rand) {
	t, _, ok := s.anyPartition(r)
	if !ok || len(t.Partitions) > 3 {
		return
	}
	if s.topicByRequest(r) {
		total := len(t.Partitions) + 1
		resp, ok := simAsk(ctx, s, r, &cluster.CreatePartitionsRequest{Topics: []cluster.Expansion{{Name: t.Name, Partitions: int32(total)}}})
		if ok && resp.Results[0].Err == nil {
			s.promises.about(resp.Results[0].ID, func(t cluster.Topic) bool { return len(t.Partitions) >= total }, "its expansion")
		}
		return
	}
	node, err := s.hand.Get(ctx, layout.TopicPath(t.Name))
	if doc, cause := layout.DecodeTopic(node.Data); err == nil && cause == nil {
		doc.Partitions = append(doc.Partitions, cluster.Assignment{Replicas: s.anyReplicas(r, 2)})
		s.byHand(ctx, coord.Set(layout.TopicPath(t.Name), layout.EncodeTopic(doc), node.Version))
	}
}

func (s *simRun) deleteTopic(ctx context.Context, r *rand.Rand) {
	if t, _, ok := s.anyPartition(r); ok {
		s.remove(ctx, r, t.Name)
	}
}

func (s *simRun) remove(ctx context.Context, r *rand.Rand, name string) {
	if !byRequest(r) {
		s.byHand(ctx, coord.Create(layout.DeleteTopicPath(name), nil))
	} else if resp, ok := simAsk(ctx, s, r, &cluster.DeleteTopicsRequest{Topics: []cluster.TopicRef{{Name: name}}}); ok && resp.Results[0].Err == nil {
		// Only a move that cannot finish may hold it up, which the cluster's rest shows.
		s.promises.about(resp.Results[0].ID, func(t cluster.Topic) bool {
			return slices.ContainsFunc(t.Partitions, func(p cluster.Partition) bool { return p.Moving() })
		}, "its deletion")
	}
}

func (s *simRun) recreateTopic(ctx context.Context, r *rand.Rand) {
	if t, _, ok := s.anyPartition(r); ok {
		s.remove(ctx, r, t.Name)
		s.last(span(r, simSession))
		s.create(ctx, r, t.Name)
	}
}

func (s *simRun) move(ctx context.Context, r *rand.Rand) {
	if t, p, ok := s.anyPartition(r); ok {
		target := s.anyReplicas(r, 1+r.IntN(3))
		if p.Moving() && r.IntN(2) == 0 {
			target = nil
		}
		s.moveTo(ctx, r, t, p, target)
	}
}

// moveAndBack makes deletes race with the roles that follow them.
func (s *simRun) moveAndBack(ctx context.Context, r *rand.Rand) {
	if t, p, ok := s.anyPartition(r); ok {
		s.moveTo(ctx, r, t, p, s.anyReplicas(r, 1+r.IntN(2)))
		s.last(span(r, simSession))
		s.moveTo(ctx, r, t, p, pick(r, nil, p.Replicas, p.Replicas))
	}
}

func (s *simRun) moveTo(ctx context.Context, r *rand.Rand, t cluster.Topic, p cluster.Partition, target []cluster.BrokerID) {
	moves := []cluster.Move{{TopicPartition: simName(t, p), Replicas: target}}
	attempt := s.promises.beginMove(moves[0].TopicPartition)
	accepted, byNode := false, target != nil && !byRequest(r)
	if !byNode {
		resp, answered := simAsk(ctx, s, r, &cluster.ReassignRequest{Moves: moves})
		accepted = answered && resp.Results[0].Err == nil
		attempt.end()
	} else {
		// An entry of the plan node may be taken up at any later time, so it never ends.
		accepted = s.byHand(ctx, coord.Create(layout.ReassignPartitions, layout.EncodePlan(moves)))
	}
	if accepted && target != nil {
		s.promises.about(t.ID, func(t cluster.Topic) bool {
			return slices.Equal(t.Partitions[p.ID].Destination(), target) ||
				!attempt.undisputed() || s.ledger.Marked(t.ID) || byNode && s.reportedDropped(ctx, simName(t, p))
		}, fmt.Sprintf("the move of partition %d to %v", p.ID, target))
	}
}

// reportedDropped is how a plan node's entry is refused.
func (s *simRun) reportedDropped(ctx context.Context, tp cluster.TopicPartition) bool {
	node, err := s.hand.Get(ctx, layout.Report)
	report, cause := layout.DecodeReport(node.Data)
	return err == nil && cause == nil && slices.ContainsFunc(report.Dropped, func(n cluster.Note) bool { return n.Subject == tp.String() })
}

func (s *simRun) elect(ctx context.Context, r *rand.Rand) {
	t, p, ok := s.anyPartition(r)
	named := []cluster.TopicPartition{simName(t, p)}
	switch {
	case !ok:
	case t.Name == simRiskyTopic && r.IntN(3) > 0:
		simAsk(ctx, s, r, &cluster.ElectLeadersRequest{Kind: cluster.UncleanElection, Partitions: named})
	case byRequest(r):
		simAsk(ctx, s, r, &cluster.ElectLeadersRequest{Kind: cluster.PreferredElection, Partitions: pick(r, nil, named)})
	default:
		s.byHand(ctx, coord.Create(layout.PreferredElection, layout.EncodePartitionList(named)))
	}
}

func (s *simRun) changeSettings(ctx context.Context, r *rand.Rand) {
	t, _, ok := s.anyPartition(r)
	if !ok {
		return
	}
	change := cluster.SettingsChange{
		Entity: cluster.Entity{Type: cluster.TopicEntity, Name: t.Name},
		Edits:  []cluster.Edit{{Key: simTag, Value: fmt.Sprintf("change-%x", r.Uint64())}},
	}
	if t.Name == simRiskyTopic {
		change.Edits = append(change.Edits, cluster.Edit{Key: cluster.SettingUncleanElection, Value: strconv.FormatBool(r.IntN(3) > 0)})
	}
	if byRequest(r) {
		simAsk(ctx, s, r, &cluster.AlterSettingsRequest{Changes: []cluster.SettingsChange{change}})
	} else {
		s.ledger.Notef("settings by hand: %v", metastore.On(s.hand).ChangeSettings(ctx, &cluster.AlterSettingsRequest{Changes: []cluster.SettingsChange{change}}, nil))
	}
}

// shrinkISR has a leader drop a follower, as it would one that lags.
func (s *simRun) shrinkISR(ctx context.Context, r *rand.Rand) {
	t, p, ok := s.anyPartition(r)
	node := s.Node(p.Leader)
	if !ok || node == nil || s.service != nil {
		return
	}
	role, _ := node.Role(simName(t, p))
	var isr []cluster.ISRMember
	for _, id := range role.ISR {
		if id == role.Leader || r.IntN(3) == 0 {
			isr = append(isr, cluster.ISRMember{ID: id, Epoch: cluster.UnknownBrokerEpoch})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, simSession)
	defer cancel()
	_, err := node.ChangeISR(ctx, role, isr)
	s.ledger.Notef("node %d shrank the ISR of %v to %v: %v", node.ID(), role.TopicPartition, isr, err)
}

func (s *simRun) takeProducerIDs(ctx context.Context, r *rand.Rand) {
	ctx, cancel := context.WithTimeout(ctx, simSession)
	defer cancel()
	if node := s.Node(pick(r, s.brokers...)); node != nil {
		if first, count, err := node.ProducerIDs(ctx); err == nil && !s.promises.claimIDs(first, first+int64(count)) {
			s.ledger.Failf("producer ids were given out twice: %d from %d", count, first)
		}
	}
}

func (s *simRun) depose(ctx context.Context, r *rand.Rand) {
	s.byHand(ctx, pick(r, coord.Delete(layout.Controller, coord.AnyVersion), coord.Set(layout.Controller, []byte("-1"), coord.AnyVersion)))
}

func (s *simRun) unregister(ctx context.Context, r *rand.Rand) {
	s.byHand(ctx, coord.Delete(layout.BrokerPath(pick(r, s.brokers...)), coord.AnyVersion))
}

// retire declares a broker gone for good, which it will prove wrong.
func (s *simRun) retire(ctx context.Context, id cluster.BrokerID) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := s.client.RemoveBroker(ctx, id); err == nil {
		s.promises.movesVoid.Store(true)
	}
}

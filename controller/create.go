package controller

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// draft is a topic that has passed every check.
type draft struct {
	result   *cluster.TopicResult
	doc      layout.Topic
	settings cluster.Settings
}

// createTopics stores each topic's settings and node in one transaction. The
// end of the event gives the partitions their leaders.
func (r *reign) createTopics(req *cluster.CreateTopicsRequest) (cluster.Response, error) {
	// A broker that has just started must count, even if its watch is late.
	if err := errors.Join(r.refreshBrokers(), r.converge()); err != nil {
		return nil, err
	}
	results := make([]cluster.TopicResult, len(req.Topics))
	times := countNames(mapSlice(req.Topics, func(t cluster.NewTopic) string { return t.Name }))
	keys, budget := map[string]string{}, cluster.MaxRequestPartitions
	var drafts []draft
	for i, t := range req.Topics {
		result := &results[i]
		result.Name = t.Name
		var lists [][]cluster.BrokerID
		if result.Err = r.checkNewTopic(t, times[t.Name], keys); result.Err == nil {
			lists, result.Err = r.assignNewTopic(t, &budget)
		}
		if result.Err != nil {
			continue
		}
		keys[fsm.NameKey(t.Name)] = t.Name
		result.Partitions, result.ReplicationFactor = int32(len(lists)), int32(len(lists[0]))
		if req.ValidateOnly {
			continue
		}
		var err error
		if result.ID, err = cluster.NewTopicID(r.cfg.Random); err != nil {
			return nil, err
		}
		drafts = append(drafts, draft{result, layout.Topic{ID: result.ID, Partitions: assignments(lists)}, t.Settings})
	}
	return &cluster.TopicsResponse{Results: results}, r.storeDrafts(drafts)
}

func countNames(names []string) map[string]int {
	times := make(map[string]int, len(names))
	for _, name := range names {
		times[name]++
	}
	return times
}

func errListedTwice(name string) error {
	return cluster.ErrInvalidRequest.Errorf("topic %.260q is listed more than once", name)
}

func assignments(lists [][]cluster.BrokerID) []cluster.Assignment {
	return mapSlice(lists, func(replicas []cluster.BrokerID) cluster.Assignment {
		return cluster.Assignment{Replicas: slices.Clone(replicas)}
	})
}

// checkNewTopic is given the name keys of the request's earlier topics.
func (r *reign) checkNewTopic(t cluster.NewTopic, times int, keys map[string]string) error {
	if times > 1 {
		return errListedTwice(t.Name)
	}
	if err := t.Validate(); err != nil {
		return err
	}
	twin := keys[fsm.NameKey(t.Name)]
	if other := r.byKey[fsm.NameKey(t.Name)]; other != nil {
		twin = other.name
	}
	switch {
	case r.marked[t.Name] != nil:
		return cluster.ErrTopicExists.Errorf("topic %s is still being deleted", t.Name)
	case r.topics[t.Name] != nil:
		return cluster.ErrTopicExists.Errorf("topic %s already exists", t.Name)
	case twin != "":
		return cluster.ErrInvalidTopic.Errorf("topic %s collides with %s: names may not differ only in '.' and '_'", t.Name, twin)
	}
	return cluster.ValidateSettings(cluster.Entity{Type: cluster.TopicEntity, Name: t.Name}, t.Settings, r.cfg.ValidateSettings)
}

func (r *reign) assignNewTopic(t cluster.NewTopic, budget *int) ([][]cluster.BrokerID, error) {
	orDefault := func(given, fallback int32) int {
		if given == cluster.UseDefault {
			return int(fallback)
		}
		return int(given)
	}
	placement := fsm.Placement{
		Topic:             t.Name,
		Partitions:        orDefault(t.Partitions, r.cfg.DefaultPartitions),
		ReplicationFactor: orDefault(t.ReplicationFactor, r.cfg.DefaultReplicationFactor),
	}
	if len(t.Assignment) > 0 {
		placement.Partitions, placement.ReplicationFactor = len(t.Assignment), len(t.Assignment[0])
	}
	if err := r.checkRoom(placement, 0, budget); err != nil {
		return nil, err
	}
	if len(t.Assignment) > 0 {
		return t.Assignment, r.checkKnown(t.Assignment)
	}
	var draw [2]uint32
	if err := binary.Read(r.cfg.Random, binary.BigEndian, &draw); err != nil {
		return nil, fmt.Errorf("draw where placement starts: %w", err)
	}
	placement.Brokers = r.liveBrokers()
	n := uint32(max(1, len(placement.Brokers)))
	placement.Start, placement.Shift = int(draw[0]%n), int(draw[1]%n)
	return fsm.Place(r.cfg.Placement, placement)
}

// checkRoom refuses partitions that do not fit beside a topic's present weight,
// or in what is left of the request's budget, before any is allocated.
func (r *reign) checkRoom(p fsm.Placement, weight int, budget *int) error {
	weight += p.Partitions * fsm.Weight(p.ReplicationFactor)
	if err := fsm.CheckWeight(p.Topic, weight, p.ReplicationFactor, r.session.Limits().MaxValue); err != nil {
		return err
	}
	if p.Partitions > *budget {
		return cluster.ErrInvalidPartitions.Errorf("one request creates at most %d partitions", cluster.MaxRequestPartitions)
	}
	*budget -= p.Partitions
	return nil
}

// checkKnown refuses lists that name a broker which the cluster does not have. A
// broker that is only down is fine: its replicas wait for it.
func (r *reign) checkKnown(lists [][]cluster.BrokerID) error {
	for _, replicas := range lists {
		for _, id := range replicas {
			if m := r.members[id]; m == nil || m.standing.Presence == fsm.Retired {
				return cluster.ErrInvalidAssignment.Errorf("broker %d is not a broker of this cluster", id)
			}
		}
	}
	return nil
}

func (r *reign) liveBrokers() (brokers []cluster.Broker) {
	for _, id := range r.memberIDs() {
		if r.live(id) {
			brokers = append(brokers, r.members[id].Broker)
		}
	}
	return brokers
}

// storeDrafts writes the topics, many to a transaction. Those of a refused
// transaction are tried one by one, so that each gets its own answer.
func (r *reign) storeDrafts(drafts []draft) error {
	paths := mapSlice(drafts, func(d draft) string { return topicSettingsPath(d.result.Name) })
	leftovers, err := r.read(paths...)
	if err != nil {
		return err
	}
	var w writes
	groups := make([][]coord.Op, len(drafts))
	for i, d := range drafts {
		groups[i] = []coord.Op{
			coord.Create(layout.TopicPath(d.result.Name), layout.EncodeTopic(d.doc)),
			upsert(paths[i], layout.EncodeSettings(d.settings, ""), leftovers[i]),
		}
		w.add(groups[i]...)
	}
	refusals, err := r.commitAll(w)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(refusal, coord.ErrNoNode) }) {
		for _, folder := range []string{layout.Topics, path.Dir(paths[0])} { // someone has removed one
			if _, err := r.create(folder, nil); err != nil {
				return err
			}
		}
	}
	for i := range drafts {
		if refusals[i] != nil {
			if refusals[i], err = r.commit(groups[i]...); err != nil {
				return err
			}
		}
	}
	if err := r.loadTopics(mapSlice(drafts, func(d draft) string { return d.result.Name }), nil); err != nil {
		return err
	}
	for i, d := range drafts {
		// A write whose reply was lost is refused if it was stored and then edited.
		switch refusal, t := refusals[i], r.topics[d.result.Name]; {
		case refusal == nil, r.byID[d.doc.ID] != nil:
			r.noteDecision(d.result.Name, d.result.Name, fmt.Sprintf("created with %d partitions", d.result.Partitions))
		case t != nil && t.id.IsZero():
			*d.result = cluster.TopicResult{Name: d.result.Name, Err: errCannotTell(t)}
		case errors.Is(refusal, coord.ErrExists):
			*d.result = cluster.TopicResult{Name: d.result.Name, Err: cluster.ErrTopicExists.Errorf("topic %s already exists", d.result.Name)}
		default:
			*d.result = cluster.TopicResult{Name: d.result.Name, Err: cluster.ErrUnknown.Errorf("the store refused topic %s: %v", d.result.Name, refusal)}
		}
	}
	return nil
}

func errCannotTell(t *topic) error {
	return cluster.ErrTimedOut.Errorf("the change may have been stored, but %s has since become unreadable", t.fault)
}

// expandTopics adds partitions to topics' nodes.
func (r *reign) expandTopics(req *cluster.CreatePartitionsRequest) (cluster.Response, error) {
	results := make([]cluster.TopicResult, len(req.Topics))
	times := countNames(mapSlice(req.Topics, func(e cluster.Expansion) string { return e.Name }))
	budget := cluster.MaxRequestPartitions
	for i, e := range req.Topics {
		results[i] = cluster.TopicResult{Name: e.Name, Err: errListedTwice(e.Name)}
		if times[e.Name] > 1 {
			continue
		}
		var err error
		if results[i], err = r.expandTopic(e, req.ValidateOnly, &budget); err != nil {
			return nil, err
		}
	}
	return &cluster.TopicsResponse{Results: results}, nil
}

func (r *reign) expandTopic(e cluster.Expansion, validateOnly bool, budget *int) (cluster.TopicResult, error) {
	for round := 0; backOff(r.ctx, round) == nil; round++ {
		t, lists, refusal := r.assignExpansion(e, budget)
		if refusal != nil {
			return cluster.TopicResult{Name: e.Name, Err: refusal}, nil
		}
		result := cluster.TopicResult{Name: e.Name, ID: t.id, Partitions: e.Partitions, ReplicationFactor: int32(len(lists[0]))}
		if validateOnly {
			return result, nil
		}
		doc := t.document()
		doc.Partitions = append(doc.Partitions, assignments(lists)...)
		conflict, err := r.commit(coord.Set(layout.TopicPath(t.name), layout.EncodeTopic(doc), t.version))
		if err == nil {
			err = r.loadTopics([]string{t.name}, nil)
		}
		switch {
		case err != nil:
			return result, err
		case conflict == nil, t.hasAdded(doc.Partitions, len(lists)): // stored, its reply lost, and then edited
			r.noteDecision(t.name, t.name, fmt.Sprintf("expanded to %d partitions", e.Partitions))
			return result, nil
		case errors.Is(conflict, coord.ErrTooLarge):
			return cluster.TopicResult{Name: e.Name, Err: cluster.ErrInvalidPartitions.Errorf("the node of topic %s has no room left", t.name)}, nil
		case t.fault != "":
			return cluster.TopicResult{Name: e.Name, Err: errCannotTell(t)}, nil
		}
	}
	return cluster.TopicResult{}, r.ctx.Err()
}

// hasAdded reports whether t has the last n of the given partitions.
func (t *topic) hasAdded(all []cluster.Assignment, n int) bool {
	from := len(all) - n
	return len(t.partitions) >= len(all) &&
		slices.EqualFunc(t.partitions[from:len(all)], all[from:], func(p *partition, a cluster.Assignment) bool { return p.assignment().Equal(a) })
}

func (r *reign) assignExpansion(e cluster.Expansion, budget *int) (*topic, [][]cluster.BrokerID, error) {
	t, err := r.findTopic(e.Name)
	switch {
	case err != nil:
		return nil, nil, err
	case r.marked[e.Name] != nil:
		return nil, nil, cluster.ErrInvalidTopic.Errorf("topic %s is being deleted", e.Name)
	case t.moving > 0:
		return nil, nil, cluster.ErrReassignmentInProgress.Errorf("%d partitions of topic %s are being reassigned", t.moving, e.Name)
	}
	first := t.partitions[0].Replicas
	if err := e.Validate(len(t.partitions), len(first)); err != nil {
		return nil, nil, err
	}
	placement := fsm.Placement{
		Topic: e.Name, Brokers: r.liveBrokers(), First: cluster.PartitionID(len(t.partitions)),
		Partitions: int(e.Partitions) - len(t.partitions), ReplicationFactor: len(first),
	}
	if err := r.checkRoom(placement, t.weight(), budget); err != nil {
		return nil, nil, err
	}
	if len(e.Assignment) > 0 {
		return t, e.Assignment, r.checkKnown(e.Assignment)
	}
	placement.Start = fsm.ExpansionStart(placement.Brokers, first[0])
	placement.Shift = placement.Start
	lists, err := fsm.Place(r.cfg.Placement, placement)
	return t, lists, err
}

// weight is what the topic weighs whichever way its moves end.
func (t *topic) weight() (weight int) {
	for _, p := range t.partitions {
		weight += p.weight()
	}
	return weight
}

func (p *partition) weight() int {
	return fsm.Weight(max(len(p.Replicas)-len(p.Adding), len(p.unpacked().Destination())))
}

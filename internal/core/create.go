package core

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// creation creates and expands topics. It only stores their assignments: the new
// partitions are then read like any others, and reconciling gives them their leaders.
type creation struct{ c *Controller }

// growth is a request that adds partitions, to new topics or to existing ones.
type growth struct {
	*task
	validateOnly bool
	results      []cluster.TopicResult
	// todo has the indexes of the topics that are still to be stored.
	todo queue[int]
	// conflicts counts how often the store has refused each.
	conflicts map[int]int
	// budget is how many more partitions the request may add.
	budget int
	// draft checks a topic and returns its new assignment, with the number of partitions
	// that it adds. stored tells from the topic as it was read back whether it has that.
	draft  func(i int) (doc meta.TopicWrite, added int, err error)
	stored func(doc meta.TopicWrite, t *topic) bool
	kind   DecisionKind
}

func newGrowth(t *task, names []string, validateOnly bool) *growth {
	g := &growth{task: t, conflicts: map[int]int{}, validateOnly: validateOnly, results: make([]cluster.TopicResult, len(names)), budget: cluster.MaxRequestPartitions}
	times := make(map[string]int, len(names))
	for _, name := range names {
		times[name]++
	}
	for i, name := range names {
		if g.results[i].Name = name; times[name] > 1 {
			g.results[i].Err = cluster.ErrInvalidRequest.Errorf("topic %.260q is listed more than once", name)
		} else {
			g.todo.push(i)
		}
	}
	return g
}

// step stores the next few topics. The step after it waits until those have their leaders,
// so that a small request does not queue behind all the partitions of a large one.
func (g *growth) step() {
	c := g.c
	write := &meta.WriteTopics{}
	var indexes, added []int
	for n, partitions := 0, 0; g.todo.len() > 0 && n < topicsPerStep && partitions < c.stepSize(longStep); n++ {
		i := g.todo.pop()
		doc, count, err := g.draft(i)
		if err != nil {
			g.refuse(i, err)
			continue
		}
		g.budget, partitions = g.budget-count, partitions+len(doc.Assignments)
		g.results[i] = cluster.TopicResult{
			Name: doc.Name, ID: doc.ID, Partitions: int32(len(doc.Assignments)), ReplicationFactor: int32(len(doc.Assignments[len(doc.Assignments)-1].Replicas)),
		}
		if !g.validateOnly {
			write.Topics, indexes, added = append(write.Topics, doc), append(indexes, i), append(added, count)
		}
	}
	if g.validateOnly {
		c.dealer.reset() // It has counted shards that will not exist.
	}
	names := xslices.Map(write.Topics, func(doc meta.TopicWrite) string { return doc.Name })
	g.awaitTopics(names, func() {
		if g.todo.len() > 0 {
			g.step()
		} else {
			g.finish(&cluster.TopicsResponse{Results: g.results}, nil)
		}
	})
	if len(names) == 0 {
		return
	}
	if c.owners.topics == 0 && slices.ContainsFunc(write.Topics, func(doc meta.TopicWrite) bool { return doc.SingleOwner != nil }) {
		c.do(&meta.RaiseFormat{}, nil)
	}
	c.do(write, nil)
	c.loader.readTopics(names, func() {
		for n, i := range indexes {
			g.judge(i, write.Topics[n], added[n], write.Result[n].Err)
		}
	})
}

// maxConflicts ends the tries for a topic whose write is refused for a cause that reading again does not show.
const maxConflicts = 100

// judge settles the outcome of one topic. A write whose reply was lost shows as a conflict
// if it was stored and then edited, so the topic is asked too.
func (g *growth) judge(i int, doc meta.TopicWrite, added int, err error) {
	c := g.c
	switch t := c.topics.byName[doc.Name]; {
	case err == nil || t != nil && g.stored(doc, t):
		c.report.decisions.add(Decision{Kind: g.kind, Topic: doc.Name, Count: len(doc.Assignments)})
		if g.kind == Created {
			c.loader.list.grew(1)
		}
	case errors.Is(err, meta.ErrTooLarge):
		g.refuse(i, cluster.ErrInvalidPartitions.Errorf("the store has no room for the assignment of topic %s", doc.Name))
	case t != nil && t.quarantined:
		g.refuse(i, cluster.ErrTimedOut.Errorf("the change may have been stored, but %s has since become unreadable", c.cfg.Layout.Locate(t.key())))
	case g.conflicts[i] == maxConflicts:
		g.refuse(i, cluster.ErrUnknown.Errorf("the store keeps refusing to write %s or its settings", c.cfg.Layout.Locate(meta.Key{Kind: meta.TopicDoc, Topic: doc.Name})))
	default:
		g.conflicts[i]++
		g.budget += added
		g.todo.push(i)
	}
}

func (g *growth) refuse(i int, err error) {
	g.results[i] = cluster.TopicResult{Name: g.results[i].Name, Err: err}
}

// create stores each topic's assignment and settings, whole or not at all.
func (cr creation) create(t *task, req *cluster.CreateTopicsRequest) {
	g := newGrowth(t, xslices.Map(req.Topics, func(t cluster.NewTopic) string { return t.Name }), req.ValidateOnly)
	accepted := map[string]string{} // The request's topics, by their fsm.NameKey.
	g.kind = Created
	g.stored = func(doc meta.TopicWrite, t *topic) bool { return t.ID == doc.ID }
	g.draft = func(i int) (doc meta.TopicWrite, added int, err error) {
		wanted := req.Topics[i]
		doc.Name, doc.Settings, doc.SingleOwner = wanted.Name, wanted.Settings, wanted.SingleOwner
		if err = cr.checkNew(wanted, accepted); err == nil {
			doc.Assignments, err = cr.assignNew(wanted, g.budget)
		}
		if err == nil && !req.ValidateOnly {
			doc.ID, err = cluster.NewTopicID(cr.c.cfg.Random)
		}
		if err == nil {
			accepted[fsm.NameKey(wanted.Name)] = wanted.Name
		}
		return doc, len(doc.Assignments), err
	}
	// A broker that has just started must count, even if its watch is late.
	cr.c.members.due.set(cr.c.now)
	t.next = g.step
}

func (cr creation) checkNew(wanted cluster.NewTopic, accepted map[string]string) error {
	if err := wanted.Validate(); err != nil {
		return err
	}
	name, topics := wanted.Name, &cr.c.topics
	twin := accepted[fsm.NameKey(name)]
	if other := topics.byKey[fsm.NameKey(name)]; other != nil {
		twin = other.Name
	}
	switch t := topics.byName[name]; {
	case t != nil && t.marked:
		return cluster.ErrTopicExists.Errorf("topic %s is still being deleted", name)
	case t != nil:
		return cluster.ErrTopicExists.Errorf("topic %s already exists", name)
	case twin != "" && twin != name:
		return cluster.ErrInvalidTopic.Errorf("topic %s collides with %s: names may not differ only in '.' and '_'", name, twin)
	case wanted.SingleOwner != nil:
		if err := cr.c.owners.admit(); err != nil {
			return err
		}
	}
	return cluster.ValidateSettings(cluster.Entity{Type: cluster.TopicEntity, Name: name}, wanted.Settings, cr.c.cfg.ValidateSettings)
}

func (cr creation) assignNew(wanted cluster.NewTopic, budget int) ([]cluster.Assignment, error) {
	cfg := &cr.c.cfg
	orDefault := func(given, fallback int32) int {
		if given == cluster.UseDefault {
			return int(fallback)
		}
		return int(given)
	}
	placement := fsm.Placement{
		Topic:             wanted.Name,
		Partitions:        orDefault(wanted.Partitions, cfg.DefaultPartitions),
		ReplicationFactor: orDefault(wanted.ReplicationFactor, cfg.DefaultReplicationFactor),
	}
	if wanted.SingleOwner != nil {
		placement.ReplicationFactor = 1
	}
	if len(wanted.Assignment) > 0 {
		placement.Partitions, placement.ReplicationFactor = len(wanted.Assignment), len(wanted.Assignment[0])
	}
	return cr.assign(placement, wanted.SingleOwner, wanted.Assignment, 0, budget, func(p *fsm.Placement) error {
		var draw [2]uint32
		if err := binary.Read(cfg.Random, binary.BigEndian, &draw); err != nil {
			return fmt.Errorf("draw where placement starts: %w", err)
		}
		n := uint32(max(1, len(p.Brokers)))
		p.Start, p.Shift = int(draw[0]%n), int(draw[1]%n)
		return nil
	})
}

// expand adds partitions to topics.
func (cr creation) expand(t *task, req *cluster.CreatePartitionsRequest) {
	g := newGrowth(t, xslices.Map(req.Topics, func(e cluster.Expansion) string { return e.Name }), req.ValidateOnly)
	had := map[string]int{}
	g.kind = Expanded
	g.stored = func(doc meta.TopicWrite, t *topic) bool {
		from, to := had[doc.Name], len(doc.Assignments)
		return t.ID == doc.ID && len(t.partitions) >= to &&
			slices.EqualFunc(t.partitions[from:to], doc.Assignments[from:], func(p *partition, a cluster.Assignment) bool { return p.Assignment().Equal(a) })
	}
	g.draft = func(i int) (doc meta.TopicWrite, added int, err error) {
		topic, more, err := cr.assignMore(req.Topics[i], g.budget)
		if err != nil {
			return doc, 0, err
		}
		doc, had[topic.Name] = topic.document(), len(topic.partitions)
		doc.Assignments = append(doc.Assignments, more...)
		return doc, len(more), nil
	}
	g.step()
}

func (cr creation) assignMore(e cluster.Expansion, budget int) (*topic, []cluster.Assignment, error) {
	t, err := cr.c.topics.findTopic(e.Name)
	switch {
	case err != nil:
		return nil, nil, err
	case t.marked:
		return nil, nil, cluster.ErrInvalidTopic.Errorf("topic %s is being deleted", e.Name)
	case t.singleOwner != nil:
		return nil, nil, cluster.ErrInvalidPartitions.Errorf("topic %s has single owners, and keeps its count: with another, keys would change shards under their owners", e.Name)
	case t.counts[moving] > 0:
		return nil, nil, cluster.ErrReassignmentInProgress.Errorf("%d partitions of topic %s are being reassigned", t.counts[moving], e.Name)
	}
	first := t.partitions[0].Replicas
	if err := e.Validate(len(t.partitions), len(first)); err != nil {
		return nil, nil, err
	}
	placement := fsm.Placement{
		Topic: e.Name, First: cluster.PartitionID(len(t.partitions)), Partitions: int(e.Partitions) - len(t.partitions), ReplicationFactor: len(first),
	}
	more, err := cr.assign(placement, nil, e.Assignment, t.weight(), budget, func(p *fsm.Placement) error {
		p.Start = fsm.ExpansionStart(p.Brokers, first[0])
		p.Shift = p.Start
		return nil
	})
	return t, more, err
}

// assign checks the given lists, or without any places the partitions from where start
// says. Those that do not fit beside the topic's present weight, or in what is left of
// the request's budget, are refused before any is allocated.
func (cr creation) assign(p fsm.Placement, singleOwner *cluster.SingleOwner, lists [][]cluster.BrokerID, weight, budget int, start func(*fsm.Placement) error) ([]cluster.Assignment, error) {
	c := cr.c
	err := fsm.CheckWeight(p.Topic, weight+p.Partitions*fsm.Weight(p.ReplicationFactor), p.ReplicationFactor, c.cfg.Layout.MaxTopicSize())
	switch {
	case err != nil:
	case p.Partitions > budget:
		err = cluster.ErrInvalidPartitions.Errorf("one request creates at most %d partitions", cluster.MaxRequestPartitions)
	case len(lists) > 0:
		err = cr.checkKnown(lists)
	case singleOwner != nil:
		lists, err = c.dealer.place(p.Topic, p.Partitions)
	default:
		p.Brokers = c.members.live()
		if err = start(&p); err == nil {
			lists, err = fsm.Place(c.placement(), p)
		}
	}
	if err != nil {
		return nil, err
	}
	return xslices.Map(lists, func(replicas []cluster.BrokerID) cluster.Assignment { return cluster.Assignment{Replicas: replicas} }), nil
}

// checkKnown refuses lists that name a broker which the cluster does not have. A broker
// that is only down is fine: its replicas wait for it.
func (cr creation) checkKnown(lists [][]cluster.BrokerID) error {
	for _, replicas := range lists {
		for _, id := range replicas {
			if m := cr.c.members.byID[id]; m == nil || m.presence == fsm.Retired {
				return cluster.ErrInvalidAssignment.Errorf("broker %d is not a broker of this cluster", id)
			}
		}
	}
	return nil
}

// weight is what the topic weighs whichever way its moves end; see [fsm.Weight].
func (t *topic) weight() (weight int) {
	for _, p := range t.partitions {
		weight += p.weight()
	}
	return weight
}

func (p *partition) weight() int {
	return fsm.Weight(max(len(p.Replicas)-len(p.Adding), len(p.whole().Destination())))
}

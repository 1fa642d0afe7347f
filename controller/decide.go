package controller

import (
	"errors"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/layout"
)

// rule makes one kind of decision about a partition, or refuses to. It may be
// asked again about a partition that has changed in the store.
type rule func(fsm.Situation, *partition) (fsm.Decision, error)

func reconcile(s fsm.Situation, p *partition) (fsm.Decision, error) {
	if p.renew {
		return s.Renew(p.unpacked()), nil
	}
	return s.Reconcile(p.unpacked()), nil
}

// change is a decision on its way to the store.
type change struct {
	p *partition
	fsm.Decision
}

// decide applies a rule to each partition, none listed twice, and stores the
// decisions. Where the store holds something else than the context did, that is
// read and decided again. It returns the rule's refusals; why is the reason to
// give operators where the brokers' standing does not explain a change.
func (r *reign) decide(parts []*partition, why string, decideOne rule) (refused map[*partition]error, err error) {
	story := r.newStory(why)
	defer story.end()
	return r.decideWithin(story, parts, decideOne)
}

// decideWithin is decide, as one part of a longer story.
func (r *reign) decideWithin(story *story, parts []*partition, decideOne rule) (refused map[*partition]error, err error) {
	refused = map[*partition]error{}
	for round := 0; len(parts) > 0; round++ {
		if err := backOff(r.ctx, round-2); err != nil {
			return nil, err
		}
		epoch := r.epoch()
		var changes []change
		for _, p := range parts {
			if !p.topic.inPlay() {
				refused[p] = cluster.ErrUnknownTopicOrPartition.Errorf("topic %s is being deleted, or is unreadable", p.topic.name)
				continue
			}
			d, err := decideOne(r.situation(p, epoch), p)
			if err != nil {
				refused[p] = err
			} else if d.WriteState || d.WriteAssignment {
				if changes == nil {
					changes = make([]change, 0, min(len(parts), 1<<16))
				}
				changes = append(changes, change{p, d})
			}
		}
		if parts, err = r.store(changes, story); err != nil {
			return nil, err
		}
	}
	return refused, nil
}

// store writes states and then assignments, and takes into the context what the
// store took. It returns the other partitions, freshly read.
func (r *reign) store(changes []change, story *story) (again []*partition, err error) {
	stored, again, err := r.storeStates(changes, story)
	if err != nil {
		return nil, err
	}
	unassigned, err := r.storeAssignments(stored, story)
	if err != nil {
		return nil, err
	}
	if again = append(again, unassigned...); len(again) == 0 {
		return nil, nil
	}
	r.log.Debug("the store had changed; deciding again", "partitions", len(again))
	names := mapSlice(again, func(p *partition) string { return p.topic.name })
	slices.Sort(names)
	if err := r.loadTopics(slices.Compact(names), nil); err != nil {
		return nil, err
	}
	return again, r.readStates(again)
}

// storeStates returns the changes that now need only their assignment stored,
// and the partitions whose transaction was refused.
func (r *reign) storeStates(changes []change, story *story) (assignments []*change, refused []*partition, err error) {
	if err := r.makeFolders(changes); err != nil {
		return nil, nil, err
	}
	w := writes{ops: make([]coord.Op, 0, len(changes))}
	for i := range changes {
		c := &changes[i]
		if !c.WriteState {
			continue
		}
		p, data := c.p, layout.EncodeState(c.Next.PartitionState, c.p.extra)
		switch {
		case p.stored:
			w.add(coord.Set(p.statePath(), data, coord.Version(p.PartitionEpoch)))
		case p.hasNode:
			w.add(coord.Create(p.statePath(), data))
		default:
			w.add(coord.Create(layout.PartitionPath(p.topic.name, p.ID), nil), coord.Create(p.statePath(), data))
		}
	}
	refusals, err := r.commitAll(w)
	if err != nil {
		return nil, nil, err
	}
	for i := range changes {
		c := &changes[i]
		if c.WriteState {
			refusal := refusals[0]
			if refusals = refusals[1:]; refusal != nil {
				r.faultIfTooLarge(c.p.topic, c.p.statePath(), refusal)
				refused = append(refused, c.p)
				continue
			}
			story.stateChanged(c)
			r.takeState(c)
		}
		if c.WriteAssignment {
			assignments = append(assignments, c)
		}
	}
	return assignments, refused, nil
}

func (r *reign) takeState(c *change) {
	p, next := c.p, c.Next.PartitionState
	next.PartitionEpoch = 0
	if p.stored {
		next.PartitionEpoch = p.PartitionEpoch + 1
	}
	if next.LeaderEpoch != p.LeaderEpoch || !p.hasState() {
		p.newRoles, p.renew = true, false
	}
	p.setState(next, p.extra)
	p.hasNode, p.stored = true, true
	r.touch(p)
}

// makeFolders creates the parents that first states need. A refusal shows again
// when the states are written, and is dealt with there.
func (r *reign) makeFolders(changes []change) error {
	var w writes
	for i := range changes {
		if t := changes[i].p.topic; changes[i].WriteState && !t.hasFolder {
			t.hasFolder = true
			w.add(coord.Create(layout.PartitionsPath(t.name), layout.EncodeKeptID(t.id)))
		}
	}
	_, err := r.commitAll(w)
	return err
}

// storeAssignments rewrites each topic's node once, and returns the partitions
// whose transaction was refused.
func (r *reign) storeAssignments(changes []*change, story *story) (refused []*partition, err error) {
	var topics []*topic
	byTopic := map[*topic][]*change{}
	for _, c := range changes {
		if byTopic[c.p.topic] == nil {
			topics = append(topics, c.p.topic)
		}
		byTopic[c.p.topic] = append(byTopic[c.p.topic], c)
	}
	var w writes
	for _, t := range topics {
		doc := t.document()
		for _, c := range byTopic[t] {
			doc.Partitions[c.p.ID] = c.Next.Assignment
		}
		w.add(coord.Set(layout.TopicPath(t.name), layout.EncodeTopic(doc), t.version))
	}
	refusals, err := r.commitAll(w)
	if err != nil {
		return nil, err
	}
	for i, t := range topics {
		if refusals[i] != nil {
			r.faultIfTooLarge(t, layout.TopicPath(t.name), refusals[i])
			refused = append(refused, mapSlice(byTopic[t], func(c *change) *partition { return c.p })...)
			continue
		}
		t.version++
		for _, c := range byTopic[t] {
			story.assignmentChanged(c)
			c.p.assign(c.Next.Assignment)
			r.unsettle(c.p) // the new replicas may be able to lead it
		}
	}
	return refused, nil
}

// faultIfTooLarge takes a topic out of play if no fresh read can make its write
// succeed. Only a node that someone else has filled to the brim gets here.
func (r *reign) faultIfTooLarge(t *topic, path string, refusal error) {
	if errors.Is(refusal, coord.ErrTooLarge) {
		r.fault(t, path, refusal)
		t.overfull = true
	}
}

func (t *topic) document() layout.Topic {
	return layout.Topic{
		ID:         t.id,
		Partitions: mapSlice(t.partitions, (*partition).assignment),
		Extra:      t.extra,
	}
}

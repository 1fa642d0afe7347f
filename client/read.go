package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// reader decodes the store's nodes. One that cannot be parsed becomes a note,
// never an error.
type reader struct {
	s          *coord.Session
	unreadable []cluster.Note
}

// read is inCluster with a fresh reader for each attempt.
func read[T any](ctx context.Context, c *Client, work func(context.Context, *reader) (T, error)) (T, error) {
	return inCluster(ctx, c, func(ctx context.Context, s *coord.Session) (T, error) { return work(ctx, &reader{s: s}) })
}

func (r *reader) note(topic, path string, err error) {
	r.unreadable = append(r.unreadable, cluster.Note{Topic: topic, Subject: path, Text: err.Error()})
}

// children treats a missing folder as empty.
func (r *reader) children(ctx context.Context, path string) ([]string, error) {
	names, err := r.s.Children(ctx, path)
	if errors.Is(err, coord.ErrNoNode) {
		return nil, nil
	}
	return names, err
}

// getAll reads the node of each item.
func getAll[T any](ctx context.Context, r *reader, items []T, path func(T) string) ([]coord.Node, error) {
	paths := make([]string, len(items))
	for i, item := range items {
		paths[i] = path(item)
	}
	return r.s.GetMany(ctx, paths)
}

// eachBroker visits the nodes of a folder whose children are named by broker id.
func (r *reader) eachBroker(ctx context.Context, folder string, visit func(cluster.BrokerID, coord.Node) error) error {
	names, err := r.children(ctx, folder)
	if err != nil {
		return err
	}
	nodes, err := getAll(ctx, r, names, func(name string) string { return folder + "/" + name })
	if err != nil {
		return err
	}
	for i, name := range names {
		if !nodes[i].Exists {
			continue
		}
		id, err := layout.ParseBrokerID(name)
		if err == nil {
			err = visit(id, nodes[i])
		}
		if err != nil {
			r.note("", folder+"/"+name, err)
		}
	}
	return nil
}

// registered returns the brokers and the controller-only nodes, by id.
func (r *reader) registered(ctx context.Context) (nodes []cluster.Broker, err error) {
	for _, folder := range []string{layout.BrokerIDs, layout.Candidates} {
		err := r.eachBroker(ctx, folder, func(id cluster.BrokerID, n coord.Node) error {
			b, err := layout.DecodeBroker(id, n)
			if err == nil {
				b.ControllerOnly = b.ControllerOnly || folder == layout.Candidates
				nodes = append(nodes, b)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(nodes, func(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, nil
}

func (c *Client) nodeAddresses(ctx context.Context) ([]string, error) {
	nodes, err := read(ctx, c, func(ctx context.Context, r *reader) ([]cluster.Broker, error) { return r.registered(ctx) })
	return addresses(nodes, c.cfg.ListenerName), err
}

func addresses(nodes []cluster.Broker, listener string) (all []string) {
	for _, b := range nodes {
		if e, ok := b.Endpoint(listener); ok {
			all = append(all, e.Address())
		}
	}
	return all
}

// brokers returns every node that is registered or has been.
func (r *reader) brokers(ctx context.Context) (brokerSet, error) {
	registered, err := r.registered(ctx)
	if err != nil {
		return nil, err
	}
	set := brokerSet{}
	for _, b := range registered {
		if set[b.ID] == nil {
			set[b.ID] = &Broker{Broker: b, Live: true}
		}
	}
	err = r.eachBroker(ctx, layout.BrokerRecords, func(id cluster.BrokerID, n coord.Node) error {
		record, err := layout.DecodeBrokerRecord(n.Data)
		b := set.ensure(id)
		b.Leaving = b.Live && record.Leaving && record.Epoch == b.Epoch
		return err
	})
	if err != nil {
		return nil, err
	}
	return set, r.eachBroker(ctx, layout.Retired, func(id cluster.BrokerID, _ coord.Node) error {
		b := set.ensure(id)
		b.Retired = !b.Live
		return nil
	})
}

// office is what the store says about the controller.
type office struct {
	holder         cluster.BrokerID
	epoch          cluster.ControllerEpoch
	kraft          bool
	claim, counter coord.Node
}

func (r *reader) office(ctx context.Context) (office, error) {
	nodes, err := r.s.GetMany(ctx, []string{layout.Controller, layout.ControllerEpoch})
	if err != nil {
		return office{}, err
	}
	o := office{holder: cluster.NoBroker, claim: nodes[0], counter: nodes[1]}
	if o.counter.Exists {
		epoch, err := strconv.ParseInt(strings.TrimSpace(string(o.counter.Data)), 10, 32)
		if err != nil || epoch < 0 {
			epoch = 0
			r.note("", layout.ControllerEpoch, fmt.Errorf("%.40q is not an epoch", o.counter.Data))
		}
		o.epoch = cluster.ControllerEpoch(epoch)
	}
	if !o.claim.Exists {
		return o, nil
	}
	claim, err := layout.DecodeClaim(o.claim.Data)
	switch {
	case err != nil:
		r.note("", layout.Controller, err)
	case claim.KRaft:
		o.kraft = true
		r.note("", layout.Controller, errors.New("the claim belongs to a KRaft migration, and is left alone"))
	case o.claim.Owner == 0 || o.claim.Version != 0 || claim.Broker < 0:
		r.note("", layout.Controller, errors.New("the claim was not won in an election"))
	default:
		o.holder = claim.Broker
	}
	return o, nil
}

// assignments returns those of the named topics that exist, without states.
func (r *reader) assignments(ctx context.Context, names []string) ([]Topic, error) {
	deleting, err := r.children(ctx, layout.DeleteTopics)
	if err != nil {
		return nil, err
	}
	nodes, err := getAll(ctx, r, names, func(name string) string { return layout.Topics + "/" + name })
	if err != nil {
		return nil, err
	}
	topics := make([]Topic, 0, len(names))
	for i, name := range names {
		if !nodes[i].Exists {
			continue
		}
		t := Topic{Topic: cluster.Topic{Name: name, Partitions: []cluster.Partition{}}}
		_, t.Deleting = slices.BinarySearch(deleting, name)
		stored, err := layout.DecodeTopic(nodes[i].Data)
		if err = cmp.Or(cluster.ValidateTopicName(name), err); err != nil {
			t.Unreadable = true
			r.note(name, layout.Topics+"/"+name, err)
			stored = layout.Topic{}
		}
		t.ID = stored.ID
		t.Partitions = slices.Grow(t.Partitions, len(stored.Partitions))
		for id, a := range stored.Partitions {
			t.Partitions = append(t.Partitions, cluster.Partition{ID: cluster.PartitionID(id), Assignment: a, PartitionState: noState})
		}
		topics = append(topics, t)
	}
	return topics, nil
}

var noState = cluster.PartitionState{Leader: cluster.NoBroker, ISR: []cluster.BrokerID{}}

// topics returns those of the named topics that exist, with their states.
func (r *reader) topics(ctx context.Context, names []string) ([]Topic, error) {
	topics, err := r.assignments(ctx, names)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, t := range topics {
		for i := range t.Partitions {
			paths = append(paths, layout.StatePath(t.Name, cluster.PartitionID(i)))
		}
	}
	nodes, err := r.s.GetMany(ctx, paths)
	if err != nil {
		return nil, err
	}
	next := 0
	for i := range topics {
		t := &topics[i]
		for j := range t.Partitions {
			r.decodeState(t, &t.Partitions[j], nodes[next])
			next++
		}
	}
	return topics, nil
}

func (r *reader) decodeState(t *Topic, p *cluster.Partition, n coord.Node) {
	if !n.Exists {
		return
	}
	state, _, err := layout.DecodeState(n)
	if err != nil {
		t.Unreadable = true
		r.note(t.Name, layout.StatePath(t.Name, p.ID), err)
		return
	}
	p.PartitionState = state
}

// settings fills in the topics' own settings.
func (r *reader) settings(ctx context.Context, topics []Topic) error {
	path := func(t Topic) string {
		return layout.SettingsPath(cluster.Entity{Type: cluster.TopicEntity, Name: t.Name})
	}
	nodes, err := getAll(ctx, r, topics, path)
	if err != nil {
		return err
	}
	for i, t := range topics {
		if topics[i].Settings, _, err = layout.DecodeSettings(nodes[i].Data); err != nil {
			r.note(t.Name, path(t), err)
		}
	}
	return nil
}

// report returns the controller's report, with what this reader found unreadable.
func (r *reader) report(ctx context.Context, o office) (report cluster.Report, err error) {
	nodes, err := r.s.GetMany(ctx, []string{layout.Report, layout.ReassignPartitions, layout.PreferredElection})
	if err != nil {
		return report, err
	}
	if len(nodes[0].Data) > 0 {
		if report, err = layout.DecodeReport(nodes[0].Data); err != nil {
			r.note("", layout.Report, err)
		}
	}
	_, planErr := layout.ParsePlan(nodes[1].Data)
	_, listErr := layout.DecodePartitionList(nodes[2].Data)
	for i, request := range []struct {
		path string
		err  error
	}{{layout.ReassignPartitions, planErr}, {layout.PreferredElection, listErr}} {
		switch {
		case !nodes[i+1].Exists:
		case request.err != nil:
			r.note("", request.path, request.err)
		case o.holder == cluster.NoBroker:
			report.Waiting = append(report.Waiting, cluster.Note{Subject: request.path, Text: "waits for a controller"})
		}
	}
	// With no controller to keep it up, the stored list may name mended nodes.
	if o.holder != cluster.NoBroker {
		r.unreadable = append(r.unreadable, report.Unreadable...)
	}
	slices.SortStableFunc(r.unreadable, func(a, b cluster.Note) int { return cmp.Compare(a.Subject, b.Subject) })
	report.Unreadable = slices.CompactFunc(r.unreadable, func(a, b cluster.Note) bool { return a.Subject == b.Subject })
	return report, nil
}

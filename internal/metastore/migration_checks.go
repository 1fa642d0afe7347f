package metastore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/layout"
)

// announcementWait is how long a node that has just registered may take to name its next store.
const announcementWait = time.Second

// check refuses all that can be told without a write. It returns the cluster as it is while it still works.
func (m *migrator) check(ctx context.Context, before formatState) (im *layout.Image, done Migrated, err error) {
	if err := m.checkRoots(ctx, before); err != nil {
		return nil, done, err
	}
	if im, err = (imageReader{job: m.source, busy: true}).read(ctx); err != nil {
		return nil, done, err
	}
	done.ImageSummary = summarize(im)
	if done.Foreign, err = foreignNodes(ctx, m.source); err != nil {
		return nil, done, err
	}
	if done.Nodes, err = m.checkNodes(ctx, im); err != nil {
		return nil, done, err
	}
	_, err = m.target.encode(im)
	return im, done, err
}

func (m *migrator) checkRoots(ctx context.Context, before formatState) error {
	switch {
	case !before.node.Exists:
		return fmt.Errorf("no Regent node has run in %v, and only Regent's nodes can migrate", m.Source)
	case before.leaving():
		token, err := m.source.get(ctx, layout.TransferToken(before.ID))
		if err != nil {
			return err
		}
		if token[0].Exists {
			return fmt.Errorf("a migration to %s is under way: wait for it, or end it with 'regent migrate --abort'", before.To)
		}
	case before.obstacle() != nil:
		return before.obstacle()
	}
	err := m.target.inspect(ctx)
	if errors.Is(err, ErrNotEmpty) && m.target.found.node.Created == before.node.Created {
		if id, _, _ := m.target.job.Identity(ctx); id == m.source.ClusterID {
			return fmt.Errorf("cannot fill %v: %w: it is the source itself", m.Target, ErrNotEmpty)
		}
	}
	return err
}

// registeredNode is a registration. Of one that cannot be read, only the id is known.
type registeredNode struct {
	cluster.Broker
	session coord.SessionID
}

func registry(ctx context.Context, j *Job) (map[cluster.BrokerID]registeredNode, error) {
	entries, err := step(ctx, j, func(ctx context.Context, s *Session) ([]registryEntry, error) { return s.readRegistry(ctx) })
	nodes := make(map[cluster.BrokerID]registeredNode, len(entries))
	for _, entry := range entries {
		b, _ := layout.DecodeBroker(entry.id, entry.node)
		b.ID = entry.id
		nodes[b.ID] = registeredNode{b, entry.node.Owner}
	}
	return nodes, err
}

// checkNodes returns the registered nodes, if the gate lets them through and all have a next store.
func (m *migrator) checkNodes(ctx context.Context, im *layout.Image) ([]cluster.BrokerID, error) {
	for pause, began := new(backoff.Backoff), time.Now(); ; {
		registered, err := registry(ctx, m.source)
		if err != nil {
			return nil, err
		}
		if err := m.Gate(nodesThatCount(im, registered)); err != nil {
			return nil, err
		}
		ids := slices.Sorted(maps.Keys(registered))
		given, err := m.nextStores(ctx, registered)
		lacking := slices.DeleteFunc(slices.Clone(ids), func(id cluster.BrokerID) bool { return given[id] != "" })
		if err != nil || len(lacking) == 0 {
			return ids, err
		}
		if time.Since(began) > announcementWait || !pause.Wait(ctx) {
			return nil, fmt.Errorf("nodes %v were given no next store: restart them with --next-store, or with NextStore in their config", lacking)
		}
	}
}

// nextStores returns the name of each node's next store, if it has one.
func (m *migrator) nextStores(ctx context.Context, registered map[cluster.BrokerID]registeredNode) (map[cluster.BrokerID]string, error) {
	given := map[cluster.BrokerID]string{}
	path := func(n registeredNode) string { return layout.NextStorePath(n.session) }
	return given, readEach(ctx, m.source, "reading next stores", slices.Collect(maps.Values(registered)), path, func(n registeredNode, node coord.Node) {
		given[n.ID] = string(node.Data)
	})
}

// nodesThatCount returns the registered nodes, and the brokers that are down, hold replicas and are
// not retired. Those have the features of their last registration.
func nodesThatCount(im *layout.Image, registered map[cluster.BrokerID]registeredNode) (nodes []cluster.Broker) {
	stored := func(path string) ([]byte, bool) {
		i, found := slices.BinarySearchFunc(im.Nodes, layout.ImageNode{Path: path}, layout.CompareNodes)
		if !found {
			return nil, false
		}
		return im.Nodes[i].Data, true
	}
	holders := map[cluster.BrokerID]bool{}
	for _, t := range im.Topics {
		for _, a := range t.Partitions {
			for _, id := range a.Replicas {
				holders[id] = holders[id] || t.SingleOwner == nil // A shard waits for no broker.
			}
		}
	}
	for id, holds := range holders {
		_, up := registered[id]
		if _, retired := stored(layout.RetiredPath(id)); holds && !up && !retired {
			data, _ := stored(layout.BrokerRecordPath(id))
			record, _ := layout.DecodeBrokerRecord(data) // One that cannot be read has no features.
			nodes = append(nodes, cluster.Broker{ID: id, Features: record.Features})
		}
	}
	for _, n := range registered {
		nodes = append(nodes, n.Broker)
	}
	return nodes
}

// awaitNodes returns the nodes of the source, once the same processes have registered in the target.
func (m *migrator) awaitNodes(ctx context.Context, limit time.Duration) ([]cluster.BrokerID, error) {
	const doing = "waiting for nodes to register in the target"
	for pause, began, first := (backoff.Backoff{Max: 100 * time.Millisecond}), time.Now(), true; ; first = false {
		if _, err := m.ours(ctx); err != nil {
			return nil, err
		}
		here, err := registry(ctx, m.source)
		if err != nil {
			return nil, err
		}
		ids := slices.Sorted(maps.Keys(here))
		there, err := registry(ctx, m.target.job)
		missing := slices.DeleteFunc(slices.Clone(ids), func(id cluster.BrokerID) bool {
			return here[id].Process != "" && there[id].Process == here[id].Process
		})
		if first {
			m.source.progress(doing, 0, len(ids))
		}
		if done := len(ids) - len(missing); done > 0 {
			m.source.progress(doing, done, len(ids))
		}
		switch {
		case err != nil || len(missing) == 0:
			return ids, err
		case time.Since(began) > limit:
			return nil, m.refuseMissing(ctx, here, missing)
		case !pause.Wait(ctx):
			return nil, ctx.Err()
		}
	}
}

func (m *migrator) refuseMissing(ctx context.Context, here map[cluster.BrokerID]registeredNode, missing []cluster.BrokerID) error {
	given, _ := m.nextStores(ctx, here) // It only adds to the message.
	names := map[string]bool{}
	for _, id := range missing {
		if given[id] != "" {
			names[given[id]] = true
		}
	}
	hint := ""
	if len(names) > 0 {
		hint = fmt.Sprintf(" (theirs is %.300s)", strings.Join(slices.Sorted(maps.Keys(names)), ", "))
	}
	return fmt.Errorf("nodes %v have not registered in %v: they cannot reach it, or have another next store%s; their logs say more", missing, m.Target, hint)
}

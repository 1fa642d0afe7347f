package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/cluster"
)

// Survey asks the node at address, and every broker that it lists, for their
// metadata, and returns the newest that any has of each partition. It needs no
// store, so it can save what a lost store held, for [Client.Recover]. The brokers
// that gave no answer are returned as silent.
func Survey(ctx context.Context, address string, cfg Config) (m cluster.Metadata, silent []cluster.BrokerID, err error) {
	if cfg, err = cfg.withDefaults(); err != nil {
		return m, nil, err
	}
	req := &cluster.MetadataRequest{}
	first := askForMetadata(ctx, cfg, address, req)
	if first.err == nil && len(first.Brokers) == 0 {
		first.err = errors.New("it has heard from no controller since it started")
	}
	if first.err != nil {
		return m, nil, fmt.Errorf("ask the node at %s: %w", address, first.err)
	}
	m = first.Metadata
	views := []cluster.Metadata{m}
	for i, answer := range askEach(ctx, cfg, m.Brokers, req) {
		if answer.ClusterID == m.ClusterID && len(answer.Brokers) > 0 {
			views = append(views, answer.Metadata)
		} else {
			silent = append(silent, m.Brokers[i].ID)
		}
	}
	return newest(views), silent, ctx.Err()
}

// answer is a node's metadata, or why it gave none.
type answer struct {
	cluster.Metadata
	err error
}

func askForMetadata(ctx context.Context, cfg Config, address string, req *cluster.MetadataRequest) answer {
	ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
	defer cancel()
	resp, err := callAt(ctx, cfg.Transport, address, req)
	if err != nil {
		return answer{err: err}
	}
	for _, missing := range resp.Missing {
		if !errors.Is(missing.Err, cluster.ErrUnknownTopicOrPartition) {
			return answer{err: missing.Err}
		}
	}
	return answer{Metadata: resp.Metadata}
}

// askEach asks several nodes at a time, and returns their answers in order.
func askEach(ctx context.Context, cfg Config, nodes []cluster.Broker, req *cluster.MetadataRequest) []answer {
	answers := make([]answer, len(nodes))
	var asking errgroup.Group
	asking.SetLimit(16)
	for i, b := range nodes {
		e, ok := b.Endpoint(cfg.ListenerName)
		if !ok {
			answers[i].err = fmt.Errorf("it has no listener named %.40q", cfg.ListenerName)
			continue
		}
		asking.Go(func() error {
			answers[i] = askForMetadata(ctx, cfg, e.Address(), req)
			return nil
		})
	}
	_ = asking.Wait() // Each error is in its answer.
	return answers
}

// usable reports whether a partition from a node's metadata can be stored. A node
// may know no more of a quarantined one than its number.
func usable(p *cluster.Partition) bool {
	return p.ID >= 0 && p.ID < cluster.MaxRequestPartitions && len(p.Replicas) > 0
}

// compareNewestFirst orders what several nodes know of one partition. Of two at
// the same epochs, the one with a leader is first: a node hides a leader that it
// takes for dead.
func compareNewestFirst(a, b cluster.Partition) int {
	rank := func(p *cluster.Partition) int {
		switch {
		case !p.HasState():
			return 0
		case p.Leader == cluster.NoBroker:
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(b.LeaderEpoch, a.LeaderEpoch), cmp.Compare(b.PartitionEpoch, a.PartitionEpoch), cmp.Compare(rank(&b), rank(&a)))
}

// newest merges the views of one cluster. A topic that any of them has is kept.
func newest(views []cluster.Metadata) cluster.Metadata {
	slices.SortStableFunc(views, func(a, b cluster.Metadata) int { return cmp.Compare(b.ControllerEpoch, a.ControllerEpoch) })
	topics := map[string]cluster.Topic{}
	for _, view := range views {
		for _, t := range view.Topics {
			known, ok := topics[t.Name]
			if ok && !known.ID.IsZero() && known.ID != t.ID {
				continue
			}
			all := slices.DeleteFunc(slices.Concat(known.Partitions, t.Partitions), func(p cluster.Partition) bool { return !usable(&p) })
			slices.SortStableFunc(all, func(a, b cluster.Partition) int { return cmp.Or(cmp.Compare(a.ID, b.ID), compareNewestFirst(a, b)) })
			if t.Partitions = slices.CompactFunc(all, func(a, b cluster.Partition) bool { return a.ID == b.ID }); len(all) > 0 {
				fillEmptyLists(&t)
				topics[t.Name] = t
			}
		}
	}
	m := views[0]
	m.Topics = make([]cluster.Topic, 0, len(topics))
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		m.Topics = append(m.Topics, topics[name])
	}
	return m
}

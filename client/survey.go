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
	ask := func(address string) (cluster.Metadata, error) {
		ctx, cancel := context.WithTimeout(ctx, cfg.Timeout)
		defer cancel()
		conn, err := cfg.Transport.Dial(ctx, address)
		if err != nil {
			return cluster.Metadata{}, err
		}
		defer func() { _ = conn.Close() }()
		resp, err := cluster.Call(ctx, conn, &cluster.MetadataRequest{})
		if err != nil {
			return cluster.Metadata{}, err
		}
		if len(resp.Brokers) == 0 {
			return cluster.Metadata{}, errors.New("it has heard from no controller since it started")
		}
		return resp.Metadata, nil
	}
	if m, err = ask(address); err != nil {
		return m, nil, fmt.Errorf("ask the node at %s: %w", address, err)
	}
	answers := make([]cluster.Metadata, len(m.Brokers))
	var asking errgroup.Group
	asking.SetLimit(16)
	for i, b := range m.Brokers {
		if e, ok := b.Endpoint(cfg.ListenerName); ok {
			asking.Go(func() error {
				answers[i], _ = ask(e.Address()) // which leaves it silent
				return nil
			})
		}
	}
	_ = asking.Wait()
	views := []cluster.Metadata{m}
	for i, answer := range answers {
		if answer.ClusterID == m.ClusterID && len(answer.Brokers) > 0 {
			views = append(views, answer)
		} else {
			silent = append(silent, m.Brokers[i].ID)
		}
	}
	return newest(views), silent, ctx.Err()
}

// newest merges the views of one cluster. A topic that any of them has is kept.
func newest(views []cluster.Metadata) cluster.Metadata {
	slices.SortStableFunc(views, func(a, b cluster.Metadata) int { return cmp.Compare(b.ControllerEpoch, a.ControllerEpoch) })
	topics := map[string]cluster.Topic{}
	for _, view := range views {
		for _, t := range view.Topics {
			switch known, ok := topics[t.Name]; {
			case !ok:
				topics[t.Name] = t
			case known.ID == t.ID:
				all := slices.Concat(known.Partitions, t.Partitions)
				slices.SortStableFunc(all, func(a, b cluster.Partition) int {
					return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(b.LeaderEpoch, a.LeaderEpoch), cmp.Compare(b.PartitionEpoch, a.PartitionEpoch))
				})
				known.Partitions = slices.CompactFunc(all, func(a, b cluster.Partition) bool { return a.ID == b.ID })
				topics[t.Name] = known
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

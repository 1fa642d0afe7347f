package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
)

// ErrNewerFormat means that a later release of Regent has written the store.
var ErrNewerFormat = layout.ErrNewerFormat

// maxAttempts bounds how often a write is tried again after it lost a race or
// had an unknown outcome.
const maxAttempts = 100

// Ensure creates whatever is missing of the layout and returns the cluster's
// id, which the first caller draws from random. Any number of nodes may call it
// at once. It writes nothing to a store whose format or id it cannot read.
func (s *Session) Ensure(ctx context.Context, random io.Reader) (clusterID string, err error) {
	return s.EnsureLayout(ctx, random, "")
}

// EnsureLayout is [Session.Ensure] for a node that has been told which layout to use. It gives a new
// cluster that one, and refuses a cluster that has another.
func (s *Session) EnsureLayout(ctx context.Context, random io.Reader, want cluster.Layout) (clusterID string, err error) {
	for range maxAttempts {
		var ops []coord.Op
		if clusterID, ops, err = s.missingNodes(ctx, random, want); err != nil || len(ops) == 0 {
			return clusterID, err
		}
		switch _, err = s.conn.Commit(ctx, ops...); {
		case err == nil:
			return clusterID, nil
		case errors.Is(err, coord.ErrUnknownOutcome):
			if err := s.conn.Settle(ctx); err != nil {
				return "", fmt.Errorf("create the layout: %w", err)
			}
		case !errors.Is(err, coord.ErrExists) && !errors.Is(err, coord.ErrNoNode):
			return "", fmt.Errorf("create the layout: %w", err)
		}
	}
	return "", fmt.Errorf("create the layout: %w", err)
}

func (s *Session) missingNodes(ctx context.Context, random io.Reader, want cluster.Layout) (clusterID string, ops []coord.Op, err error) {
	skeleton := layout.Skeleton()
	nodes, err := s.conn.GetMany(ctx, append(skeleton, packed.Folder))
	if err != nil {
		return "", nil, fmt.Errorf("read the layout: %w", err)
	}
	clusterID, err = identify(nodes[slices.Index(skeleton, layout.Format)], nodes[slices.Index(skeleton, layout.ClusterID)])
	if err != nil {
		return "", nil, err
	}
	if state, err := decodeFormatState(nodes[slices.Index(skeleton, layout.Format)]); err != nil || state.obstacle() != nil {
		return "", nil, cmp.Or(err, state.obstacle())
	}
	topics := nodes[slices.Index(skeleton, layout.Topics)]
	has := layoutOf(topics, nodes[len(skeleton)]).name()
	var first []coord.Op
	switch {
	case want == "" || want == has:
	case topics.Exists || has == cluster.LayoutCompact:
		return "", nil, fmt.Errorf("the cluster has the layout %q, and this node was given %q: leave the layout out, and the node follows the store", has, want)
	case clusterID == "":
		if first, err = packed.Build(nil); err != nil {
			return "", nil, err
		}
		has = want
	}
	if clusterID == "" {
		id, err := cluster.NewTopicID(random)
		if err != nil {
			return "", nil, fmt.Errorf("make a cluster id: %w", err)
		}
		clusterID = id.String()
	}
	data := map[string][]byte{
		layout.ClusterID: layout.EncodeClusterID(clusterID),
		layout.Format:    layout.EncodeFormat(),
	}
	if has == cluster.LayoutCompact {
		data[layout.Format], data[layout.Topics] = layout.EncodeFormatVersion(layout.SecondFormat), []byte(packed.Mark)
	}
	for i, path := range skeleton {
		if !nodes[i].Exists {
			ops = append(ops, coord.Create(path, data[path]))
		}
	}
	return clusterID, append(ops, first...), nil
}

// ClusterID returns the cluster's id, or "" if no node has ever started
// here. It writes nothing. Like [Session.Ensure], it refuses a newer format.
func (s *Session) ClusterID(ctx context.Context) (string, error) {
	nodes, err := s.conn.GetMany(ctx, []string{layout.Format, layout.ClusterID})
	if err != nil {
		return "", fmt.Errorf("read the cluster id: %w", err)
	}
	return identify(nodes[0], nodes[1])
}

func identify(format, id coord.Node) (string, error) {
	if format.Exists {
		if err := layout.CheckFormat(format.Data); err != nil {
			return "", fmt.Errorf("%s: %w", layout.Format, err)
		}
	}
	if !id.Exists {
		return "", nil
	}
	clusterID, err := layout.DecodeClusterID(id.Data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", layout.ClusterID, err)
	}
	return clusterID, nil
}

// reservedBrokerIDs is Kafka's reserved.broker.max.id: the ids up to it are for
// operators to assign.
const reservedBrokerIDs = 1000

// NextBrokerID returns an id that no other call has returned, 1001 first. A
// lost reply skips an id.
func (s *Session) NextBrokerID(ctx context.Context) (cluster.BrokerID, error) {
	for attempt := 1; ; attempt++ {
		results, err := s.conn.Commit(ctx, coord.Set(layout.BrokerSeqID, nil, coord.AnyVersion))
		switch {
		case err == nil && results[0].Version <= math.MaxInt32-reservedBrokerIDs:
			return reservedBrokerIDs + cluster.BrokerID(results[0].Version), nil
		case err == nil:
			err = errors.New("all have been used")
		case attempt == maxAttempts:
		case errors.Is(err, coord.ErrUnknownOutcome):
			err = s.conn.Settle(ctx)
		case errors.Is(err, coord.ErrNoNode):
			err = s.conn.EnsurePath(ctx, layout.BrokerSeqID)
		}
		if err != nil {
			return cluster.NoBroker, fmt.Errorf("draw a broker id: %w", err)
		}
	}
}

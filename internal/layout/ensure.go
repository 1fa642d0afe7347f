package layout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// FormatVersion is the version of the stored format that this package reads
// and writes.
const FormatVersion = 1

// ErrNewerFormat means that a later release of Regent has written the store.
var ErrNewerFormat = errors.New("the store's format is newer than this release")

// maxAttempts bounds how often a write is tried again after it lost a race or
// had an unknown outcome.
const maxAttempts = 100

// skeleton lists the nodes that every cluster has, parents first. They fit in
// one transaction on any backend.
var skeleton = []string{
	"/admin", DeleteTopics,
	"/brokers", BrokerIDs, BrokerSeqID, Topics,
	"/cluster", ClusterID,
	configRoot, ConfigChanges, "/config/brokers", "/config/clients", "/config/ips", "/config/topics", "/config/users",
	"/consumers", ISRChanges, LogDirEvents, ProducerIDBlock,
	"/regent", BrokerRecords, Candidates, EpochTokens, Format, Retired,
}

// Ensure creates whatever is missing of the layout and returns the cluster's
// id, which the first caller draws from random. Any number of nodes may call it
// at once. It writes nothing to a store whose format or id it cannot read.
func Ensure(ctx context.Context, s *coord.Session, random io.Reader) (clusterID string, err error) {
	for range maxAttempts {
		var ops []coord.Op
		if clusterID, ops, err = missingNodes(ctx, s, random); err != nil || len(ops) == 0 {
			return clusterID, err
		}
		switch _, err = s.Commit(ctx, ops...); {
		case err == nil:
			return clusterID, nil
		case errors.Is(err, coord.ErrUnknownOutcome):
			if err := s.Settle(ctx); err != nil {
				return "", fmt.Errorf("create the layout: %w", err)
			}
		case !errors.Is(err, coord.ErrExists) && !errors.Is(err, coord.ErrNoNode):
			return "", fmt.Errorf("create the layout: %w", err)
		}
	}
	return "", fmt.Errorf("create the layout: %w", err)
}

func missingNodes(ctx context.Context, s *coord.Session, random io.Reader) (clusterID string, ops []coord.Op, err error) {
	nodes, err := s.GetMany(ctx, skeleton)
	if err != nil {
		return "", nil, fmt.Errorf("read the layout: %w", err)
	}
	clusterID, err = identify(nodes[slices.Index(skeleton, Format)], nodes[slices.Index(skeleton, ClusterID)])
	if err != nil {
		return "", nil, err
	}
	if clusterID == "" {
		id, err := cluster.NewTopicID(random)
		if err != nil {
			return "", nil, fmt.Errorf("make a cluster id: %w", err)
		}
		clusterID = id.String()
	}
	data := map[string][]byte{
		ClusterID: encodeClusterID(clusterID),
		Format:    append(appendInt(nil, `{"version":`, FormatVersion), '}'),
	}
	for i, path := range skeleton {
		if !nodes[i].Exists {
			ops = append(ops, coord.Create(path, data[path]))
		}
	}
	return clusterID, ops, nil
}

// ReadClusterID returns the cluster's id, or "" if no node has ever started
// here. It writes nothing. Like [Ensure], it refuses a newer format.
func ReadClusterID(ctx context.Context, s *coord.Session) (string, error) {
	nodes, err := s.GetMany(ctx, []string{Format, ClusterID})
	if err != nil {
		return "", fmt.Errorf("read the cluster id: %w", err)
	}
	return identify(nodes[0], nodes[1])
}

func identify(format, id coord.Node) (string, error) {
	if format.Exists {
		if err := checkFormat(format.Data); err != nil {
			return "", fmt.Errorf("%s: %w", Format, err)
		}
	}
	if !id.Exists {
		return "", nil
	}
	clusterID, err := decodeClusterID(id.Data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", ClusterID, err)
	}
	return clusterID, nil
}

func checkFormat(data []byte) error {
	var r reader
	version := r.int32(r.node(data, "version").need("version"), 1)
	if r.err == nil && version > FormatVersion {
		return fmt.Errorf("%w: it has version %d, and this release reads %d", ErrNewerFormat, version, FormatVersion)
	}
	return r.err
}

func encodeClusterID(id string) []byte {
	return append(appendString([]byte(`{"version":"1","id":`), id), '}')
}

func decodeClusterID(data []byte) (string, error) {
	var r reader
	id := r.text(r.node(data, "id").need("id"))
	if id == "" {
		r.fail(errors.New("the id is empty"))
	}
	return result(&r, id)
}

// reservedBrokerIDs is Kafka's reserved.broker.max.id: the ids up to it are for
// operators to assign.
const reservedBrokerIDs = 1000

// NextBrokerID returns an id that no other call has returned, 1001 first. A
// lost reply skips an id.
func NextBrokerID(ctx context.Context, s *coord.Session) (cluster.BrokerID, error) {
	for attempt := 1; ; attempt++ {
		results, err := s.Commit(ctx, coord.Set(BrokerSeqID, nil, coord.AnyVersion))
		switch {
		case err == nil && results[0].Version <= math.MaxInt32-reservedBrokerIDs:
			return reservedBrokerIDs + cluster.BrokerID(results[0].Version), nil
		case err == nil:
			err = errors.New("all have been used")
		case attempt == maxAttempts:
		case errors.Is(err, coord.ErrUnknownOutcome):
			err = s.Settle(ctx)
		case errors.Is(err, coord.ErrNoNode):
			err = s.EnsurePath(ctx, BrokerSeqID)
		}
		if err != nil {
			return cluster.NoBroker, fmt.Errorf("draw a broker id: %w", err)
		}
	}
}

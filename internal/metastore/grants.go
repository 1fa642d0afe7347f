package metastore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
)

// ErrRevoked means that a grant is gone for good.
var ErrRevoked = errors.New("the grant has been revoked")

// Grant is what a process renews its leases by. A controller that takes a shard away stores that
// first, and then revokes all of the owner's grants. So a grant covers the shards that the store
// has said are the process's own since the grant was made.
type Grant struct{ path string }

// NewGrant makes a grant, which ends with the session at the latest.
func (s *Session) NewGrant(ctx context.Context, id cluster.BrokerID) (*Grant, error) {
	g := &Grant{layout.GrantPath(id, rand.Text())}
	_, err := s.conn.Commit(ctx, coord.CreateEphemeral(g.path, nil))
	if errors.Is(err, coord.ErrNoNode) {
		if err = s.conn.EnsurePath(ctx, layout.Grants); err == nil {
			_, err = s.conn.Commit(ctx, coord.CreateEphemeral(g.path, nil))
		}
	}
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Renew returns nil if the grant stood at some moment during the call. It is a transaction, since a
// read may be answered by a server that lags.
func (s *Session) Renew(ctx context.Context, g *Grant) error {
	_, err := s.conn.Commit(ctx, coord.Check(g.path, 0))
	if errs.IsAny(err, coord.ErrNoNode, coord.ErrBadVersion) {
		return ErrRevoked
	}
	return err
}

// revokeGrants lists the grants on the session that has just stored why, so it misses none that was
// made before that.
func revokeGrants(io *fenced, brokers []cluster.BrokerID) error {
	names, err := io.list(layout.Grants)
	if err != nil {
		return err
	}
	return io.remove(removalsOf(childPaths(layout.Grants, slices.DeleteFunc(names, func(name string) bool {
		id, err := layout.GrantHolder(name)
		return err != nil || brokers != nil && !slices.Contains(brokers, id)
	}))))
}

// raiseFormat keeps any transfer that the node holds, and so writes only over the version that it has read.
func raiseFormat(io *fenced) error {
	for {
		node, err := io.readOne(layout.Format)
		if version, damage := layout.DecodeFormat(node.Data); err != nil || damage == nil && version >= layout.SecondFormat {
			return err
		}
		transfer, err := layout.DecodeTransfer(node.Data)
		if err != nil {
			return err
		}
		var w writes
		w.add(nil, upsert(layout.Format, layout.WithTransfer(layout.EncodeFormatVersion(layout.SecondFormat), transfer), node))
		refusals, err := io.checkAndCommit(w)
		if refusal := cmp.Or(refusals...); err != nil || !errs.IsAny(refusal, coord.ErrNoNode, coord.ErrExists, coord.ErrBadVersion) {
			return errors.Join(err, refusal)
		}
	}
}

// OwnedShard is one shard under one token.
type OwnedShard struct {
	TopicID   cluster.TopicID
	Partition cluster.PartitionID
	Token     cluster.LeaderEpoch
}

// OwnedShards returns those of the shards that the store gives to a broker. A topic that is marked
// for deletion gives none. ctx must have a deadline.
func (st *Store) OwnedShards(ctx context.Context, id cluster.BrokerID, shards []cluster.TopicPartition) (map[OwnedShard]bool, error) {
	deadline, _ := ctx.Deadline()
	job, err := st.Begin(ctx, JobConfig{StoreName: "the store", StepTimeout: time.Until(deadline)})
	if err != nil {
		return nil, err
	}
	topics, err := job.Partitions(ctx, shards)
	if err != nil {
		return nil, err
	}
	owned := map[OwnedShard]bool{}
	for _, t := range topics {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.Leader == id && !t.Deleting {
				owned[OwnedShard{t.ID, p.ID, p.LeaderEpoch}] = true
			}
		}
	}
	return owned, nil
}

package metastore

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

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
	return g, err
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
		return err != nil || !slices.Contains(brokers, id)
	}))))
}

func raiseFormat(io *fenced) error {
	node, err := io.readOne(layout.Format)
	if version, damage := layout.DecodeFormat(node.Data); err != nil || damage == nil && version >= layout.SecondFormat {
		return err
	}
	return io.put([]string{layout.Format}, [][]byte{layout.EncodeFormatVersion(layout.SecondFormat)})
}

package metastore

import (
	"context"
	"errors"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
)

// This file has the signs of life that a node gives through the store.

// Challenge asks the process that has a broker id to show that it lives.
func (s *Session) Challenge(ctx context.Context, id cluster.BrokerID) error {
	// One that is there already may be from a newcomer that has died since.
	if err := s.removeIfThere(ctx, layout.ChallengePath(id)); err != nil {
		return err
	}
	return s.ensureEphemeral(ctx, layout.ChallengePath(id))
}

// AnswerChallenge removes any challenge to this node's id.
func (s *Session) AnswerChallenge(ctx context.Context, id cluster.BrokerID) error {
	return s.removeIfThere(ctx, layout.ChallengePath(id))
}

// Evict removes a rival's registration, provided that this session's challenge is still
// there. It reports false if not, or if the rival has gone by itself. The challenge stays, and
// tells the controller that the broker is about to register again.
func (s *Session) Evict(ctx context.Context, r *Rival) (evicted bool, err error) {
	challenge := layout.ChallengePath(r.Node.ID)
	nodes, err := s.conn.GetMany(ctx, []string{challenge, r.Location})
	if err != nil || nodes[0].Owner != s.conn.ID() || nodes[1].Created != r.created {
		return false, err
	}
	_, err = s.conn.Commit(ctx, coord.Check(challenge, nodes[0].Version), coord.Delete(r.Location, nodes[1].Version))
	if errs.IsAny(err, coord.ErrNoNode, coord.ErrBadVersion) {
		return false, nil
	}
	return err == nil, err
}

// SetObjection stores or removes a node's word that it reaches what the controller cannot.
func (s *Session) SetObjection(ctx context.Context, id cluster.BrokerID, objects bool) error {
	if objects {
		return s.ensureEphemeral(ctx, layout.ObjectionPath(id))
	}
	return s.removeIfThere(ctx, layout.ObjectionPath(id))
}

func (s *Session) ensureEphemeral(ctx context.Context, path string) error {
	folder, _ := coord.SplitPath(path)
	err := s.conn.EnsurePath(ctx, folder)
	if err == nil {
		_, err = s.conn.Commit(ctx, coord.CreateEphemeral(path, nil))
	}
	if errors.Is(err, coord.ErrExists) {
		return nil
	}
	return err
}

// removeIfThere reads first, since the node seldom exists and a read costs less.
func (s *Session) removeIfThere(ctx context.Context, path string) error {
	_, err := s.conn.Get(ctx, path)
	if err == nil {
		_, err = s.conn.Commit(ctx, coord.Delete(path, coord.AnyVersion))
	}
	if errors.Is(err, coord.ErrNoNode) {
		return nil
	}
	return err
}

package metastore

import (
	"context"
	"errors"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// Controller returns the active controller with its endpoints. Without a
// valid claim, the error matches [cluster.ErrNotController].
func (s *Session) Controller(ctx context.Context) (cluster.Broker, error) {
	none := func(format string, args ...any) (cluster.Broker, error) {
		return cluster.Broker{}, cluster.ErrNotController.Errorf("no controller is active: "+format, args...)
	}
	n, err := s.conn.Get(ctx, layout.Controller)
	if errors.Is(err, coord.ErrNoNode) {
		return none("nobody holds %s", layout.Controller)
	} else if err != nil {
		return cluster.Broker{}, err
	}
	c, err := layout.DecodeClaim(n.Data)
	switch {
	case err != nil:
		return none("%s: %v", layout.Controller, err)
	case c.KRaft:
		return none("KRaft controller %d holds %s for a migration", c.Broker, layout.Controller)
	case n.Owner == 0 || n.Version != 0:
		return none("%s was not written by an election", layout.Controller)
	}

	paths := []string{layout.BrokerPath(c.Broker), layout.CandidatePath(c.Broker)}
	registrations, err := s.conn.GetMany(ctx, paths)
	if err != nil {
		return cluster.Broker{}, err
	}
	b, cause := cluster.Broker{ID: c.Broker, Epoch: cluster.UnknownBrokerEpoch}, errors.New("it is not registered")
	for i, n := range registrations {
		if !n.Exists {
			continue
		}
		registered, err := layout.DecodeBroker(c.Broker, n)
		if err == nil {
			b = registered
			break
		}
		cause = fmt.Errorf("%s: %w", paths[i], err)
	}
	if len(c.Endpoints) > 0 {
		b.Endpoints = c.Endpoints
	}
	if len(b.Endpoints) == 0 {
		return none("broker %d holds %s, but has no address: %v", c.Broker, layout.Controller, cause)
	}
	return b, nil
}

package layout

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// Claim is what the winner of the election writes.
type Claim struct {
	Broker cluster.BrokerID
	// Endpoints is empty in Kafka's claims.
	Endpoints []cluster.Endpoint
	// KRaft marks the claim of a KRaft controller that is migrating the cluster.
	KRaft bool
}

// EncodeClaim returns the data of [Controller].
func EncodeClaim(c Claim, now time.Time) []byte {
	kraftEpoch := -1
	if c.KRaft {
		kraftEpoch = 1
	}
	return marshal(struct {
		Version    int              `json:"version"`
		Broker     cluster.BrokerID `json:"brokerid"`
		Timestamp  int64            `json:"timestamp,string"`
		KRaftEpoch int              `json:"kraftControllerEpoch"`
		listeners
	}{2, c.Broker, now.UnixMilli(), kraftEpoch, encodeListeners(c.Endpoints)})
}

// DecodeClaim reads a claim of any version, or a bare id. A negative id is an error.
func DecodeClaim(data []byte) (Claim, error) {
	v, err := parseNode(data)
	if err != nil {
		return Claim{}, err
	}
	var r reader
	v.name = "the claim"
	if v.present() && !v.opens('{') {
		id := cluster.BrokerID(r.int32(v, 0))
		return result(&r, Claim{Broker: id})
	}
	o := r.object(v, "brokerid")
	kraft := o.get("kraftControllerEpoch")
	c := Claim{
		Broker:    cluster.BrokerID(r.int32(o.need("brokerid"), 0)),
		Endpoints: o.endpoints(),
		KRaft:     kraft.present() && r.int32(kraft, math.MinInt32) >= 0,
	}
	return result(&r, c)
}

// JudgeClaim tells an election what to make of a claim's data.
func JudgeClaim(data []byte) coord.Verdict {
	switch c, err := DecodeClaim(data); {
	case err != nil:
		return coord.Unsound
	case c.KRaft:
		return coord.Foreign
	}
	return coord.Sound
}

// ReadController returns the active controller with its endpoints. Without a
// sound claim, the error matches [cluster.ErrNotController].
func ReadController(ctx context.Context, s *coord.Session) (cluster.Broker, error) {
	none := func(format string, args ...any) (cluster.Broker, error) {
		return cluster.Broker{}, cluster.ErrNotController.Errorf("no controller is active: "+format, args...)
	}
	n, err := s.Get(ctx, Controller)
	if errors.Is(err, coord.ErrNoNode) {
		return none("nobody holds %s", Controller)
	} else if err != nil {
		return cluster.Broker{}, err
	}
	c, err := DecodeClaim(n.Data)
	switch {
	case err != nil:
		return none("%s: %v", Controller, err)
	case c.KRaft:
		return none("KRaft controller %d holds %s for a migration", c.Broker, Controller)
	case n.Owner == 0 || n.Version != 0:
		return none("%s was not written by an election", Controller)
	}

	paths := []string{BrokerPath(c.Broker), CandidatePath(c.Broker)}
	registrations, err := s.GetMany(ctx, paths)
	if err != nil {
		return cluster.Broker{}, err
	}
	b, cause := cluster.Broker{ID: c.Broker, Epoch: cluster.UnknownBrokerEpoch}, errors.New("it is not registered")
	for i, n := range registrations {
		if !n.Exists {
			continue
		}
		registered, err := DecodeBroker(c.Broker, n)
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
		return none("broker %d holds %s, but has no address: %v", c.Broker, Controller, cause)
	}
	return b, nil
}

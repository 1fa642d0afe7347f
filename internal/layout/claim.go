package layout

import (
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

package layout

import (
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/jsondoc"
)

// Claim is what the winner of the election writes.
type Claim struct {
	Broker cluster.BrokerID
	// Endpoints is empty in Kafka's claims.
	Endpoints []cluster.Endpoint
	// KRaft marks the claim of a KRaft controller that is migrating the cluster.
	KRaft bool
	// Process and FailAfter are set if the winner takes part in failure detection.
	Process   cluster.ProcessID
	FailAfter time.Duration
}

// EncodeClaim returns the data of [Controller].
func EncodeClaim(c Claim, now time.Time) []byte {
	kraftEpoch := -1
	if c.KRaft {
		kraftEpoch = 1
	}
	return jsondoc.Marshal(struct {
		Version    int              `json:"version"`
		Broker     cluster.BrokerID `json:"brokerid"`
		Timestamp  int64            `json:"timestamp,string"`
		KRaftEpoch int              `json:"kraftControllerEpoch"`
		listeners
		Process   cluster.ProcessID `json:"regent_process,omitempty"`
		FailAfter int64             `json:"regent_fail_after_ms,omitempty"`
	}{2, c.Broker, now.UnixMilli(), kraftEpoch, encodeListeners(c.Endpoints), c.Process, c.FailAfter.Milliseconds()})
}

// DecodeClaim reads a claim of any version, or a bare id. A negative id is an error.
func DecodeClaim(data []byte) (Claim, error) {
	var node struct {
		addresses
		Broker     natural           `json:"brokerid"`
		KRaftEpoch *integer          `json:"kraftControllerEpoch"`
		Process    cluster.ProcessID `json:"regent_process"`
		FailAfter  natural           `json:"regent_fail_after_ms"`
	}
	v, err := jsondoc.ParseNode(data)
	if v.Present() && !v.Opens('{') {
		err = v.Decode(&node.Broker)
	} else if err == nil {
		_, err = jsondoc.Unmarshal(data, jsondoc.AnyVersion, &node, "brokerid")
	}
	if err != nil {
		return Claim{}, err
	}
	endpoints, err := node.endpoints()
	return result(Claim{
		Broker: cluster.BrokerID(node.Broker), Endpoints: endpoints, KRaft: node.KRaftEpoch != nil && *node.KRaftEpoch >= 0,
		Process: node.Process, FailAfter: time.Duration(node.FailAfter) * time.Millisecond,
	}, err)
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

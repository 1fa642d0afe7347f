package layout

import (
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
)

// Grants has an ephemeral node for each process that holds leases.
const Grants = "/regent/grants"

// GrantPath returns the place of a grant. token is never used twice, so a grant that has been
// removed cannot come back.
func GrantPath(id cluster.BrokerID, token string) string { return numbered(Grants, id) + "_" + token }

// GrantHolder returns the broker that a child of [Grants] belongs to.
func GrantHolder(name string) (cluster.BrokerID, error) {
	id, _, _ := strings.Cut(name, "_")
	return ParseBrokerID(id)
}

// singleOwnerVersion is that of a single-owner topic's node. A reader that would take the topic for
// a replicated one refuses it.
const singleOwnerVersion = 4

type singleOwnerNode struct {
	Lease          natural `json:"lease_ms"`
	ReleaseTimeout natural `json:"release_timeout_ms"`
}

func appendSingleOwner(out []byte, o *cluster.SingleOwner) []byte {
	out = strconv.AppendInt(append(out, `,"regent_single_owner":{"lease_ms":`...), o.Lease.Milliseconds(), 10)
	out = strconv.AppendInt(append(out, `,"release_timeout_ms":`...), o.ReleaseTimeout.Milliseconds(), 10)
	return append(out, '}')
}

func (n *singleOwnerNode) decode() (*cluster.SingleOwner, error) {
	if n == nil {
		return nil, nil
	}
	o := &cluster.SingleOwner{Lease: time.Duration(n.Lease) * time.Millisecond, ReleaseTimeout: time.Duration(n.ReleaseTimeout) * time.Millisecond}
	return o, o.Validate()
}

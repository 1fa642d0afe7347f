package layout

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

// The folders of failure detection. Each is made when it is first needed, and has nodes
// that are named for brokers.
const (
	// Failures holds a [cluster.Failure] for each node that the controller cannot reach.
	Failures = "/regent/failures"
	// Challenges has an ephemeral node from each newcomer that would take a crashed
	// process's id. A process that lives deletes it.
	Challenges = "/regent/challenges"
	// Objections has an ephemeral node from each node that the controller cannot reach,
	// and that reaches another such node itself.
	Objections = "/regent/objections"
)

// FailurePath returns the path of a node's [cluster.Failure].
func FailurePath(id cluster.BrokerID) string { return numbered(Failures, id) }

// ChallengePath returns the path of a challenge to the process that has a broker id.
func ChallengePath(id cluster.BrokerID) string { return numbered(Challenges, id) }

// ObjectionPath returns the path of a node's objection.
func ObjectionPath(id cluster.BrokerID) string { return numbered(Objections, id) }

type failureNode struct {
	Version int `json:"version"`
	cluster.Failure
}

// EncodeFailure returns the data of a node under [Failures].
func EncodeFailure(f cluster.Failure) []byte {
	f.Time = storedTime(f.Time)
	return jsondoc.Marshal(failureNode{1, f})
}

// DecodeFailure reads a node under [Failures].
func DecodeFailure(data []byte) (cluster.Failure, error) {
	var f cluster.Failure
	_, err := jsondoc.Unmarshal(data, 1, &f, "process")
	return result(f, err)
}

package cluster

import (
	"fmt"
	"time"
)

// Finding is what one node found out about another process when it tried to reach it.
type Finding string

// The findings. The zero value is none: the node was itself paused, or could not try.
const (
	// Answers means that the process answered.
	Answers Finding = "answers"
	// Crashed means that a connection to its address was refused, or was answered by
	// another process.
	Crashed Finding = "crashed"
	// Silent means that it did not answer in time.
	Silent Finding = "silent"
)

// Failure says that the controller cannot reach a process whose session still lasts.
// Such a node is given nothing new. If the failure is a verdict, the node also loses
// every leadership and ISR place that others can take.
type Failure struct {
	Broker  BrokerID  `json:"broker"`
	Process ProcessID `json:"process"`
	Address string    `json:"address"`
	// Finding is [Crashed] or [Silent], and Evidence says what showed it.
	Finding  Finding `json:"finding"`
	Evidence string  `json:"evidence"`
	// Judge is the node that found it. Witness is another that tried the process itself
	// and saw the same, or [NoBroker].
	Judge   BrokerID `json:"judge"`
	Witness BrokerID `json:"witness"`
	// Verdict says that the process counts as failed. Otherwise it fails only when its session ends.
	Verdict bool      `json:"verdict"`
	Time    time.Time `json:"time"`
	// ControllerEpoch is that of the last controller to uphold it, or of the one that
	// it deposed.
	ControllerEpoch ControllerEpoch `json:"controller_epoch"`
}

// String describes the failure in a sentence that starts with a verb.
func (f Failure) String() string {
	if !f.Verdict {
		return fmt.Sprintf("cannot be reached from node %d at %s: %s; it is given nothing new, and its session decides the rest", f.Judge, f.Address, f.Evidence)
	}
	seen := fmt.Sprintf("node %d", f.Judge)
	if f.Witness != NoBroker {
		seen = fmt.Sprintf("nodes %d and %d", f.Judge, f.Witness)
	}
	return fmt.Sprintf("has failed, as seen by %s at %s: %s", seen, f.Address, f.Evidence)
}

// HeartbeatRequest asks which process is at an address. It needs [FeatureHeartbeats].
type HeartbeatRequest struct {
	answeredBy[*HeartbeatResponse]
	// Hold is how long the node may keep its answer back. While the call is open, the
	// caller learns at once if the connection breaks.
	Hold time.Duration
}

// Class returns [ClassPeer].
func (*HeartbeatRequest) Class() Class { return ClassPeer }

// HeartbeatResponse names the process that answers.
type HeartbeatResponse struct {
	isResponse
	Process ProcessID
}

// WitnessRequest asks a node to try another process itself. It needs [FeatureHeartbeats]. The
// witness takes the address from the store, so no request can make it dial another.
type WitnessRequest struct {
	answeredBy[*WitnessResponse]
	Broker  BrokerID
	Process ProcessID
}

// Class returns [ClassPeer].
func (*WitnessRequest) Class() Class { return ClassPeer }

// WitnessResponse says what the witness found.
type WitnessResponse struct {
	isResponse
	Finding Finding
}

// Package verdict holds the rules by which a process counts as failed before its
// session ends. The controller applies them to every node, and candidates to the
// controller. It is pure.
package verdict

import "github.com/regent/regent/cluster"

// Observation is the latest that one node has found out about another.
type Observation struct {
	Node    cluster.BrokerID
	Process cluster.ProcessID
	Address string
	// Finding is none while the node is only overdue: it has been silent for half its limit.
	Finding  cluster.Finding
	Evidence string

	// Alone says that the cluster has no third node that could be a witness.
	Alone bool
	// Witness tried the process itself and found the same. It is NoBroker if none did, or if
	// those that did were [Outvoted].
	Witness cluster.BrokerID
	// Asked counts the nodes that were asked to be witnesses, and Mute those of them
	// that were silent themselves.
	Asked, Mute int
}

// Failing reports whether the node has crashed, or has been silent for its whole limit.
func (o Observation) Failing() bool {
	return o.Finding == cluster.Crashed || o.Finding == cluster.Silent
}

// Quiet reports whether the node is silent, or on its way to that.
func (o Observation) Quiet() bool { return o.Finding == cluster.Silent || o.Finding == "" }

// Amid returns what an observation is worth when so many of the nodes are silent. Past a third,
// the cause is more likely the network, or whoever is listening, so no witness of silence counts.
func (o Observation) Amid(silent, of int) Observation {
	if o.Finding == cluster.Silent && silent >= 2 && 3*silent > of {
		o.Witness = cluster.NoBroker
	}
	return o
}

// Outvoted reports whether a watcher and the witnesses that agree with it fail to outnumber
// those that reach the process.
func Outvoted(agreeing, reaching int) bool { return 1+agreeing <= reaching }

// Given reports whether an observation is enough for a verdict.
func (o Observation) Given() bool {
	switch witnessed := o.Witness != cluster.NoBroker; o.Finding {
	case cluster.Crashed:
		return witnessed || o.Alone
	case cluster.Silent:
		return witnessed // Of two nodes that cannot hear each other, either may be the one cut off.
	}
	return false
}

// Failure returns what is stored of a failing node, without its time and epoch.
func (o Observation) Failure(judge cluster.BrokerID) cluster.Failure {
	return cluster.Failure{
		Broker: o.Node, Process: o.Process, Address: o.Address, Finding: o.Finding, Evidence: o.Evidence,
		Judge: judge, Witness: o.Witness, Verdict: o.Given(),
	}
}

// Stands reports whether a stored failure is about a node's present process, and has
// been upheld until the given epoch began. A controller that detects no failures
// neither upholds nor lifts one, so it must not be revived by the one after that.
func Stands(f cluster.Failure, node cluster.Broker, epoch cluster.ControllerEpoch) bool {
	return f.Broker == node.ID && f.Process != "" && f.Process == node.Process && (f.ControllerEpoch == epoch || f.Verdict && f.ControllerEpoch == epoch-1)
}

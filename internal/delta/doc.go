// Package delta is the encoding of what Regent's controller tells Regent's nodes.
//
// An update is one or more messages on one connection, which the node applies together. A
// message is a [Header] and then records, each of which is about one topic. A record does not
// depend on its receiver or on its place, so the controller encodes it once for all nodes.
// [Marks] before it say which of its partitions give the receiver a role.
//
// Nothing is sent on trust that a node has what came before. The last message has a [Digest] of
// the list of brokers that must result and, for a complete state, one of all topics. A node
// that comes to another result applies nothing, and answers with a [Mismatch]. The controller
// then adds what differs in further messages.
//
// Numbers are varints, and a text or a list follows its length. Nodes of different releases
// read this encoding, so a change to it needs a new feature.
package delta

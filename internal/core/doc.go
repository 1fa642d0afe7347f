// Package core is the controller's logic for one term. It is given events and the
// time, and returns reads and writes for the store, updates for brokers, replies
// and when to call again. It does no I/O, starts no goroutine, takes no lock, reads
// no clock and never depends on a map's order, so the same events always give the
// same output. The files in testdata show it at work.
//
// # Steps
//
// An event only notes that something is due. The work happens in steps, each of
// which is bounded and makes a few calls to the store, one after the other.
// [Controller.Step] picks the most urgent work each time, so a failover waits for
// one step at most. Nothing else happens during a step, and brokers hear its result
// when it ends: that is, only after the store holds it.
//
// # Decisions follow from facts
//
// Whatever may concern a partition marks it dirty. A dirty partition is reconciled:
// package fsm compares it with the standing of its brokers, and says what it must
// become. The same path serves a broker's death, a shutdown, the end of a move and a
// takeover. If the store refuses a write, the partition is read and marked dirty
// again. Nothing is kept that the store does not hold, so a controller can die
// between any two writes and the next one finishes its work.
package core

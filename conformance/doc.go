// Package conformance checks a backend against the contract of package coord, whose numbered
// rules are in docs/contract.md. A backend's test describes its set-up in a [Harness] and calls
// [Run]. [CheckStore] runs the checks that are harmless to a store in use.
//
// The suite puts its own proxy between client and store, to cut and stall connections, lose
// replies and deliver requests late. It compares random operation sequences with package memory,
// and checks concurrent histories for linearizability.
//
// The full suite is the default, and takes a few minutes; [Harness.Quick] selects a shorter one.
// A violation is never retried. A check that is interrupted in a way that the contract allows, as
// when a busy machine lets a short session time out, starts again with longer timeouts, and the
// verdict says so. A pass is evidence and not proof: run with -race, more than once, and on an
// ensemble with [Harness.Partition].
package conformance

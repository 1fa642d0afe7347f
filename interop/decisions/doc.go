// Package decisions holds the tests which check that Regent's controller decides as Kafka's does.
//
// A scenario is a list of steps, played on Regent's brokers under either controller. What Kafka
// answered and stored after each step is a transcript. The transcripts in testdata are replayed
// against Regent without Kafka; with the build tag interop they are recorded afresh first.
package decisions

// Package bench times Regent's controller against Kafka's, against the store's bare writes and
// against the last release. It needs Linux and Java, and is a set of Go benchmarks that each run once:
//
//	make bench PART=Kafka
//
// The parts are Targets, Failover, Placement, Kafka, Stores, Scale, KRaft, Busy, Release and Costs;
// add ARGS=-help for sizes, runs and profiles. Each prints a table, and writes it with its samples
// to the folder that -out names. docs/performance.md describes the method.
package bench

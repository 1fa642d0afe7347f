// Package bench times Regent's controller against Kafka's and against the store's bare
// writes. It needs Linux and Java, and is a set of Go benchmarks that each run once:
//
//	go test -tags interop ./interop/bench -run '^$' -benchtime 1x -bench Kafka
//
// The parts are Kafka, Stores, Scale and KRaft; add "-args -help" for sizes, runs and
// profiles. Each prints a table, and writes it with its samples and a plot to the folder
// that -out names. docs/performance.md describes the method.
package bench

// Package cluster is Regent's vocabulary: brokers, partitions, metadata, the
// requests that nodes exchange, and the interfaces that carry them.
//
// Slices inside these values are shared between goroutines and never copied on
// the way. Treat every one that you receive, or have handed over, as read-only.
package cluster

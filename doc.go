// Package regent is Kafka's controller as a library, for a service that is
// partitioned and replicated. The nodes of a cluster elect one controller, fenced
// by an epoch, which places replicas, picks each partition's leader from its
// in-sync replicas, and repairs the cluster as brokers come and go. Regent moves
// no data: the service does, in the roles that it is given.
//
// Open a store with one of the backends under coord, implement [broker.Handler], and call [Start]
// in each process. A service that keeps no copies of its data needs only package shard. Package
// client creates topics and finds leaders from outside, and package regenttest runs a cluster
// inside a test.
package regent

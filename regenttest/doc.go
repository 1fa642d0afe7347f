// Package regenttest runs a cluster of real nodes inside one process, on any
// store, and breaks it on request.
//
// The author of a service tests a handler with [Start]:
//
//	c := regenttest.Start(t, regenttest.Config{Brokers: 3, Handler: newService})
//
// and then creates topics through [Cluster.Client], kills, pauses and restarts
// nodes, and waits with [Cluster.AwaitSettled]. [New] does the same without a
// test. With the default store and transport, a cluster runs under
// testing/synctest, where timeouts take no time.
//
// The author of a backend runs the controller on it with [Run]. [Simulate]
// runs a cluster, with a service's handler if one is given, under random faults.
//
// Goroutines cannot be stopped, so a node is paused or killed by holding or
// refusing all that passes between it and the store, other nodes and its
// handler. Work that a handler does on goroutines of its own goes on during a
// pause, and must end with the context that the handler was given.
package regenttest

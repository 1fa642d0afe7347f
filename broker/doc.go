// Package broker is a cluster's member, and what a service is written against.
// The root package starts one; a service implements [Handler], and asks its
// [Member] about the cluster.
//
// A broker registers in the store, again after each expiry, and acts only on
// what the newest controller sends to its present registration. It hands the
// service a [Role] for each replica: lead, follow, stop or delete. While the
// store is down, roles stay as they are and metadata is still served.
//
// # Leading
//
// Holding the role is no proof of leadership, since a deposed leader may not know it yet. A
// [Tracker] keeps the ISR from the followers' progress, and says when a write is safe to
// acknowledge and a read safe to serve. A service with rules of its own calls [Member.ChangeISR]
// instead, and one without data uses [Dataless].
//
// # Deleting
//
// A gap in the metadata alone never deletes data. The service is told to delete a replica when the
// controller asks for that, or when the controller's complete state omits it, or gives its name to
// another topic, and a fresh read of the store agrees. Whatever cannot be read is kept.
package broker

// Package coord is a coordination store with one contract on every backend:
// ZooKeeper's model, cut to what any such store can keep exactly.
//
// A [Store] comes from a backend (packages zookeeper, etcd and memory) and
// opens sessions. All work goes through a [Session]:
//
//   - Nodes form a tree. Each has bytes, a [Version] and a creation [Stamp],
//     and is persistent or ephemeral: owned by a session and gone with it.
//   - [Session.Commit] applies a transaction whole or not at all. It ends in
//     one of three ways: applied, not applied, or [ErrUnknownOutcome]. After
//     [Session.Settle], a read tells what became of an unknown write.
//   - [Session.Watch] says "read again", and never misses the last change.
//   - A session is [Live], [InDoubt] or [Expired]. It is never replaced behind
//     its user's back; a [Keeper] replaces one on request.
//
// On top of these, a [Counter] hands out epochs with a [Fence] that makes the
// store refuse writes from older ones, and an [Election] picks one holder of a
// claim at a time.
//
// A backend is only a [Driver]. Paths, roots, limits, the session's clock and
// the merging of watches are handled here, once for all backends.
package coord

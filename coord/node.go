package coord

import "strconv"

// Version counts the writes to a node: 0 at creation, and 1 more with each
// set. It starts again when the node is deleted and created anew.
type Version int32

// AnyVersion matches every version of a node that exists.
const AnyVersion Version = -1

// Stamp orders creations across a store. It is positive, and grows from one
// transaction to the next; only its order has a meaning.
type Stamp int64

// SessionID identifies a session at its store. Zero means no session.
type SessionID int64

// Epoch is a value of a [Counter]. The first is 1.
type Epoch int32

// Node is a node as it was read. The zero Node is one that does not exist.
type Node struct {
	Exists  bool
	Data    []byte // nil if empty; the reader may keep and change it
	Version Version
	Created Stamp
	Owner   SessionID // zero for a persistent node
}

// State is what a session knows of its own life.
type State int

const (
	// Live means that the store cannot have timed the session out yet.
	Live State = iota
	// InDoubt means that the store has been silent for so long that it may
	// time the session out. The session becomes live again or expires.
	InDoubt
	// Expired means that the store said the session is over, or that it was
	// closed. It is final.
	Expired
)

func (s State) String() string {
	return enumName(int(s), "live", "in doubt", "expired")
}

// WatchKind says which changes a watch reports.
type WatchKind int

const (
	// WatchNode reports that the node was created, set or deleted.
	WatchNode WatchKind = iota
	// WatchChildren reports that the node, or a direct child of it, was
	// created or deleted.
	WatchChildren
)

func (k WatchKind) String() string { return enumName(int(k), "node", "children") }

func enumName(i int, names ...string) string {
	if i < 0 || i >= len(names) {
		return "unknown(" + strconv.Itoa(i) + ")"
	}
	return names[i]
}

package zookeeper

import (
	"context"

	"github.com/regent/regent/coord"
)

// OpenWithResolver is Open with a DNS resolver of the test's.
var OpenWithResolver = open

// CloseBehindItsBack ends a session over a connection of its own, without telling the client.
// ZooKeeper has no command that ends someone else's session.
func CloseBehindItsBack(ctx context.Context, c coord.Conn) error {
	l := c.(*conn).link
	for {
		// The client, finding its connection closed, may take the session back first.
		err := l.visit(ctx, l.closeSession)
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

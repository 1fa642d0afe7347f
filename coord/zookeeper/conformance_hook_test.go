package zookeeper

import (
	"context"
	"net"

	"github.com/regent/regent/coord"
)

// CloseBehindItsBack ends a session over a connection of its own, without telling the client.
// ZooKeeper has no command that ends someone else's session.
func CloseBehindItsBack(ctx context.Context, c coord.Conn) error {
	l := c.(*conn).link
	for {
		// The client, finding its connection closed, may take the session back first.
		err := l.visit(ctx, func(sock net.Conn) error { return closeSession(sock, l.session()) })
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

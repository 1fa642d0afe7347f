package zookeeper

import (
	"context"

	"github.com/regent/regent/coord"
)

// OpenWithResolver is Open with a DNS resolver of the test's.
var OpenWithResolver = open

// CloseBehindItsBack ends a session over a connection of its own, without telling the client.
// ZooKeeper has no command that ends someone else's session. It dials the given servers, since
// the client's own way to them may be broken.
func CloseBehindItsBack(ctx context.Context, c coord.Conn, servers []string) error {
	l := c.(*conn).link
	for i := 0; ; i++ {
		// The client, finding its connection closed, may take the session back first.
		err := l.visitOne(ctx, server{name: servers[i%len(servers)]}, l.closeSession)
		if err == nil || ctx.Err() != nil {
			return err
		}
	}
}

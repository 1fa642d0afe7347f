package driverkit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

func TestAWriteNotifiesTheWatchesThatItConcerns(t *testing.T) {
	var ws driverkit.Watches
	var fired []string
	for _, path := range []string{"/", "/a", "/a/b", "/a/b/c"} {
		for _, kind := range []coord.WatchKind{coord.WatchNode, coord.WatchChildren} {
			ws.Add(1, path, kind, func() { fired = append(fired, kind.String()+" "+path) })
		}
	}
	structural := []string{"node /a/b", "children /a/b", "children /a"}
	for how, want := range map[coord.OpKind][]string{
		coord.OpCreate: structural, coord.OpDelete: structural, coord.OpSet: {"node /a/b"}, coord.OpCheck: nil,
	} {
		fired = nil
		ws.Changed("/a/b", how)
		require.Equal(t, want, fired, how)
	}
}

func TestRemovingWatchesLeavesTheOthers(t *testing.T) {
	var ws driverkit.Watches
	var fired []string
	add := func(session coord.SessionID, path, name string) func() {
		return ws.Add(session, path, coord.WatchNode, func() { fired = append(fired, name) })
	}
	add(1, "/z", "first")
	stopped := add(1, "/a", "stopped")
	removed := add(2, "/a", "removed")
	add(3, "/a", "last")
	stopped()
	ws.RemoveSession(2)
	removed()
	ws.NotifyAll()
	require.Equal(t, []string{"first", "last"}, fired)
}

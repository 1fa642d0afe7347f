package zookeeper_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/internal/testserver"
)

func TestTheAddressesOfANameTakeTurns(t *testing.T) {
	name, resolver := testserver.NameWithDeadAddresses(t, testserver.Shared(t, testserver.ZooKeeper).Addrs()[0])
	store, err := zookeeper.OpenWithResolver(zookeeper.Config{Servers: []string{name}}, resolver)
	require.NoError(t, err)
	ctx, s := connect(t, store)
	_, err = s.Server(ctx)
	require.NoError(t, err)
	require.NoError(t, s.Close(ctx))
}

package etcd_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/internal/testserver"
)

func TestTheAddressesOfANameTakeTurns(t *testing.T) {
	name, resolver := testserver.NameWithDeadAddresses(t, testserver.Shared(t, testserver.Etcd).Addrs()[0])
	store, err := etcd.OpenWithResolver(etcd.Config{Endpoints: []string{name}}, resolver)
	require.NoError(t, err)
	ctx, s := connect(t, store)
	require.NoError(t, s.Close(ctx))
}

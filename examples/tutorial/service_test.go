package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/shard"
)

func TestTicketsStayUniqueWhenTheOwnerStops(t *testing.T) {
	ctx, store := t.Context(), memory.New()
	c, err := client.Connect(ctx, store, client.Config{})
	require.NoError(t, err)
	defer func() { _ = c.Close() }()

	seen := map[string]bool{}
	for range 3 {
		service, err := shard.Start(ctx, store, config, issue)
		require.NoError(t, err)
		ticket, err := take(ctx, c, "bakery")
		require.NoError(t, err)
		require.NotContains(t, seen, ticket)
		seen[ticket] = true
		require.NoError(t, service.Close())
	}
}

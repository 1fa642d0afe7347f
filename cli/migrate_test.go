package cli

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
)

func TestMigrateAsksFirstAndGivesTheTargetItsOwnCredentials(t *testing.T) {
	const to = "--to=mem://local/next"
	sh := newShell(t)
	next, err := sh.config.Stores["mem"](StoreConfig{Root: "/next"})
	require.NoError(t, err)
	sh.start(regent.Config{ID: 1, NextStore: next})
	sh.ok("topics", "create", "t", "--partitions", "2", "--replication-factor", "1")

	for cause, args := range map[string][]string{
		"compact layout":             {to},
		"either --to URL":            {"--yes"},
		"--abort alone":              {to, "--abort"},
		"REGENT_NEXT_STORE_PASSWORD": {to, "--yes", "--next-store-user=me"},
	} {
		_, stderr := sh.exits(exitUsage, append([]string{"migrate"}, args...)...)
		assert.Contains(t, stderr, cause)
	}
	assert.Contains(t, sh.ok("migrate", "--abort"), "No migration is under way")
	assert.Contains(t, sh.ok("migrate", to, "--dry-run"), "Would move 1 topic with 2 partitions, and 1 node")
	assert.Empty(t, sh.ok("store", "ls", "/", "--store=mem://local/next"))

	t.Setenv("REGENT_NEXT_STORE_USER", "me")
	t.Setenv("REGENT_NEXT_STORE_PASSWORD", "secret")
	sh.opened = nil
	assert.Contains(t, sh.ok("migrate", to, "--yes"), "Moved 1 topic with 2 partitions, and 1 node")
	require.Len(t, sh.opened, 2)
	for _, c := range sh.opened {
		assert.Equal(t, c.Root == "/next", slices.Equal([]string{c.Username, c.Password}, []string{"me", "secret"}), c.Root)
	}
	assert.Contains(t, sh.ok("migrate", to, "--yes"), "is finished")
	_, stderr := sh.exits(exitFailure, "status")
	assert.Regexp(t, `the cluster has moved to \S*/next`, stderr)
	sh.ok("topics", "create", "u", "--partitions", "1", "--replication-factor", "1", "--store=mem://local/next")
}

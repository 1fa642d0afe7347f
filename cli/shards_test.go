package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASingleOwnerTopicIsCreatedAndDescribedByCommand(t *testing.T) {
	sh := newShell(t)
	sh.startInRacks("..")
	assert.Contains(t, sh.ok("topics", "create", "a", "--partitions", "2", "--single-owner", "--lease"), "2 shards, single owners with a lease of 5s.")
	assert.Regexp(t, `SHARD +OWNER +TOKEN\n0 +1 +0\n1 +2 +0\n`, sh.ok("topics", "describe", "a"))
	assert.Contains(t, sh.ok("topics", "create", "b", "--single-owner", "--lease=1m", "--release-timeout", "2s", "--json"),
		`"single_owner":{"lease_ns":60000000000,"release_timeout_ns":2000000000}`)
	assert.Contains(t, sh.ok("brokers", "drain", "1", "--wait", "--json"), `"replicas":0`)

	for want, flags := range map[string][]string{
		"need --single-owner":   {"--lease"},
		"a shard has one owner": {"--single-owner", "--replication-factor", "2"},
		"the lease is 1ms":      {"--single-owner", "--lease=1ms"},
	} {
		_, stderr := sh.exits(exitUsage, append([]string{"topics", "create", "c"}, flags...)...)
		assert.Contains(t, stderr, want)
	}
}

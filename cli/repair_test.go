package cli

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatusGivesTheRepairAndTheRepairSaysWhatItRisks(t *testing.T) {
	sh := newShell(t)
	sh.withTopic(2)
	assert.Equal(t, "Topic t has nothing to repair.\n", sh.ok("topics", "repair", "t"))
	assert.NotContains(t, sh.ok("status"), "repair")

	sh.ok("store", "set", "/brokers/topics/t/partitions/1/state", "junk")
	sh.ok("store", "set", "/brokers/topics/-v", "junk")
	sh.ok("store", "set", "/brokers/topics/$(reboot)", "junk")
	sh.ok("store", "set", "/brokers/topics/it's", "junk")
	sh.ok("store", "set", "/config/topics/t", "junk")
	assert.Contains(t, sh.ok("status"), `
  regent store rm --recursive '/brokers/topics/$(reboot)'
  regent store rm --recursive '/brokers/topics/it'\''s'
  regent store set '/config/topics/t' - < corrected.json

`)
	assert.Regexp(t, `\n  regent topics repair -- -v\n  regent topics repair t\n$`, sh.ok("status"))
	assert.Contains(t, sh.ok("status", "--json"), `"quarantined":["-v","t"]`)
	assert.Regexp(t, `(?s)\n1 +none +0 +1 +- +quarantined.*\n  regent topics repair t\n$`, sh.ok("topics", "describe", "t"))
	assert.Equal(t, "Would run an unclean election for 1 partition.\n  t-0\n", sh.ok("elect", "unclean", "--topic", "t", "--dry-run"))
	_, stderr := sh.exits(exitFailure, "topics", "repair", "--", "-v")
	assert.Contains(t, stderr, "no registered node knows its replicas")

	preview := sh.ok("topics", "repair", "t", "--dry-run")
	assert.Contains(t, preview, "Would write a state with no leader, at leader epoch 100000, that needs an unclean election.")
	assert.Contains(t, preview, "Warning for t-1: No node knows their state")
	assert.Contains(t, sh.ok("topics", "repair", "t", "--dry-run", "--json"), `"repaired":false`)
	assert.Equal(t, "junk\n", sh.ok("store", "get", "/brokers/topics/t/partitions/1/state"))

	stdout, stderr := sh.exits(exitOK, "topics", "repair", "t", "--json")
	var result repairResult
	require.NoError(t, json.Unmarshal([]byte(stdout), &result))
	assert.True(t, result.Repaired && result.States[0].NeedsUnclean)
	assert.Contains(t, stderr, "Writing a state with no leader")

	sh.ok("store", "rm", "/brokers/topics/t/partitions/1/state")
	assert.Contains(t, sh.ok("topics", "repair", "t"), "regent elect unclean --topic=t --partition=1\n")
}

func TestAnElectionOfQuarantinedPartitionsIsNotOneOfAll(t *testing.T) {
	sh := newShell(t)
	sh.withTopic(1)
	sh.ok("store", "set", "/brokers/topics/t/partitions/0/state", "junk")
	_, stderr := sh.exits(exitFailure, "elect", "preferred", "--topic", "t")
	assert.Contains(t, stderr, "every partition of topic t is quarantined")
}

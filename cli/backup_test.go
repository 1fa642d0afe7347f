package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent"
)

func TestARecoveryKeepsTheFilesSettingsAndRefusesAnUnknownKey(t *testing.T) {
	const target = "--store=mem://local/restored"
	sh := newShell(t)
	sh.start(regent.Config{ID: 1})
	sh.ok("topics", "create", "old", "--partitions", "2", "--replication-factor", "1")
	sh.ok("store", "set", "/kafka-acl", "x")
	backup, stderr := sh.exits(exitOK, "backup", "save")
	assert.Regexp(t, `left out, .*: /kafka-acl\nSaved 1 topic with 2 partitions`, stderr)
	sh.ok("topics", "create", "recent", "--partitions", "1", "--replication-factor", "1", "--config", "min.insync.replicas=2")
	described := sh.ok("topics", "describe", "--json")

	sh.stdin = backup
	assert.Regexp(t, `No node can use this root.*\n.*does not stop Kafka's brokers`, sh.ok("backup", "restore", "-", target))
	sh.stdin = "\n" + strings.Replace(described, `"leader_epoch":0`, `"leaderEpoch":250000`, 1)
	_, stderr = sh.exits(exitFailure, "recover", "run", "-", target)
	assert.Regexp(t, `line 2, column \d+: the key "leaderEpoch" is not known; is it a misspelling of "leader_epoch"`, stderr)

	sh.stdin = described
	assert.Contains(t, sh.ok("recover", "run", "-", target), "with the file's settings: recent")
	assert.Contains(t, sh.ok("topics", "describe", "recent", target), "min.insync.replicas=2")
}

package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
)

// startInRacks runs a broker for each letter, or a dot for one without a rack.
func (sh *shell) startInRacks(racks string) {
	for i, rack := range racks {
		cfg := regent.Config{ID: cluster.BrokerID(i + 1)}
		if rack != '.' {
			cfg.Rack = string(rack)
		}
		sh.start(cfg)
	}
}

func TestABrokerIsDrainedPinnedAndBalancedByCommand(t *testing.T) {
	sh := newShell(t)
	sh.startInRacks("...")
	sh.ok("topics", "create", "t", "--replica-assignment", "3:1,1:3,1:2")
	assert.Contains(t, sh.ok("brokers", "drain", "3", "--dry-run"), "Would drain broker 3 of 2 replicas.")
	assert.NotContains(t, sh.ok("brokers", "list"), "draining")

	assert.Contains(t, sh.ok("balancer", "pin", "t", "--partition", "1"), "Pinned t (1).")
	sh.ok("brokers", "drain", "3")
	sh.await(`(?s)Mode +off.*Pinned +t \(1\).*t-1: its replica on broker 3 cannot move: the partition is pinned.*3 +\d+% +draining`, "balancer", "status")
	sh.await(`Waiting\n  t-1: its replica on broker 3 cannot move`, "status")
	sh.ok("balancer", "unpin", "t")
	assert.JSONEq(t, `{"broker":3,"cordon":"draining","replicas":0}`, sh.ok("brokers", "drain", "3", "--wait", "--json"))
	assert.NotContains(t, sh.ok("reassign", "generate"), "3")

	sh.ok("brokers", "uncordon", "3")
	sh.await(`"replicas":\[[^]]*3`, "balancer", "plan")
	assert.Regexp(t, `Mode +balance\nRepair after +15m0s`, sh.ok("balancer", "set", "--mode", "balance", "--interval", "100ms"))
	assert.Regexp(t, `Mode +balance\nRepair after +1h0m0s`, sh.ok("balancer", "set", "--repair-after", "1h"))
	sh.await(`(?m)^3 +live +\S+ +2 `, "brokers", "list")

	for _, args := range [][]string{{"brokers", "cordon", "9"}, {"balancer", "pin", "u"}, {"balancer", "pin", "t", "--partition", "3"}} {
		_, stderr := sh.exits(exitFailure, args...)
		assert.Regexp(t, "no broker 9|topic u does not exist|only partitions 0 to 2", stderr)
	}
}

func TestSafeToStopTakesSeveralBrokersAndHeedsTheMinimum(t *testing.T) {
	sh := newShell(t)
	sh.startInRacks("...")
	sh.ok("topics", "create", "t", "--replica-assignment", "1:2:3", "--config", "min.insync.replicas=2")
	assert.Contains(t, sh.ok("brokers", "safe-to-stop", "2"), "Broker 2 is safe to stop.")
	stdout, stderr := sh.exits(exitFailure, "brokers", "safe-to-stop", "2", "3")
	assert.Contains(t, stdout, "would fall below min.insync.replicas, and take no writes: t-0")
	assert.Contains(t, stderr, "brokers 2,3 are not safe to stop")
}

func TestAPlanCanIgnoreRacksThatOnlySomeBrokersHave(t *testing.T) {
	sh := newShell(t)
	sh.startInRacks("a.b")
	sh.ok("topics", "create", "t", "--replica-assignment", "1:3")
	_, stderr := sh.exits(exitFailure, "reassign", "generate", "--without", "3")
	assert.Contains(t, stderr, "--ignore-racks")
	assert.Contains(t, sh.ok("reassign", "generate", "--without", "3", "--ignore-racks"), "[1,2]")
}

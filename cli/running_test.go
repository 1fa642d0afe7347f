package cli

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
)

// start runs a node on the shell's store.
func (sh *shell) start(cfg regent.Config) {
	store, err := sh.config.Stores["mem"](StoreConfig{Root: "/root"})
	require.NoError(sh.t, err)
	cfg.Listen, cfg.Handler = "127.0.0.1:0", &broker.Dataless{}
	node, err := regent.Start(sh.t.Context(), store, cfg)
	require.NoError(sh.t, err)
	sh.t.Cleanup(func() { _ = node.Close() })
}

// await repeats a command until it prints what matches a pattern.
func (sh *shell) await(pattern string, args ...string) {
	sh.t.Helper()
	require.EventuallyWithT(sh.t, func(c *assert.CollectT) {
		var out strings.Builder
		Run(sh.t.Context(), sh.config, args, strings.NewReader(""), &out, &out)
		assert.Regexp(c, pattern, out.String())
	}, time.Minute, 20*time.Millisecond)
}

func TestStatusNamesANodeThatGetsNoUpdates(t *testing.T) {
	wrong, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	closed := make(chan struct{})
	t.Cleanup(func() { _ = wrong.Close(); <-closed })
	go func() {
		defer close(closed)
		for conn, err := wrong.Accept(); err == nil; conn, err = wrong.Accept() {
			_ = conn.Close()
		}
	}()
	sh := newShell(t)
	sh.start(regent.Config{ID: 1})
	sh.start(regent.Config{ID: 2, Role: regent.RoleBroker, Advertise: wrong.Addr().String()})
	sh.await(`Waiting\n  broker 2: does not get the controller's updates`, "status")
	sh.await(`degraded\n  Broker 2 does not take the controller's updates`, "status", "--check")
}

func TestAnOldKafkasEmptyISRIsOfflineAndNotDamaged(t *testing.T) {
	sh := newShell(t)
	sh.withTopic(2)
	sh.ok("store", "set", "/brokers/topics/t/partitions/0/state", `{"controller_epoch":1,"leader":-1,"version":1,"leader_epoch":4,"isr":[]}`)
	sh.start(regent.Config{ID: 1})
	sh.await(`(?s)Offline +1[^\n]*t-0\n.*t-0: .*needs an unclean election`, "status")
	assert.NotContains(t, sh.ok("status"), "Unreadable")
	assert.Regexp(t, `\n0 +none +4 +1 +- +offline; no replica is known to have all the data\n1 +1 `, sh.ok("topics", "describe", "t"))
	assert.Equal(t, "Topic t has nothing to repair.\n", sh.ok("topics", "repair", "t"))

	assert.Contains(t, sh.ok("elect", "unclean", "--topic", "t"), "Elected a leader of 1 partition: t-0")
	assert.Regexp(t, `\n0 +1 +5 +1 +1\b`, sh.ok("topics", "describe", "t"))
}

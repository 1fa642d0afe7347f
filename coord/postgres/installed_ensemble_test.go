//go:build ensemble

package postgres_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/internal/testserver"
)

// publicFile returns the name of a file that a server which is not root's can read.
func publicFile(t *testing.T, content string) string {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o755))
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	name := filepath.Join(dir, "file")
	require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
	return name
}

func startPgBouncer(t *testing.T, server *testserver.Server, mode string) (url string) {
	binary, err := exec.LookPath("pgbouncer")
	if err != nil {
		binary, err = exec.LookPath("/usr/sbin/pgbouncer")
	}
	require.NoError(t, err, "install the package pgbouncer")
	addr := testserver.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	_, serverPort, _ := net.SplitHostPort(server.Addrs()[0])
	cmd := exec.CommandContext(t.Context(), binary, publicFile(t, fmt.Sprintf(
		"[databases]\nregent = host=127.0.0.1 port=%s user=regent\n[pgbouncer]\n"+
			"listen_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\npool_mode = %s\n", serverPort, port, mode)))
	user, err := testserver.Unprivileged()
	require.NoError(t, err)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return server.URLVia([]string{addr}, server.FreshRoot()) // a store keeps dialing until it listens
}

func TestInstalledPgBouncerServesOnlyInSessionMode(t *testing.T) {
	server := start(t, nil)
	for _, mode := range []string{"transaction", "statement"} {
		requireRefused(t, startPgBouncer(t, server, mode), coord.ErrInvalid, "drops notifications")
	}
	requireWatchFires(t, open(t, postgres.Config{URL: startPgBouncer(t, server, "session")}))
}

func TestInstalledFaketimeStepsExpireOnlyTheDead(t *testing.T) {
	libraries, _ := filepath.Glob("/usr/lib/*/faketime/libfaketime.so.1")
	require.NotEmpty(t, libraries, "install the package libfaketime")
	offset := publicFile(t, "+0")
	server := testserver.Start(t, testserver.Postgres, testserver.Options{PostgresEnv: []string{
		"LD_PRELOAD=" + libraries[0], "FAKETIME_TIMESTAMP_FILE=" + offset, "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1",
	}})
	const timeout = 4 * time.Second
	var live []*coord.Session
	for range 3 {
		s, err := server.OpenAt(t, "").Connect(bounded(t), coord.SessionConfig{Timeout: timeout})
		require.NoError(t, err)
		live = append(live, s)
	}
	for _, step := range []time.Duration{time.Hour, -time.Hour} {
		dead := dial(t, server.OpenAt(t, ""), timeout)
		_, err := dead.Commit(bounded(t), []coord.Op{coord.CreateEphemeral("/dead", nil)})
		require.NoError(t, err)
		renewed := time.Now()
		require.NoError(t, dead.Heartbeat(bounded(t)))
		dead.Close()

		require.NoError(t, os.Rename(publicFile(t, fmt.Sprintf("%+d", int(step.Seconds()))), offset))
		var clock time.Time
		runSQL(t, server, "SELECT now()", &clock)
		require.WithinDuration(t, time.Now().Add(step), clock, time.Minute)

		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			_, err := live[0].Get(t.Context(), "/dead")
			assert.ErrorIs(collect, err, coord.ErrNoNode)
		}, patience, 10*time.Millisecond)
		assert.GreaterOrEqual(t, time.Since(renewed), timeout, "a step of %v", step)
		for _, s := range live {
			commit(t, s, coord.CreateSequential("/alive-", nil))
		}
	}
}

//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/regent/regent/internal/testserver"
)

const secret = "hunter2-secret"

// guardedEtcd has the user and role that docs/security.md makes.
func guardedEtcd(t *testing.T) *testserver.Server {
	// The default cost makes each login slow.
	server := testserver.Start(t, testserver.Etcd, testserver.Options{Settings: map[string]string{"bcrypt-cost": "4"}})
	raw, err := clientv3.New(clientv3.Config{Endpoints: server.Addrs(), Logger: zap.NewNop()})
	require.NoError(t, err)
	defer func() { _ = raw.Close() }()
	ctx := t.Context()
	must := func(_ any, err error) { require.NoError(t, err) }
	for _, name := range []string{"root", "orders"} {
		must(raw.UserAdd(ctx, name, secret))
		must(raw.RoleAdd(ctx, name))
		must(raw.UserGrantRole(ctx, name, name))
	}
	for key, end := range map[string]string{"/orders/": "/orders0", "/orders": "/orders\x01", "/": "/\x01"} {
		must(raw.RoleGrantPermission(ctx, "orders", key, end, clientv3.PermissionType(clientv3.PermReadWrite)))
	}
	must(raw.AuthEnable(ctx))
	return server
}

// guardedPostgres has the role and schema that docs/postgres.md makes. It returns the
// part of the store's URL after the credentials.
func guardedPostgres(t *testing.T) string {
	server := testserver.Start(t, testserver.Postgres, testserver.Options{})
	require.NoError(t, server.SQL(t.Context(), "CREATE ROLE orders LOGIN PASSWORD '"+secret+"'; CREATE SCHEMA AUTHORIZATION orders"))
	return server.Addrs()[0] + "/regent?root=/orders"
}

func TestAPasswordInADatabaseURLIsUsedAndNeverShown(t *testing.T) {
	t.Parallel()
	rest := guardedPostgres(t)
	inFront, behind := "postgresql://orders:"+secret+"@"+rest, "postgres://"+rest+"&user=orders&password="+secret
	run := func(code int, env []string, args ...string) *process {
		p := spawn(t, env, append(args, "--log-level=debug")...)
		if args[0] == "demo" {
			p.awaitText("2. Topic")
			for _, pid := range demoBrokers(t, p) {
				arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
				assert.NotContains(t, string(arguments), "hunter")
			}
		}
		assert.Equal(t, code, p.wait(), args)
		assert.NotContains(t, p.stdout.String()+p.stderr.String(), "hunter", args)
		return p
	}
	run(0, nil, "demo", shortSession, "--store", inFront)
	study := run(0, nil, "compare", "--json", "--workload=broker-loss", "--size=10", "--repetitions=1", "--store", behind)
	assert.Contains(t, study.stdout.String(), "postgres://"+rest)
	run(0, []string{"PGUSER=orders", "PGPASSWORD=" + secret}, "store", "set", "/a", "", "--store", "postgres://"+rest)
	assert.Contains(t, run(1, nil, "store", "get", "/b", "--store", behind).stderr.String(), "no node /b in postgres://"+rest)
	run(1, nil, "status", "--store", behind+"x")
	run(2, nil, "status", behind)
	run(2, nil, "status", "--store", "postgres://orders:1/"+secret+"@"+rest)
}

func TestAClusterBehindStoreCredentials(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"zk":       func(t *testing.T) string { return testserver.Shared(t, testserver.ZooKeeper).URL() },
		"etcd":     func(t *testing.T) string { return guardedEtcd(t).URLAt("/orders") },
		"postgres": func(t *testing.T) string { return "postgres://nobody@" + guardedPostgres(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, file := url(t), filepath.Join(t.TempDir(), "password")
			require.NoError(t, os.WriteFile(file, []byte(secret+"\r\n"), 0o600))
			var all []*process
			run := func(command string, env ...string) *process {
				p := spawn(t, append(env, "REGENT_STORE="+store, "REGENT_LOG_LEVEL=debug"), strings.Fields(command)...)
				all = append(all, p)
				return p
			}
			const user = "REGENT_STORE_USER=orders"
			node := run("broker --id=1 --listen=127.0.0.1:0", user, "REGENT_STORE_PASSWORD_FILE="+file)
			node.awaitText("is serving")
			require.Zero(t, run("topics create t", user, "REGENT_STORE_PASSWORD="+secret).wait())

			for _, env := range [][]string{nil, {user, "REGENT_STORE_PASSWORD=" + secret + "x"}} {
				for _, command := range []string{"status", "broker --id=2 --listen=127.0.0.1:0", "store set /admin/delete_topics/t x"} {
					p := run(command, env...)
					assert.Equal(t, 1, p.wait(), command)
					assert.Regexp(t, "regent: .*access denied", p.stderr.String(), command)
				}
			}
			// The password where it does not belong is not echoed either.
			assert.NotZero(t, run("status --store-password-file="+secret, user).wait())
			assert.NotZero(t, run("status --store="+strings.Replace(store, "://", "://orders:"+secret+"@", 1)).wait())

			status := run("status --json", user, "REGENT_STORE_PASSWORD="+secret)
			require.Zero(t, status.wait())
			assert.Contains(t, status.stdout.String(), `"topics":1,`)
			node.signal(syscall.SIGTERM)
			require.Zero(t, node.wait())
			for _, p := range all {
				assert.NotContains(t, p.stdout.String()+p.stderr.String(), "hunter")
			}
		})
	}
}

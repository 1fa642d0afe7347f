//go:build unix

package main

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

func (s *site) failsInOneLine(code int, cause string, args ...string) {
	s.t.Helper()
	p := spawn(s.t, []string{"REGENT_STORE=" + s.url}, args...)
	assert.Equal(s.t, code, p.wait(), args)
	assert.Empty(s.t, p.stdout.String(), args)
	assert.Regexp(s.t, `^regent: .*`+cause+`.*\n$`, p.stderr.String(), args)
}

func TestBadInputWritesNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = taken.Close() }()
		nowhere := string(s.server.Kind()) + "://" + testserver.FreeAddr(t)

		s.failsInOneLine(1, "no cluster", "status")
		s.failsInOneLine(1, "no cluster", "topics", "create", "t")
		s.failsInOneLine(2, "etcd:// or postgres:// or postgresql:// or zk://", "broker", "--id=1", "--listen=127.0.0.1:0", "--store=consul://"+taken.Addr().String())
		s.failsInOneLine(1, "already in use", "broker", "--id=1", "--listen", taken.Addr().String())
		s.failsInOneLine(1, "already in use", "store", "serve", "--dir", filepath.Join(t.TempDir(), "data"), "--listen", taken.Addr().String())
		for _, command := range []string{"status", "demo", "broker --id=1 --listen=127.0.0.1:0"} {
			s.failsInOneLine(1, nowhere, append(strings.Fields(command), "--store", nowhere, "--timeout=1s")...)
		}
		assert.Empty(t, s.ok(t, "store", "ls", "/"))

		s.spawnBroker(1, "--role=broker").awaitText("is serving")
		s.failsInOneLine(1, "has no controller", "topics", "create", "t")
		assert.Contains(t, s.ok(t, "status"), "none")
		s.spawnBroker(2, "--role=controller").awaitText("is serving")
		s.failsInOneLine(2, "contains ' '", "topics", "create", "my topic")
		s.failsInOneLine(1, `3\b.*\b1\b`, "topics", "create", "t", "--replication-factor=3", "--config=a=b")
		assert.Empty(t, s.ok(t, "store", "ls", "/brokers/topics")+s.ok(t, "store", "ls", "/config/topics"))
	})
}

func TestPlansAsPeopleSaveThem(t *testing.T) {
	const samples = "../../internal/planfile/testdata/plans"
	causes := map[string][]string{
		"refuse-bad-entries.json":    {"line 2: t-0: broker 2 is listed twice", "line 3: t-9:", "line 4: t-1: broker 99"},
		"refuse-topics-file.json":    {"reassign generate"},
		"refuse-trailing-comma.json": {"line ", "comma"},
		"refuse-two-plans.json":      {"two plans", "line"},
	}
	onOneStore(t, testserver.ZooKeeper, func(t *testing.T, s *site) {
		s.startThree()
		s.ok(t, "topics", "create", "t", "--replica-assignment", "1:2,2:3")
		before, clean := s.replicas(t, "t"), filepath.Join(samples, "clean.json")
		moves := s.ok(t, "reassign", "execute", clean, "--dry-run")
		require.Regexp(t, `^(t-\d: [\d,]+ -> [\d,]+\n)+$`, moves)
		files, err := os.ReadDir(samples)
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(files), 11)

		for _, file := range files {
			path := filepath.Join(samples, file.Name())
			code, undo, stderr := s.run("", "reassign", "execute", path, "--max-moves=1")
			if strings.HasPrefix(file.Name(), "refuse-") {
				assert.Equal(t, 1, code, path)
				require.NotEmpty(t, causes[file.Name()], path)
				for _, cause := range causes[file.Name()] {
					assert.Contains(t, stderr, cause, path)
				}
			} else {
				require.Zero(t, code, "%s: %s", path, stderr)
				s.ok(t, "reassign", "verify", clean)
				code, _, stderr = s.run(undo, "reassign", "execute", "-", "--wait")
				require.Zero(t, code, stderr)
			}
			require.Equal(t, before, s.replicas(t, "t"), path)
		}
		code, _, _ := s.run("", "reassign", "verify", clean)
		assert.Equal(t, 1, code)
	})
}

func TestServedStoreIsDurable(t *testing.T) {
	t.Parallel()
	address, dir := testserver.FreeAddr(t), t.TempDir()
	s := &site{t: t, url: "etcd://" + address}
	first := spawn(t, nil, "store", "serve", "--dir", dir, "--listen", address)
	first.awaitText(s.url)
	s.ok(t, "store", "set", "/a", "kept")
	first.signal(syscall.SIGKILL)
	first.wait()

	second := spawn(t, nil, "store", "serve", "--dir", dir, "--listen", address)
	second.awaitText(s.url)
	assert.Equal(t, "kept\n", s.ok(t, "store", "get", "/a"))
	second.signal(syscall.SIGTERM)
	assert.Zero(t, second.wait())
	assert.Empty(t, second.stderr.String())
}

func TestInterruptedConformLeavesNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, s *site) {
		s.ok(t, "store", "set", "/kept", "")
		p := spawn(t, nil, "conform", "--store", s.url)
		s.eventually(func(c *assert.CollectT) { assert.Contains(c, s.ok(c, "store", "ls"), "regent-conform-") })
		p.signal(syscall.SIGINT)
		assert.Equal(t, 1, p.wait())
		assert.Contains(t, p.stderr.String(), "regent: interrupted\n")
		assert.Equal(t, "/kept\n", s.ok(t, "store", "ls", "--recursive"))
	})
}

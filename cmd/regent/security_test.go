//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/internal/tlsfiles/tlstest"
)

func TestTLSFlags(t *testing.T) {
	t.Parallel()
	authority := tlstest.NewAuthority(t)
	as := func(prefix, name string, by *tlstest.Authority) []string {
		files := by.Issue(t, name)
		return []string{prefix + "-cert", files.Cert, prefix + "-key", files.Key, prefix + "-ca", authority.File}
	}
	address := testserver.FreeAddr(t)
	s := &site{t: t, url: "etcd://" + address}
	spawn(t, nil, append(as("--tls", "store", authority), "store", "serve", "--dir", t.TempDir(), "--listen", address)...).awaitText(s.url)
	toStore := as("--store-tls", "user", authority)
	spawn(t, nil, slices.Concat(strings.Fields("broker --id=1 --listen=127.0.0.1:0 --node-identity=node --admin-identity=ops --store="+s.url),
		toStore, as("--tls", "node", authority))...).awaitText("is serving")

	create := append([]string{"topics", "create", "t"}, toStore...)
	s.failsInOneLine(1, s.url, "status", "--timeout=1s")
	s.failsInOneLine(1, "TLS", create...)
	s.failsInOneLine(1, "TLS", slices.Concat(create, []string{"--tls-ca", authority.File})...)
	s.failsInOneLine(1, "TLS", slices.Concat(create, as("--tls", "ops", tlstest.NewAuthority(t)))...)
	s.failsInOneLine(1, "guest", slices.Concat(create, as("--tls", "guest", authority))...)
	assert.Contains(t, s.ok(t, slices.Concat(create, as("--tls", "ops", authority))...), "Created topic t")
}

func TestStoreCredentials(t *testing.T) {
	t.Parallel()
	s := newSite(t, testserver.Shared(t, testserver.ZooKeeper))
	s.ok(t, "store", "set", "/open", "") // so that the root itself is nobody's
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("hunter2\n"), 0o600))
	s.ok(t, "store", "set", "/mine", "value", "--store-user=me", "--store-password-file", file)

	s.failsInOneLine(1, "denied", "store", "get", "/mine")
	for password, code := range map[string]int{"hunter2": 0, "hunter3": 1} {
		p := spawn(t, []string{"REGENT_STORE_USER=me", "REGENT_STORE_PASSWORD=" + password}, "store", "get", "/mine", "--log-level=debug", "--store", s.url)
		assert.Equal(t, code, p.wait())
		assert.NotContains(t, p.stdout.String()+p.stderr.String(), "hunter")
	}
}

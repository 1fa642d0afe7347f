//go:build unix

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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

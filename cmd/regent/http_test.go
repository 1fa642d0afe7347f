//go:build unix

package main

import (
	"io"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

// fetch returns the body of a 200.
func fetch(t require.TestingT, url string) string {
	answer, err := (&http.Client{Timeout: patience}).Get(url)
	require.NoError(t, err)
	defer func() { _ = answer.Body.Close() }()
	body, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, answer.StatusCode, "%s", body)
	return string(body)
}

func TestHTTP(t *testing.T) {
	t.Parallel()
	s, address := newSite(t, testserver.Shared(t, testserver.Etcd)), testserver.FreeAddr(t)
	broker := s.spawnBroker(1, "--http", address)
	broker.awaitText("http://" + address + "/metrics")
	s.eventually(func(c *assert.CollectT) {
		assert.Equal(c, "ok\n", fetch(c, "http://"+address+"/in-sync"))
		metrics := fetch(c, "http://"+address+"/metrics")
		assert.Contains(c, metrics, "\nregent_controller_active 1\n")
		assert.Regexp(c, `regent_store_call_seconds_count\{call="commit"\} [1-9]`, metrics)
	})

	other := newSite(t, s.server)
	code, _, stderr := other.run("", "broker", "--id", "1", "--listen", "127.0.0.1:0", "--http", address)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "--http: listen")
	assert.Empty(t, other.ok(t, "store", "ls"), "a taken port writes nothing")

	broker.signal(syscall.SIGTERM)
	assert.Zero(t, broker.wait())
}

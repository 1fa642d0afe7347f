package cli

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUIServesOnLoopbackUntilItIsInterrupted(t *testing.T) {
	sh := newShell(t)
	sh.withTopic(2)
	t.Setenv("REGENT_LISTEN", "meant for a broker")
	for flag, underAnotherName := range map[string]int{"--interval=1s": http.StatusForbidden, "--allow-public-http": http.StatusOK} {
		ctx, interrupt := context.WithCancel(t.Context())
		stdout, printed := io.Pipe()
		exited := make(chan int, 1)
		go func() {
			exited <- Run(ctx, sh.config, []string{"ui", "--listen", "127.0.0.1:0", "--json", flag}, strings.NewReader(""), printed, t.Output())
			_ = printed.Close()
		}()
		var announced struct{ URL string }
		require.NoError(t, json.NewDecoder(stdout).Decode(&announced))
		get := func(path, host string) (int, string) {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, announced.URL+path, nil)
			require.NoError(t, err)
			req.Host, req.Close = host, true
			resp, err := http.DefaultClient.Do(req)
			require.NoError(t, err)
			defer func() { _ = resp.Body.Close() }()
			body, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			return resp.StatusCode, string(body)
		}
		_, page := get("", "localhost:8080")
		assert.Contains(t, page, "<title>Regent</title>")
		_, facts := get("v1/cluster?after=none", "[::1]")
		assert.Contains(t, facts, "There is no controller.")
		status, _ := get("v1/cluster", "proxy.example")
		assert.Equal(t, underAnotherName, status)
		interrupt()
		assert.Equal(t, exitOK, <-exited)
	}
}

func TestUIRefusesBadFlagsBeforeItConnects(t *testing.T) {
	sh := newShell(t)
	for line, cause := range map[string]string{
		"ui --listen :0 --store=": "give --allow-public-http",
		"ui --listen 8080":        "--listen must be HOST:PORT",
		"ui --interval 0s":        "--interval",
	} {
		_, stderr := sh.exits(exitUsage, strings.Fields(line)...)
		assert.Contains(t, stderr, cause, line)
	}
	assert.Empty(t, sh.opened)
}

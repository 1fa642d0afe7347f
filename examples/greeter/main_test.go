//go:build linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/internal/testserver"
)

func TestItIsShortAndIsInTheReadme(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	require.LessOrEqual(t, strings.Count(string(source), "\n"), 30)
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, main, _ := strings.Cut(string(source), "\n)\n\n")
	require.Contains(t, string(readme), main)
}

func TestEitherProcessRoutesEachKeyToItsOwner(t *testing.T) {
	server := testserver.Shared(t, testserver.Etcd)
	binary := program.Build(t, ".", program.Edit{File: "main.go", Old: `"127.0.0.1:2379"}`, New: fmt.Sprintf("%q}, Root: %q", server.Addrs()[0], server.FreshRoot())})
	start := func() (*program.Process, string) {
		cmd, address := exec.Command(binary), testserver.FreeAddr(t)
		cmd.Env = []string{"ADDRESS=" + address}
		return program.Start(t, cmd, syscall.SIGKILL), address
	}
	// answers returns each key's greeting, when asked at one address.
	answers := func(c require.TestingT, address string) (all string) {
		for key := range 20 {
			resp, err := http.Get(fmt.Sprintf("http://%s/%d", address, key))
			require.NoError(c, err)
			body, _ := io.ReadAll(resp.Body)
			require.NoError(c, resp.Body.Close())
			require.Contains(c, string(body), fmt.Sprintf("Hello from shard %d at ", cluster.PartitionForKey(fmt.Sprint(key), 16)))
			all += string(body)
		}
		return all
	}
	one, first := start()
	_, second := start()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		all := answers(c, first)
		require.Contains(c, all, first)
		require.Contains(c, all, second)
		require.Equal(c, all, answers(c, second))
	}, program.Patience, 50*time.Millisecond)

	require.Zero(t, one.Stop(syscall.SIGTERM))
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.NotContains(c, answers(c, second), first) }, program.Patience, 50*time.Millisecond)
}

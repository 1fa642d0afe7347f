//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

func TestOperationsRecipes(t *testing.T) {
	t.Parallel()
	p := runPage(t, "operations.md")
	for _, want := range []string{"Cancelled the move of 1 partition: slow-0", "waits for broker 5", "may lose data: fragile-0", "Elected a leader of 1 partition: fragile-0",
		"Repaired topic orders", "Not in the backup, so without settings: recent",
		"No node can use this root until", "without settings: later", "and 3 nodes, to etcd://", "Created topic afterwards"} {
		require.Contains(t, p.stdout.String(), want)
	}
}

func TestSecuritySetUp(t *testing.T) {
	t.Parallel()
	p := runPage(t, "security.md")
	for _, want := range []string{"Created topic orders", "Created topic rotated",
		"refused: no certificate", "refused: another authority", "refused: not listed", "refused: the old authority"} {
		require.Contains(t, p.stdout.String(), want)
	}
	require.Regexp(t, `regent: .*"guest".* is listed as an admin`, p.stderr.String())
	require.Len(t, regexp.MustCompile(`regent: .*TLS`).FindAllString(p.stderr.String(), -1), 3, "the other three were refused for their certificates")
}

// runPage runs a page's sh blocks as written, but on free ports.
func runPage(t *testing.T, name string) *process {
	page, err := os.ReadFile("../../docs/" + name)
	require.NoError(t, err)
	script := "set -ex\nport=("
	for range 6 {
		script += " " + testserver.FreeAddr(t)
	}
	script += ")\n"
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		script += strings.NewReplacer("127.0.0.1:2379", "${port[0]}", "127.0.0.1:909$1", "${port[$1]}", "127.0.0.1:9095", "${port[5]}").Replace(block[1])
	}
	require.NotContains(t, script[strings.Index(script, ")"):], "127.0.0.1:", "a fixed port is left")

	self, err := os.Executable()
	require.NoError(t, err)
	bin := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(bin, "regent")))
	bash := exec.Command("bash", "-c", script)
	bash.Dir, bash.WaitDelay = t.TempDir(), time.Second // after a failure, its jobs hold the pipes open
	p := start(t, bash, []string{"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH")})
	defer p.signalGroup(syscall.SIGKILL)
	p.awaitEachStep()
	require.Zero(t, p.wait())
	return p
}

// awaitEachStep bounds each command of a traced script and not their sum, which a
// busy machine multiplies. A loop that only repeats itself makes no step.
func (p *process) awaitEachStep() {
	for steps := 0; ; {
		select {
		case <-p.done:
			return
		case <-time.After(patience):
		}
		now := len(slices.Compact(slices.Sorted(strings.Lines(p.stderr.String()))))
		require.Greater(p.t, now, steps, "the script is stuck")
		steps = now
	}
}

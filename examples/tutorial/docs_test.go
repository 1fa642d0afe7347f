//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/internal/testserver"
)

func blocks(t *testing.T, language string) (all []string) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		all = append(all, block[1])
	}
	require.NotEmpty(t, all)
	return all
}

func TestTheTutorialShowsExactlyThisCode(t *testing.T) {
	var code string
	for _, file := range []string{"service.go", "main.go", "service_test.go"} {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		_, declarations, _ := strings.Cut(string(source), "\n)\n") // after the imports
		code += declarations
	}
	require.Equal(t, code, "\n"+strings.Join(blocks(t, "go"), "\n"))
}

// The commands run as written, but on a free port and with their files elsewhere.
func TestTheTutorialsCommands(t *testing.T) {
	address, dir := testserver.FreeAddr(t), t.TempDir()
	script := strings.NewReplacer("127.0.0.1:2379", address, "bin/", dir+"/").Replace(strings.Join(blocks(t, "sh"), ""))
	const prelude = "set -ex; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT; trap exit TERM\n"
	bash := exec.Command("bash", "-c", prelude+script+"echo the end")
	bash.Dir = filepath.Join("..", "..")
	p := program.Start(t, bash, syscall.SIGTERM)
	p.AwaitOutput("\nthe end\n")
	require.Regexp(t, `(?s)\n\d\.0\.1\n.*\n\d\.0\.2\n.*\n\d\.[12]\.1\n`, p.Output())
}

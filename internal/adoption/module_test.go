//go:build long && linux

package adoption

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

const (
	module  = "github.com/regent/regent"
	version = "v0.0.1-adoption"
)

// TestAdoption releases the checkout's last commit, and uses that release as a stranger would.
func TestAdoption(t *testing.T) {
	here := shell{dir: checkout}
	here.run(t, "go", "mod", "download")
	moduleCache := here.run(t, "go", "env", "GOMODCACHE")
	dependencies := "file://" + filepath.Join(moduleCache, "cache/download")

	repository := shell{dir: t.TempDir(), env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}}
	here.run(t, "git", "clone", "--quiet", ".", repository.dir)
	repository.run(t, "git", "tag", version)

	var sums []string
	for _, source := range []struct {
		name string
		env  []string
	}{
		{"git", []string{"GOPROXY=" + dependencies, "GONOPROXY=" + module, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url.file://" + repository.dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module}},
		{"zip", []string{"GOPROXY=file://" + proxyOf(t, repository) + "," + dependencies, "GONOPROXY=none"}},
	} {
		t.Run(source.name, func(t *testing.T) {
			gopath := t.TempDir()
			user := shell{dir: t.TempDir(), env: slices.Concat(repository.env, source.env, []string{
				"GOENV=off", "GOWORK=off", "GOSUMDB=off", "GIT_ALLOW_PROTOCOL=file",
				"GOPATH=" + gopath, "GOMODCACHE=" + gopath + "/pkg/mod", "GOBIN=" + gopath + "/bin",
				// Without paths in them, compiled packages serve every module cache and every run.
				"GOFLAGS=-trimpath -modcacherw", "GOCACHE=" + here.run(t, "go", "env", "GOCACHE"),
			})}
			user.run(t, "go", "mod", "init", "example.com/adopter")
			user.run(t, "go", "get", module+"@"+version)
			sums = append(sums, user.run(t, "go", "list", "-m", "-f", "{{.Sum}}", module))
			program := quickStart(t, user.run(t, "go", "list", "-m", "-f", "{{.Dir}}", module))

			user.run(t, "go", "install", module+"/cmd/regent@"+version)
			regent := gopath + "/bin/regent"
			require.Contains(t, user.run(t, regent, "version"), "regent "+version+" ")
			require.Contains(t, user.run(t, regent, "demo"), "All checks passed")

			linked := user.runQuickStart(t, regent, testserver.Etcd, program)
			require.Contains(t, linked, "go.etcd.io/etcd/client")
			require.Contains(t, linked, "google.golang.org/grpc")
			require.NotContains(t, linked, "go-zookeeper")

			program = replace(t, program, "coord/etcd", "coord/zookeeper")
			program = replace(t, program, "etcd.Open(etcd.Config{Endpoints:", "zookeeper.Open(zookeeper.Config{Servers:")
			linked = user.runQuickStart(t, regent, testserver.ZooKeeper, program)
			require.Contains(t, linked, "go-zookeeper")
			require.NotContains(t, linked, "etcd")
			require.NotContains(t, linked, "grpc")
		})
	}
	require.Len(t, slices.Compact(sums), 1, "git and the zip give the same module")
	require.NoDirExists(t, filepath.Join(moduleCache, module+"@"+version))
}

// proxyOf returns a folder that serves the repository as a module proxy does.
func proxyOf(t *testing.T, repository shell) string {
	files := strings.Split(strings.TrimSuffix(repository.run(t, "git", "ls-files", "-z"), "\x00"), "\x00")
	for _, file := range slices.Clone(files) {
		if nested, ok := strings.CutSuffix(file, "/go.mod"); ok {
			files = slices.DeleteFunc(files, func(f string) bool { return strings.HasPrefix(f, nested+"/") })
		}
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for _, file := range files {
		entry, err := w.Create(module + "@" + version + "/" + file)
		require.NoError(t, err)
		_, err = entry.Write([]byte(read(t, repository.dir, file)))
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())

	proxy := t.TempDir()
	dir := filepath.Join(proxy, module, "@v")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for name, content := range map[string]string{
		"list":            version + "\n",
		version + ".info": `{"Version":"` + version + `"}`,
		version + ".mod":  read(t, repository.dir, "go.mod"),
		version + ".zip":  archive.String(),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return proxy
}

func replace(t *testing.T, text, old, with string) string {
	t.Helper()
	require.Equal(t, 1, strings.Count(text, old), "occurrences of %q", old)
	return strings.Replace(text, old, with, 1)
}

// shell is a folder, and additions to the environment, in which commands run.
type shell struct {
	dir string
	env []string
}

func (s shell) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Env = append(slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(v, "REGENT_") }), s.env...)
	return cmd
}

// run returns the output of a command that must succeed.
func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := s.command(t.Context(), name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%v:\n%s%s", cmd.Args, out, &stderr)
	return strings.TrimSpace(string(out))
}

// runQuickStart builds the program for a store of its own, sees it lead a topic that the command
// creates, and returns the modules that it links.
func (s shell) runQuickStart(t *testing.T, regent string, kind testserver.Kind, program string) string {
	server := testserver.Start(t, kind, testserver.Options{})
	defer server.Stop()
	program = replace(t, program, "127.0.0.1:2379", server.Addrs()[0])
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "main.go"), []byte(program), 0o600))
	s.run(t, "go", "get", ".")
	s.run(t, "go", "build", "-o", "adopter")

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	node := s.command(ctx, "./adopter")
	stderr, err := node.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, node.Start())
	defer func() { cancel(); _ = node.Wait() }()
	lines, seen := bufio.NewScanner(stderr), ""
	await := func(text string) {
		for !strings.Contains(seen, text) && lines.Scan() {
			seen += lines.Text() + "\n"
		}
		require.Contains(t, seen, text)
	}
	await("node 1 has joined")
	s.run(t, regent, "topics", "create", "orders", "--partitions", "3", "--replication-factor", "1", "--store", server.URLAt(""))
	await("lead orders-2 at leader epoch 0")
	return s.run(t, "go", "version", "-m", "adopter")
}

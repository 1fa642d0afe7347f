// Package release builds the last release from the repository's own history, for the tests and
// benchmarks that run it beside this tree.
package release

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Commit is the last release.
const Commit = "bcb0a27a4b6fc1b48fe92c16046ef98c4ac0888b"

// Name is the short form of [Commit].
func Name() string { return Commit[:7] }

// Command builds the release's regent command, and returns its path.
func Command(t testing.TB) string {
	binary := filepath.Join(t.TempDir(), "regent")
	_, err := run(t.Context(), source(t), "go", "build", "-buildvcs=false", "-o", binary, "./cmd/regent")
	require.NoError(t, err)
	return binary
}

// TestBinary builds the tests of one of the release's packages, and returns the binary's path.
// The given files of this tree join that package, in place of any of the same name.
func TestBinary(t testing.TB, pkg, tags string, files ...string) string {
	dir, out := source(t), t.TempDir()
	replace := map[string]string{}
	for _, file := range files {
		path, err := filepath.Abs(file)
		require.NoError(t, err)
		replace[filepath.Join(dir, pkg, filepath.Base(file))] = path
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	overlayFile, binary := filepath.Join(out, "overlay.json"), filepath.Join(out, "release.test")
	require.NoError(t, os.WriteFile(overlayFile, overlay, 0o600))
	_, err = run(t.Context(), dir, "go", "test", "-c", "-vet=off", "-buildvcs=false", "-tags", tags, "-overlay", overlayFile, "-o", binary, "./"+pkg)
	require.NoError(t, err)
	return binary
}

// source returns a folder with the release's files. It is the same one each time, because Go's
// build cache knows a package by its folder.
func source(t testing.TB) string {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	dir, err := unpack(t.Context(), Commit, filepath.Join(cache, "regent", "releases"))
	require.NoError(t, err)
	return dir
}

// unpack puts the files of a commit into a folder of that name, unless they are there already.
func unpack(ctx context.Context, commit, parent string) (string, error) {
	top, err := run(ctx, ".", "git", "rev-parse", "--show-toplevel")
	if err == nil {
		_, err = run(ctx, top, "git", "cat-file", "-e", commit+"^{commit}")
	}
	if err != nil {
		return "", fmt.Errorf("the release is built from commit %s, which this checkout lacks; use a full git clone, or run 'git fetch --unshallow': %w", commit, err)
	}
	dir := filepath.Join(parent, commit)
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(parent, "unpacking-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	if _, err := run(ctx, top, "git", "archive", "--prefix=files/", "-o", filepath.Join(scratch, "files.tar"), commit); err != nil {
		return "", err
	}
	if _, err := run(ctx, scratch, "tar", "-xf", "files.tar"); err != nil {
		return "", err
	}
	// The folder appears whole or not at all, and another process may have been first.
	if err := os.Rename(filepath.Join(scratch, "files"), dir); err != nil && !exists(dir) {
		return "", err
	}
	return dir, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func run(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

package release

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACommitIsUnpackedAndAMissingOneIsNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	git := func(args ...string) string {
		out, err := run(t.Context(), ".", append([]string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		require.NoError(t, err)
		return out
	}
	git("init")
	require.NoError(t, os.WriteFile("file", []byte("released"), 0o600))
	git("add", "file")
	git("commit", "-m", "Release")
	require.NoError(t, os.WriteFile("file", []byte("edited"), 0o600))

	cache := t.TempDir()
	for range 2 {
		dir, err := unpack(t.Context(), git("rev-parse", "HEAD"), cache)
		require.NoError(t, err)
		text, err := os.ReadFile(filepath.Join(dir, "file"))
		require.NoError(t, err)
		require.Equal(t, "released", string(text))
	}

	_, err := unpack(t.Context(), Commit, cache)
	require.ErrorContains(t, err, Commit+", which this checkout lacks")
}

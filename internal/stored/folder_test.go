package stored

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// packFolder leaves off the zeros that end each file, 64 MB in etcd's log, and keeps
// the true size in the file's comment.
func packFolder(t *testing.T, dir, file string) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Comment: strconv.Itoa(len(data))})
		require.NoError(t, err)
		_, err = w.Write(bytes.TrimRight(data, "\x00"))
		return err
	}))
	require.NoError(t, archive.Close())
	require.NoError(t, os.WriteFile(file, packed.Bytes(), 0o644))
}

func unpackFolder(t *testing.T, file string) (dir string) {
	archive, err := zip.OpenReader(file)
	require.NoError(t, err)
	defer func() { _ = archive.Close() }()
	dir = filepath.Join(t.TempDir(), "store")
	require.NoError(t, os.CopyFS(dir, archive))
	for _, f := range archive.File {
		size, err := strconv.ParseInt(f.Comment, 10, 64)
		require.NoError(t, err)
		require.NoError(t, os.Truncate(filepath.Join(dir, f.Name), size))
	}
	return dir
}

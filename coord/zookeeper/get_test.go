package zookeeper_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/testserver"
)

func TestManyNodesAtOnceAreReadAsEachAlone(t *testing.T) {
	ctx := t.Context()
	s, err := testserver.Start(t, testserver.ZooKeeper, testserver.Options{}).Open(t).Connect(ctx, coord.SessionConfig{})
	require.NoError(t, err)
	var paths []string
	for i := range 203 {
		path := fmt.Sprintf("/nœud-%d", i)
		paths = append(paths, path)
		_, err := s.Commit(ctx, [][]coord.Op{
			nil,
			{coord.Create(path, nil)},
			{coord.CreateEphemeral(path, []byte(path))},
			{coord.Create(path, bytes.Repeat([]byte{byte(i)}, i*4000))},
		}[i%4]...)
		require.NoError(t, err)
		if i%8 == 2 {
			_, err = s.Commit(ctx, coord.Set(path, []byte("again"), 0))
			require.NoError(t, err)
		}
	}
	many, err := s.GetMany(ctx, paths)
	require.NoError(t, err)
	for i, path := range paths {
		alone, err := s.GetMany(ctx, []string{path})
		require.NoError(t, err)
		require.Equal(t, i%4 != 0, alone[0].Exists, path)
		require.Equal(t, alone[0], many[i], path)
	}
}

package zookeeper

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
)

func FuzzReadGrant(f *testing.F) {
	var sound bytes.Buffer
	require.NoError(f, writeFrame(&sound, int32(0), int32(6000), int64(7), int32(2), []byte("pw")))
	granted, _, err := readGrant(bytes.NewReader(sound.Bytes()))
	require.NoError(f, err)
	require.Equal(f, grant{timeout: 6 * time.Second, id: 7, password: []byte("pw")}, granted)

	f.Add(sound.Bytes())
	f.Add(sound.Bytes()[:20])
	f.Add(append(bytes.Clone(sound.Bytes()[:20]), 0xff, 0xff, 0xff, 0xff, 0, 0))
	f.Add([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		granted, frame, err := readGrant(bytes.NewReader(answer))
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(frame), 4+maxSmallFrame)
		require.True(t, bytes.HasPrefix(answer, frame))
		require.True(t, bytes.HasPrefix(frame[24:], granted.password))
	})
}

func FuzzDecodeMultiRead(f *testing.F) {
	const header = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
	f.Add([]byte(header + "\x00\x00\x00\x02hi" + strings.Repeat("\x00", statBytes)))
	f.Add([]byte(header + "\xff\xff\xff\xff" + strings.Repeat("\x00", statBytes)))
	f.Add([]byte(header + "\x7f\xff\xff\xffhi"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		nodes := make([]coord.Node, 1)
		if decodeMultiRead(answer, nodes) == nil && nodes[0].Exists {
			require.True(t, bytes.HasPrefix(answer[len(header)+4:], nodes[0].Data))
			require.GreaterOrEqual(t, len(answer), len(header)+4+len(nodes[0].Data)+statBytes)
		}
	})
}

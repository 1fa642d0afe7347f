package packed

import (
	"encoding/json"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzNode gives its input a right checksum, since no other would reach a decoder. It decodes the
// node by itself, and then in the place of each node of a small layout.
func FuzzNode(f *testing.F) {
	healthy := newTree(f, etcdLimits, fullTopic(), topicOf("t", 2))
	for _, r := range sortedRefs(healthy.load().nodes) {
		f.Add(byte(r.kind-pageKind), healthy.load().nodes[r].body)
		f.Add(byte(r.kind-pageKind), []byte{0xff, 0xff, 0xff, 0xff, 7, 0xff, 0xff, 0xff, 0xff, 7})
	}
	f.Fuzz(func(t *testing.T, k byte, body []byte) {
		r := ref{kind: pageKind + kind(k)%manifestKind}
		data, s := seal(append(open(r, 1, len(body)), body...), 1)

		// A name in the manifest may repeat up to 248 bytes of the one before it, for 9 bytes of input.
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		decodeAlone(r, stored{exists: true, stamp: s, body: body})
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(100*len(data)+64<<10))

		if shown, err := Show(data); err == nil {
			require.True(t, json.Valid(shown))
		}
		_, _ = Show(body)

		tr := healthy.clone()
		tr.TB = t
		tr.put(r.path(), data)
		vouchFor(tr, r, s)
		_, _ = Read(tr, []string{"full", "t"})
		var im Image
		if _, err := im.Sync(tr); err != nil {
			return
		}
		for _, topic := range im.topics {
			if topic.Damage == nil {
				_, err := NewDraft(topic.Content())
				require.NoError(t, err, "a topic was read that could not be written")
			}
		}
		require.NoError(t, tr.edit(&im).Close())
	})
}

func decodeAlone(r ref, node stored) {
	switch r.kind {
	case pageKind:
		_ = new(page).decode(node.body)
	case tableKind:
		_ = new(table).decode(node.body)
	case indexKind:
		_ = new(index).decode(node.body)
	case manifestKind:
		_, _ = decodeManifest(node)
	}
}

// vouchFor makes a node's parents list it, in a layout that has one node of each kind.
func vouchFor(tr *tree, r ref, s stamp) {
	m, _ := decodeManifest(storedFrom(manifestRef, tr.nodes[Manifest]))
	switch r.kind {
	case pageKind:
		data, sealed := (&table{s}).encode(0, 1)
		tr.put(ref{kind: tableKind}.path(), data)
		m.tables[0] = sealed
	case tableKind:
		m.tables[0] = s
	case indexKind:
		m.indexes[0].stamp = s
	case manifestKind:
		return
	}
	data, _ := m.encode()
	tr.put(Manifest, data)
}

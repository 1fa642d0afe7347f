package packed

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSyncDecodesOnlyThePagesThatHaveChanged(t *testing.T) {
	tr := newTree(t, etcdLimits, topicOf("bad", 1), topicOf("filler", 500), topicOf("t", 2000))
	tr.put(Folder+"/page-0", []byte("junk"))
	writer, reader := tr.load(), tr.load()
	before := reader.Topic("t")
	require.NoError(t, tr.raise(writer, "t", 700)[0].Err)
	changed, err := reader.Sync(tr)
	require.NoError(t, err)
	assert.Empty(t, changed)
	assert.True(t, before == reader.Topic("t"), "the image was decoded again")
	assert.Equal(t, writer.Topic("t").Content(), reader.Topic("t").Content())
	assert.NotNil(t, reader.Topic("bad").Damage)
	assert.NoError(t, tr.raise(reader, "t", 700)[0].Err)
}

func TestAnImageThatFollowsAWriterIsAsOneLoadedAfresh(t *testing.T) {
	h := newHistory(t, 11)
	reader := h.load()
	for range 80 {
		before := h.load().topics
		name, next, err := h.step()
		require.NoError(t, err)
		h.note(name, next)
		changed, err := reader.Sync(h)
		require.NoError(t, err)
		require.True(t, h.holds(reader.topics))
		was, now := before[name], h.im.Topic(name)
		require.Equal(t, was != nil && (now == nil || now.Revision() != was.Revision()), slices.Contains(changed, name))
	}
}

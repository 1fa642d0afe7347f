package metastore

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/xslices"
)

// noticeReader follows the notices as a node does.
type noticeReader struct {
	*rig
	cursor SettingsCursor
}

func (r *noticeReader) read() SettingsChanges {
	require.NoError(r, r.meta().Refresh(r.Context()))
	changes, err := r.meta().ChangedSettings(r.Context(), r.cursor)
	require.NoError(r, err)
	r.cursor = changes.Next
	return changes
}

func (r *noticeReader) requireChanged(want ...cluster.Entity) {
	r.Helper()
	changes := r.read()
	require.False(r, changes.All)
	require.Equal(r, want, changes.Changed)
}

// purge removes the oldest n notices, as the controller does.
func (r *noticeReader) purge(n int) {
	require.NoError(r, r.meta().Refresh(r.Context()))
	names := r.list(layout.ConfigChanges)[:n]
	ops := xslices.Map(names, func(name string) coord.Op { return coord.Delete(layout.ConfigChanges+"/"+name, coord.AnyVersion) })
	r.write(append(ops, coord.Set(layout.ConfigChanges, layout.EncodePurged(names[n-1]), coord.AnyVersion))...)
}

func TestAReaderReadsAllOnlyIfItMayHaveMissedANotice(t *testing.T) {
	onEveryStore(t, func(base *rig) {
		r := &noticeReader{rig: base}
		r.ensure()
		require.NoError(r, r.change(userCN, set("a", "1")))
		requireAll := func(why string) SettingsChanges {
			changes := r.read()
			require.True(r, changes.All, why)
			require.Equal(r, []cluster.Entity{userCN}, changes.Changed)
			require.False(r, r.read().All, "once is enough")
			return changes
		}
		requireAll("it has never read")

		r.write(layout.SettingsNoticeOp(topicT, userCN))
		r.requireChanged(topicT, userCN)
		r.write(layout.SettingsNoticeOp(topicT))
		r.purge(2)
		r.requireChanged(topicT)
		r.requireChanged()

		r.write(layout.SettingsNoticeOp(userCN), layout.SettingsNoticeOp(topicT))
		r.purge(2)
		require.NoError(r, requireAll("a notice was removed before it was listed").Unreadable)

		r.write(coord.Create(layout.ConfigChanges+"/garbled", []byte("junk")))
		require.ErrorContains(r, requireAll("a notice cannot be read").Unreadable, "/config/changes/garbled")

		for range 2 {
			require.NoError(r, r.other.DeleteTree(r.Context(), layout.ConfigChanges))
			r.write(coord.Create(layout.ConfigChanges, nil), coord.Create(layout.ConfigChanges+"/config_change_0000000000", layout.SettingsNoticeOp(topicT).Data))
			requireAll("a folder that is made again uses the same names")
		}

		changes, err := On(r.other).ChangedSettings(r.Context(), r.cursor)
		require.NoError(r, err)
		require.True(r, changes.All, "the cursor is another session's")
	})
}

package metastore

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func TestALargeReadInTheCompactLayoutFindsTheFewSettingsThatThereAre(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.ensureCompact()
		entities := []cluster.Entity{{Type: cluster.UserEntity, Name: "someone"}}
		for i := range 600 {
			entities = append(entities, cluster.Entity{Type: cluster.TopicEntity, Name: fmt.Sprint("t", i)})
		}
		set := cluster.Settings{"k": "v"}
		for _, i := range []int{0, 77} {
			require.NoError(r, r.EnsurePath(r.Context(), layout.SettingsFolder(entities[i].Type)))
			r.write(coord.Create(layout.SettingsPath(entities[i]), layout.EncodeSettings(set, "")))
		}
		results, err := r.meta().Settings(r.Context(), entities...)
		require.NoError(r, err)
		for i, e := range entities {
			want := EntitySettings{Entity: e, Settings: cluster.Settings{}}
			if i == 0 || i == 77 {
				want.Settings = set
			}
			require.Equal(r, want, results[i])
		}
	})
}

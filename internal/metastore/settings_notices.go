package metastore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// A listing returns every notice, and not only the new ones. Listing after each
// notice of a burst would cost the square of its length, so a reader pauses for
// pausePerNotice for each notice that it has listed beyond unpacedNotices.
const (
	unpacedNotices = 64
	pausePerNotice = 50 * time.Microsecond
)

// SettingsCursor says which changes of settings a reader has heard of. The zero
// value stands for none.
type SettingsCursor struct {
	// conn is the session that listed. Notices may come and go between two sessions.
	conn *coord.Session
	// folder is the creation stamp of the notices' folder. One that is made again
	// may use the same names again.
	folder coord.Stamp
	listed []string // sorted
	purged string   // the newest notice that had been removed early
}

func (c SettingsCursor) has(notice string) bool {
	_, found := slices.BinarySearch(c.listed, notice)
	return found
}

// SettingsChanges says whose settings have changed since a cursor.
type SettingsChanges struct {
	// Changed may name an entity more than once.
	Changed []cluster.Entity
	// All says that changes may have been missed. Changed then lists every entity
	// that has settings, and any other that the reader knows of has lost them.
	All bool
	// Unreadable says why a notice could not be read, if that is the cause of All.
	Unreadable error
	// Next is the cursor for the next call, once the changed settings have been read.
	Next SettingsCursor
	// Pause is how long to wait before the next call.
	Pause time.Duration
}

// ChangedSettings returns the entities whose settings have changed since the cursor.
func (s *Session) ChangedSettings(ctx context.Context, since SettingsCursor) (SettingsChanges, error) {
	listed, err := s.children(ctx, layout.ConfigChanges)
	if err != nil {
		return SettingsChanges{}, err
	}
	changes := SettingsChanges{All: since.conn != s.conn, Pause: time.Duration(max(len(listed)-unpacedNotices, 0)) * pausePerNotice}
	paths := []string{layout.ConfigChanges}
	for _, name := range listed {
		if !changes.All && !since.has(name) {
			paths = append(paths, layout.ConfigChanges+"/"+name)
		}
	}
	nodes, err := s.conn.GetMany(ctx, paths)
	if err != nil {
		return SettingsChanges{}, err
	}
	changes.Next = SettingsCursor{conn: s.conn, folder: nodes[0].Created, listed: listed, purged: layout.DecodePurged(nodes[0].Data)}
	// Notices are removed oldest first, so none was missed if the newest that has
	// gone was in the previous listing. Being in this one is not enough: earlier
	// ones may have been removed just before it was made.
	if purged := changes.Next.purged; purged != since.purged && !since.has(purged) {
		changes.All = true
	}
	if since.conn == s.conn && changes.Next.folder != since.folder {
		changes.All, changes.Next.listed = true, nil // the listing may be of either folder
	}
	for i := 1; i < len(nodes) && !changes.All; i++ {
		entities, err := layout.DecodeSettingsNotice(nodes[i].Data)
		if err != nil && nodes[i].Exists {
			changes.Unreadable = fmt.Errorf("%s: %w", paths[i], err)
		}
		changes.Changed, changes.All = append(changes.Changed, entities...), err != nil
	}
	if changes.All {
		changes.Changed, err = s.allEntities(ctx)
	}
	return changes, err
}

func (s *Session) allEntities(ctx context.Context) (all []cluster.Entity, err error) {
	for _, t := range []cluster.EntityType{cluster.TopicEntity, cluster.BrokerEntity, cluster.ClientEntity, cluster.UserEntity} {
		entities, err := s.Entities(ctx, t)
		if err != nil {
			return nil, err
		}
		all = append(all, entities...)
	}
	return all, nil
}

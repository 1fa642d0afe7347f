package layout

import (
	"errors"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

const settingsNoticePrefix = ConfigChanges + "/config_change_"

// SettingsNoticeOp tells every broker to read the entities' settings again. Only
// a node with [cluster.FeatureBulkNotices] can read a notice of more than one.
func SettingsNoticeOp(entities ...cluster.Entity) coord.Op {
	notice := struct {
		Version  int      `json:"version"`
		Entity   string   `json:"entity_path,omitempty"`
		Entities []string `json:"regent_entities,omitzero"`
	}{Version: 2, Entities: make([]string, len(entities))}
	for i, e := range entities {
		notice.Entities[i] = entityPath(e)
	}
	if len(entities) == 1 {
		notice.Entity, notice.Entities = notice.Entities[0], nil
	}
	return coord.CreateSequential(settingsNoticePrefix, marshal(notice))
}

// DecodeSettingsNotice returns the entities that a node under [ConfigChanges]
// names, leaving out those of a kind that only Kafka uses.
func DecodeSettingsNotice(data []byte) ([]cluster.Entity, error) {
	var (
		r     reader
		paths []string
	)
	o := r.node(data, "entity_path", "entity_type", "entity_name", "regent_entities")
	switch version := o.version(2); {
	case o.get("regent_entities").present():
		for item := range r.items(o.get("regent_entities")) {
			paths = append(paths, r.text(item))
		}
	case version == 2 || o.get("entity_path").present():
		paths = []string{r.text(o.need("entity_path"))}
	default:
		paths = []string{r.text(o.need("entity_type")) + "/" + r.text(o.need("entity_name"))}
	}
	var entities []cluster.Entity
	for _, path := range paths {
		folder, name, _ := strings.Cut(path, "/")
		if e, err := parseEntity(folder, name); err == nil {
			entities = append(entities, e)
		} else if !errors.Is(err, errOtherEntity) {
			r.fail(err)
		}
	}
	return result(&r, entities)
}

// EncodePurged returns the data of [ConfigChanges], which names the newest notice
// that was removed early. A node that never listed that notice has missed some.
func EncodePurged(notice string) []byte {
	return marshal(map[string]string{"regent_purged": notice})
}

// DecodePurged reads what [EncodePurged] wrote, and returns "" for anything else.
func DecodePurged(data []byte) (notice string) {
	var r reader
	return r.text(r.node(data, "regent_purged").get("regent_purged"))
}

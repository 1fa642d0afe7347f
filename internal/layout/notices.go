package layout

import (
	"errors"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/jsondoc"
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
	return coord.CreateSequential(settingsNoticePrefix, jsondoc.Marshal(notice))
}

// DecodeSettingsNotice returns the entities that a node under [ConfigChanges]
// names, leaving out those of a kind that only Kafka uses.
func DecodeSettingsNotice(data []byte) ([]cluster.Entity, error) {
	var node struct {
		Version natural  `json:"version"`
		Path    *string  `json:"entity_path"`
		Type    *string  `json:"entity_type"`
		Name    *string  `json:"entity_name"`
		Paths   []string `json:"regent_entities"`
	}
	_, err := jsondoc.Unmarshal(data, 2, &node)
	paths := node.Paths
	switch {
	case err != nil:
		return nil, err
	case paths != nil:
	case node.Path != nil:
		paths = []string{*node.Path}
	case node.Version == 2:
		return nil, errors.New(`"entity_path" is missing`)
	case node.Type == nil || node.Name == nil:
		return nil, errors.New(`"entity_type" or "entity_name" is missing`)
	default:
		paths = []string{*node.Type + "/" + *node.Name}
	}
	var entities []cluster.Entity
	for _, path := range paths {
		folder, name, _ := strings.Cut(path, "/")
		if e, err := parseEntity(folder, name); err == nil {
			entities = append(entities, e)
		} else if !errors.Is(err, errOtherEntity) {
			return nil, err
		}
	}
	return entities, nil
}

type purgedNode struct {
	Notice string `json:"regent_purged"`
}

// EncodePurged returns the data of [ConfigChanges], which names the newest notice
// that was removed early. A node that never listed that notice has missed some.
func EncodePurged(notice string) []byte { return jsondoc.Marshal(purgedNode{notice}) }

// DecodePurged reads what [EncodePurged] wrote, and returns "" for anything else.
func DecodePurged(data []byte) (notice string) {
	var node purgedNode
	if _, err := jsondoc.Unmarshal(data, jsondoc.AnyVersion, &node); err != nil {
		return ""
	}
	return node.Notice
}

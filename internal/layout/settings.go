package layout

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

const configRoot = "/config"

// errOtherEntity marks a valid notice about settings that only Kafka uses:
// those of an IP address, or of one client of one user.
var errOtherEntity = errors.New("the settings are of a kind that Regent does not use")

// SettingsPath returns the path of an entity's settings.
func SettingsPath(e cluster.Entity) string { return configRoot + "/" + entityPath(e) }

// SettingsFolder returns the parent of the settings of all entities of a type.
func SettingsFolder(t cluster.EntityType) string { return configRoot + "/" + string(t) }

// EntityNamed returns the entity whose node has the given name in [SettingsFolder],
// and reports false if the node is no entity's.
func EntityNamed(t cluster.EntityType, name string) (cluster.Entity, bool) {
	e, err := parseEntity(string(t), name)
	return e, err == nil && entityPath(e) == string(t)+"/"+name
}

// HasFreeNames reports whether any text can name an entity of the type.
func HasFreeNames(t cluster.EntityType) bool {
	return t == cluster.ClientEntity || t == cluster.UserEntity
}

// kafkaEscapes turns Go's percent-encoding into Kafka's.
var kafkaEscapes = strings.NewReplacer("+", "%20", "~", "%7E")

func entityPath(e cluster.Entity) string {
	if HasFreeNames(e.Type) && e.Name != cluster.DefaultEntity {
		e.Name = kafkaEscapes.Replace(url.QueryEscape(e.Name))
	}
	return e.String()
}

// parseEntity returns the entity whose node has the given folder and name.
func parseEntity(folder, name string) (cluster.Entity, error) {
	e := cluster.Entity{Type: cluster.EntityType(folder), Name: name}
	if folder == "ips" || e.Type == cluster.UserEntity && strings.Contains(name, "/clients/") {
		return cluster.Entity{}, errOtherEntity
	}
	if HasFreeNames(e.Type) {
		var err error
		if e.Name, err = url.QueryUnescape(name); err != nil {
			return cluster.Entity{}, fmt.Errorf("the name %.60q is not percent-encoded", name)
		}
	}
	if err := e.Validate(); err != nil {
		return cluster.Entity{}, err
	}
	return e, nil
}

// EncodeSettings returns the data of an entity's node.
func EncodeSettings(s cluster.Settings, extra Extra) []byte {
	if s == nil {
		s = cluster.Settings{}
	}
	return withMembers(jsondoc.Marshal(struct {
		Version int              `json:"version"`
		Config  cluster.Settings `json:"config"`
	}{1, s}), extra)
}

// DecodeSettings reads an entity's node. An empty node has no settings, and a
// value written as a number or boolean is taken as its text.
func DecodeSettings(data []byte) (cluster.Settings, Extra, error) {
	var node struct {
		Config map[string]json.RawMessage `json:"config"`
	}
	extra, err := jsondoc.Unmarshal(data, 1, &node, "config")
	if err != nil && !errors.Is(err, jsondoc.ErrEmpty) {
		return nil, "", withoutExcerpts{err}
	}
	settings := make(cluster.Settings, len(node.Config))
	for _, key := range slices.Sorted(maps.Keys(node.Config)) {
		if value := node.Config[key]; value[0] == '{' || value[0] == '[' {
			return nil, "", &jsondoc.KindError{Name: jsondoc.Excerpt([]byte(key)), Want: "text in quotes", Found: value}
		} else if !isNull(value) {
			settings[key] = jsondoc.Unquote(value)
		}
	}
	return settings, Extra(extra), nil
}

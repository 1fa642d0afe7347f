package cluster

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Settings are the keys and values stored for one entity. Regent itself reads
// only the keys named below, and hands all of them to the service.
type Settings map[string]string

// The settings that Regent acts on. Each is set on a topic, or for all topics
// on the default broker entity.
const (
	// SettingUncleanElection, if "true", lets a replica outside the ISR lead.
	SettingUncleanElection = "unclean.leader.election.enable"
	// SettingMinISR is the least ISR size at which a leader takes writes.
	SettingMinISR = "min.insync.replicas"
)

// Bool returns the value of a true-or-false key, and whether it is one.
func (s Settings) Bool(key string) (value, ok bool) {
	text := strings.TrimSpace(s[key])
	value = strings.EqualFold(text, "true")
	return value, value || strings.EqualFold(text, "false")
}

// Int returns the value of a numeric key, and whether it is one.
func (s Settings) Int(key string) (value int, ok bool) {
	value, err := strconv.Atoi(strings.TrimSpace(s[key]))
	return value, err == nil
}

// EntityType says what kind of thing settings belong to.
type EntityType string

// The entity types, named as their folders in the store.
const (
	TopicEntity  EntityType = "topics"
	BrokerEntity EntityType = "brokers"
	ClientEntity EntityType = "clients"
	UserEntity   EntityType = "users"
)

// DefaultEntity is the name that holds the defaults of any type but topics.
const DefaultEntity = "<default>"

// Entity is something that has settings.
type Entity struct {
	Type EntityType `json:"type"`
	Name string     `json:"name"`
}

// String returns the entity as type/name.
func (e Entity) String() string { return string(e.Type) + "/" + e.Name }

// Validate checks the entity's type and name.
func (e Entity) Validate() error {
	switch e.Type {
	case TopicEntity:
		return ValidateTopicName(e.Name)
	case BrokerEntity:
		id, err := strconv.ParseInt(e.Name, 10, 32)
		if e.Name != DefaultEntity && (err != nil || id < 0 || strconv.FormatInt(id, 10) != e.Name) {
			return ErrInvalidRequest.Errorf("%.60q is neither a broker id nor %s", e.Name, DefaultEntity)
		}
	case ClientEntity, UserEntity:
		if e.Name == "" || e.Name == "." || e.Name == ".." || len(e.Name) > maxNameLength {
			return ErrInvalidRequest.Errorf("%.60q cannot name one of the %s: it takes 1 to %d bytes, and not . or ..", e.Name, e.Type, maxNameLength)
		}
	default:
		return ErrInvalidRequest.Errorf("unknown entity type %.60q: use topics, brokers, clients or users", string(e.Type))
	}
	return nil
}

// SettingsValidator lets a service refuse settings before they are stored. It
// is given all that the entity would then have.
type SettingsValidator func(Entity, Settings) error

// MaxSettingsBytes bounds the keys and values of one entity together.
const MaxSettingsBytes = 128 << 10

// ValidateSettings applies Regent's own checks and then the service's, which
// may be nil.
func ValidateSettings(e Entity, s Settings, service SettingsValidator) error {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if key == "" || key != strings.TrimSpace(key) || !utf8.ValidString(key) {
			return ErrInvalidSettings.Errorf("setting name %.60q is empty, has spaces around it or is not UTF-8", key)
		}
		if !utf8.ValidString(s[key]) {
			return ErrInvalidSettings.Errorf("the value of %.60q is not UTF-8", key)
		}
		size += len(key) + len(s[key])
	}
	if size > MaxSettingsBytes {
		return ErrInvalidSettings.Errorf("the settings take %d bytes; the limit is %d", size, MaxSettingsBytes)
	}
	if text, set := s[SettingUncleanElection]; set {
		if _, ok := s.Bool(SettingUncleanElection); !ok {
			return ErrInvalidSettings.Errorf("%s must be true or false, not %.60q", SettingUncleanElection, text)
		}
	}
	if text, set := s[SettingMinISR]; set {
		if n, ok := s.Int(SettingMinISR); !ok || n < 1 {
			return ErrInvalidSettings.Errorf("%s must be a whole number from 1, not %.60q", SettingMinISR, text)
		}
	}
	if service != nil {
		if err := service(e, s); err != nil {
			return ErrInvalidSettings.Errorf("%v", err)
		}
	}
	return nil
}

// EditOp is a way to change one key, numbered as in Kafka's protocol.
type EditOp int8

// The edits. The last two treat the value as a comma-separated list.
const (
	EditSet EditOp = iota
	EditUnset
	EditAppend
	EditSubtract
)

// Edit changes one key.
type Edit struct {
	Op    EditOp
	Key   string
	Value string
}

// SettingsChange changes one entity's settings, whole or not at all.
type SettingsChange struct {
	Entity Entity
	// Replace drops all present keys before the edits apply.
	Replace bool
	Edits   []Edit
}

// Apply returns what current becomes. It leaves current as it is.
func (c SettingsChange) Apply(current Settings) (Settings, error) {
	next := Settings{}
	if !c.Replace {
		maps.Copy(next, current)
	}
	seen := map[string]bool{}
	for _, e := range c.Edits {
		if seen[e.Key] {
			return nil, ErrInvalidRequest.Errorf("setting %.60q is given twice", e.Key)
		}
		seen[e.Key] = true
		switch e.Op {
		case EditSet:
			next[e.Key] = e.Value
		case EditUnset:
			delete(next, e.Key)
		case EditAppend, EditSubtract:
			next[e.Key] = editList(next[e.Key], e)
		default:
			return nil, ErrInvalidRequest.Errorf("unknown operation %d on setting %.60q", e.Op, e.Key)
		}
	}
	return next, nil
}

func editList(list string, e Edit) string {
	items, given := splitList(list), splitList(e.Value)
	skip := map[string]bool{}
	if e.Op == EditAppend {
		items = append(items, given...)
	} else {
		for _, item := range given {
			skip[item] = true
		}
	}
	var kept []string
	for _, item := range items {
		if !skip[item] {
			kept = append(kept, item)
		}
		skip[item] = true
	}
	return strings.Join(kept, ",")
}

func splitList(list string) (items []string) {
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// AlterSettingsRequest changes settings and announces them to every broker.
type AlterSettingsRequest struct {
	answeredBy[*SettingsResponse]
	Changes      []SettingsChange
	ValidateOnly bool
}

// Class returns [ClassSettings].
func (*AlterSettingsRequest) Class() Class { return ClassSettings }

// DescribeSettingsRequest asks for the stored settings of entities.
type DescribeSettingsRequest struct {
	answeredBy[*SettingsResponse]
	Entities []Entity
}

// Class returns [ClassQuery].
func (*DescribeSettingsRequest) Class() Class { return ClassQuery }

// SettingsResult is the outcome for one entity. Only a description fills in
// the settings. Results may share maps and slices, which must not be changed.
type SettingsResult struct {
	Entity Entity
	// Own is what is stored for the entity itself.
	Own Settings
	// Inherited applies to the keys that Own lacks, and comes from the default entity.
	Inherited Settings
	// BuiltIn applies to the keys that both lack.
	BuiltIn Settings
	// Declared has the declared settings of the entity's type, in the order of their keys.
	Declared []SettingSpec
	// Sensitive lists, in order, the keys whose values are withheld. Where one of the
	// three layers has such a key, its value there is empty.
	Sensitive []string
	Err       error
}

// SettingsResponse has one result for each entity of the request, in order.
type SettingsResponse struct {
	isResponse
	Results []SettingsResult
}

package schema

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

var (
	topic    = cluster.Entity{Type: cluster.TopicEntity, Name: "t"}
	broker   = cluster.Entity{Type: cluster.BrokerEntity, Name: "1"}
	defaults = Parent(broker)
)

// kafkaWith returns Kafka's schema with more declarations.
func kafkaWith(t *testing.T, more ...cluster.SettingSpec) *Schema {
	s, err := New(append(Kafka(), more...), false)
	require.NoError(t, err)
	return s
}

func edit(e cluster.Entity, op cluster.EditOp, key, value string) cluster.SettingsChange {
	return cluster.SettingsChange{Entity: e, Edits: []cluster.Edit{{Op: op, Key: key, Value: value}}}
}

func TestBadDeclarationsAreRefusedByKey(t *testing.T) {
	for want, spoil := range map[string]func(*cluster.SettingSpec){
		"unknown entity type":       func(s *cluster.SettingSpec) { s.Entity = "" },
		"a key starts with":         func(s *cluster.SettingSpec) { s.Key = "a/b" },
		"one that Regent declares":  func(s *cluster.SettingSpec) { s.Key = cluster.SettingMinISR },
		"declared twice":            func(s *cluster.SettingSpec) { s.BrokerKey = cluster.SettingMinISR },
		"not a type":                func(s *cluster.SettingSpec) { s.Type = "" },
		"only a topic's":            func(s *cluster.SettingSpec) { s.Entity, s.BrokerKey = cluster.UserEntity, "b" },
		"can have Choices":          func(s *cluster.SettingSpec) { s.Choices = []string{"1"} },
		"only a number":             func(s *cluster.SettingSpec) { s.Type, s.Min = cluster.ListSetting, new(1.0) },
		"Min not above Max":         func(s *cluster.SettingSpec) { s.Min, s.Max = new(2.0), new(1.0) },
		"must be finite":            func(s *cluster.SettingSpec) { s.Min = new(math.NaN()) },
		"default must be a whole n": func(s *cluster.SettingSpec) { s.Default = "many" },
	} {
		spec := cluster.SettingSpec{Entity: cluster.TopicEntity, Key: "k", Type: cluster.Int64Setting}
		spoil(&spec)
		_, err := New([]cluster.SettingSpec{spec}, false)
		assert.ErrorContains(t, err, want)
	}
}

func TestValuesMustFitTheirDeclaration(t *testing.T) {
	s := kafkaWith(t)
	for key, values := range map[string]struct{ good, bad []string }{
		"retention.ms":              {[]string{"-1", " 1000 ", "+5", maxInt64}, []string{"", "-2", "1,000", "1e3", "1.0", "0x10", "9223372036854775808"}},
		"segment.bytes":             {[]string{"14", maxInt32}, []string{"13", "2147483648"}},
		"min.cleanable.dirty.ratio": {[]string{"0", ".5", "1e-1"}, []string{"1.1", "NaN", "0,5", "0x1p-2"}},
		"preallocate":               {[]string{"TRUE", "false"}, []string{"1", "yes", ""}},
		"compression.type":          {[]string{"lz4"}, []string{"LZ4", "", "lz4,gzip"}},
		"cleanup.policy":            {[]string{"compact, delete", ""}, []string{"[compact]", "compact,", "remove"}},
		"colour":                    {[]string{"", "1,000"}, nil},
	} {
		for _, value := range values.good {
			next, err := s.Apply(edit(topic, cluster.EditSet, key, value), nil, nil)
			assert.NoError(t, err)
			assert.Equal(t, cluster.Settings{key: value}, next)
			assert.NoError(t, s.ForNewTopics(nil)(topic, next))
		}
		for _, value := range values.bad {
			_, err := s.Apply(edit(topic, cluster.EditSet, key, value), nil, nil)
			assert.ErrorIs(t, err, cluster.ErrInvalidSettings, "%s=%s", key, value)
			assert.ErrorContains(t, s.ForNewTopics(nil)(topic, cluster.Settings{key: value}), fmt.Sprintf(", not %q", value))
		}
	}
	_, err := s.Apply(edit(defaults, cluster.EditSet, "log.retention.ms", "-2"), nil, nil)
	assert.EqualError(t, err, `log.retention.ms must be a whole number from -1, not "-2"`)
}

func TestListEditsStartFromTheValueInForce(t *testing.T) {
	const policy, brokers = "cleanup.policy", "log.cleanup.policy"
	s, compacting := kafkaWith(t), cluster.Settings{brokers: "compact"}
	replacing := edit(topic, cluster.EditAppend, policy, "delete")
	replacing.Replace = true
	for name, c := range map[string]struct {
		change         cluster.SettingsChange
		stored, parent cluster.Settings
		want           string
	}{
		"the default":            {edit(topic, cluster.EditAppend, policy, "compact"), nil, nil, "delete,compact"},
		"subtracting from it":    {edit(topic, cluster.EditSubtract, policy, "compact"), nil, nil, "delete"},
		"the brokers' default":   {edit(topic, cluster.EditAppend, policy, "delete"), nil, compacting, "compact,delete"},
		"a broker's parent":      {edit(broker, cluster.EditAppend, brokers, "delete"), nil, compacting, "compact,delete"},
		"its own, even if empty": {edit(topic, cluster.EditAppend, policy, "delete"), cluster.Settings{policy: ""}, compacting, "delete"},
		"not what is replaced":   {replacing, cluster.Settings{policy: "compact", "other": "1"}, nil, "delete"},
		"an undeclared key":      {edit(topic, cluster.EditAppend, "tags", "b"), cluster.Settings{"tags": "a"}, nil, "a,b"},
	} {
		next, err := s.Apply(c.change, c.stored, c.parent)
		require.NoError(t, err, name)
		assert.Equal(t, cluster.Settings{c.change.Edits[0].Key: c.want}, next, name)
	}
	for _, op := range []cluster.EditOp{cluster.EditAppend, cluster.EditSubtract} {
		for _, key := range []string{"retention.ms", "compression.type", cluster.SettingMinISR} {
			_, err := s.Apply(edit(topic, op, key, "5"), cluster.Settings{"retention.ms": "1000"}, nil)
			assert.ErrorContains(t, err, key+" is not a list")
		}
	}
	_, err := s.Apply(edit(topic, cluster.EditAppend, policy, "shred"), nil, nil)
	assert.ErrorContains(t, err, "must be a list out of compact, delete")
}

func TestAnOldBadValueBlocksNoOtherChange(t *testing.T) {
	s, stored := kafkaWith(t), cluster.Settings{"retention.ms": "1000,5"}
	next, err := s.Apply(edit(topic, cluster.EditSet, "segment.ms", "5"), stored, nil)
	require.NoError(t, err)
	assert.Equal(t, cluster.Settings{"retention.ms": "1000,5", "segment.ms": "5"}, next)
	next, err = s.Apply(edit(topic, cluster.EditUnset, "retention.ms", ""), stored, nil)
	require.NoError(t, err)
	assert.Empty(t, next)
}

func TestSecretsAreInNoDescriptionOrRefusal(t *testing.T) {
	s := kafkaWith(t,
		cluster.SettingSpec{Entity: cluster.TopicEntity, Key: "pin", BrokerKey: "all.codes", Type: cluster.Int32Setting, Default: "7777", Sensitive: true},
		cluster.SettingSpec{Entity: cluster.TopicEntity, Key: "plain", BrokerKey: "elsewhere", Type: cluster.StringSetting})
	stored := map[cluster.Entity]cluster.Settings{
		topic:    {"pin": "7777", "spin": "shown"},
		broker:   {"listener.name.a.ssl.key.password": "7777", "SSL.keystore.password": "7777"},
		defaults: {"all.codes": "7777", "elsewhere": "7777", "sasl.jaas.config": "7777"},
	}
	d := s.Describer(Secrets{"elsewhere"}, func(e cluster.Entity) cluster.Settings { return stored[e] })
	for e := range stored {
		assert.NotContains(t, fmt.Sprint(d.Describe(e)), "7777")
	}
	assert.Equal(t, []string{"pin", "plain"}, d.Describe(topic).Sensitive)
	assert.Equal(t, cluster.Settings{"pin": "", "spin": "shown"}, d.Describe(topic).Own)
	assert.NotContains(t, d.Describe(defaults).Sensitive, "SSL.keystore.password", "one entity's keys stay out of another's result")
	assert.Equal(t, "7777", stored[topic]["pin"])

	_, err := s.Apply(edit(topic, cluster.EditSet, "pin", "x7777"), nil, nil)
	assert.EqualError(t, err, "pin must be a whole number up to 2147483647")
	tell := func(_ cluster.Entity, all cluster.Settings) error {
		return fmt.Errorf("%q or %[1]s", all["ssl.key.password"])
	}
	assert.EqualError(t, s.Discreet(tell)(broker, cluster.Settings{"ssl.key.password": `77"77`}), "(withheld) or (withheld)")
}

func TestKafkaSettingsAreExplained(t *testing.T) {
	for _, spec := range Kafka() {
		assert.Regexp(t, `^[A-Z].*\.$`, spec.Description, spec.Key)
		assert.Equal(t, spec.Sensitive, Secrets(nil).Covers(spec.Key), spec.Key)
	}
}

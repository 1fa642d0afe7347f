package schema

import "github.com/regent/regent/cluster"

// Kafka declares the topic settings and the dynamic broker settings of Kafka 3.9 and 4.2.
// Where the two differ, defaults and bounds are those of 3.9, whose brokers Regent can govern.
func Kafka() (specs []cluster.SettingSpec) {
	for _, d := range kafkaTopics() {
		d.Entity = cluster.TopicEntity
		specs = append(specs, cluster.SettingSpec(d))
	}
	for _, d := range kafkaBrokers() {
		d.Entity = cluster.BrokerEntity
		specs = append(specs, cluster.SettingSpec(d))
	}
	return specs
}

// Kafka's defaults for "no limit".
const (
	maxInt32 = "2147483647"
	maxInt64 = "9223372036854775807"
)

// declaration is a row of Kafka's tables, which its methods fill in.
type declaration cluster.SettingSpec

func declares(t cluster.SettingType) func(key, byDefault string) declaration {
	return func(key, byDefault string) declaration { return declaration{Key: key, Type: t, Default: byDefault} }
}

var (
	text    = declares(cluster.StringSetting)
	boolean = declares(cluster.BoolSetting)
	integer = declares(cluster.Int32Setting)
	long    = declares(cluster.Int64Setting)
	float   = declares(cluster.FloatSetting)
	list    = declares(cluster.ListSetting)
)

func secret(key string) declaration {
	return declaration{Key: key, Type: cluster.StringSetting, Sensitive: true}
}

func (d declaration) from(least float64) declaration       { d.Min = &least; return d }
func (d declaration) to(greatest float64) declaration      { d.Max = &greatest; return d }
func (d declaration) oneOf(choices ...string) declaration  { d.Choices = choices; return d }
func (d declaration) orBrokers(key string) declaration     { d.BrokerKey = key; return d }
func (d declaration) means(description string) declaration { d.Description = description; return d }

//go:build interop

package interop

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/schema"
	"github.com/regent/regent/interop/kafkatest"
)

// kafkaTypes gives the type that Regent declares for each of Kafka's.
var kafkaTypes = map[kmsg.ConfigType]cluster.SettingType{
	kmsg.ConfigTypeBoolean: cluster.BoolSetting, kmsg.ConfigTypeList: cluster.ListSetting, kmsg.ConfigTypeDouble: cluster.FloatSetting,
	kmsg.ConfigTypeShort: cluster.Int32Setting, kmsg.ConfigTypeInt: cluster.Int32Setting, kmsg.ConfigTypeLong: cluster.Int64Setting,
	kmsg.ConfigTypeString: cluster.StringSetting, kmsg.ConfigTypeClass: cluster.StringSetting, kmsg.ConfigTypePassword: cluster.StringSetting,
}

func TestTheSchemaIsWhatKafkaDescribes(t *testing.T) {
	declared, err := schema.New(schema.Kafka(), false)
	require.NoError(t, err)
	kafka := kafkatest.NewCluster(t, kafkatest.Options{})
	address := kafka.Start(1)[0].Addr
	r := newRig(t, kafka.Store)
	r.untilController(1)
	r.create("t", ids{1})
	c, err := kgo.NewClient(kgo.SeedBrokers(address))
	require.NoError(t, err)
	defer c.Close()

	for entity, resource := range map[cluster.EntityType]kmsg.DescribeConfigsRequestResource{
		cluster.TopicEntity:  {ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"},
		cluster.BrokerEntity: {ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"},
	} {
		var configs []kmsg.DescribeConfigsResponseResourceConfig
		r.until("Kafka describes the "+string(entity), func() bool {
			resp, err := (&kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{resource}}).RequestWith(t.Context(), c)
			require.NoError(t, err)
			configs = resp.Resources[0].Configs
			return len(configs) > 0
		})
		for _, config := range configs {
			assert.Equal(t, config.IsSensitive, schema.Secrets(nil).Covers(config.Name), config.Name)
			spec, known := declared.Spec(entity, config.Name)
			// Kafka 4 has made lists of the two addresses.
			if config.ReadOnly || !assert.True(t, known, config.Name) || config.Name == "listeners" || config.Name == "advertised.listeners" {
				continue
			}
			assert.Equal(t, kafkaTypes[config.ConfigType], spec.Type, config.Name)
			if config.Source == kmsg.ConfigSourceDefaultConfig && config.Value != nil {
				assert.Equal(t, *config.Value, spec.Default, config.Name)
			}
		}
	}
}

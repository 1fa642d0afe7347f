package kafkawire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/schema"
)

func describing(names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: 4, Resources: convert(names, func(name *string) kmsg.DescribeConfigsRequestResource {
		return kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: *name}
	})}
}

func TestDeclaredAndSensitiveSettingsOnTheWire(t *testing.T) {
	declared, err := schema.New(schema.Kafka(), false)
	require.NoError(t, err)
	entity := cluster.Entity{Type: cluster.BrokerEntity, Name: "1"}
	result := declared.Describer(nil, func(cluster.Entity) cluster.Settings { return cluster.Settings{"ssl.key.password": "s3cret"} }).Describe(entity)
	server := answering(&cluster.SettingsResponse{Results: []cluster.SettingsResult{result}}, nil)

	req := describing("1")
	req.IncludeSynonyms, req.IncludeDocumentation = true, true
	got := map[string]describedConfig{}
	for _, config := range rawCall[*kmsg.DescribeConfigsResponse](t, server, req).Resources[0].Configs {
		got[config.Name] = config
	}
	assert.Len(t, got, len(result.Declared))
	assert.Equal(t, describedConfig{
		Name: "ssl.key.password", Source: kmsg.ConfigSourceDynamicBrokerConfig, IsSensitive: true,
		ConfigType: kmsg.ConfigTypePassword, Documentation: new("Unlocks the private key."),
		ConfigSynonyms: []configSynonym{
			{Name: "ssl.key.password", Source: kmsg.ConfigSourceDynamicBrokerConfig},
			{Name: "ssl.key.password", Source: kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		},
	}, got["ssl.key.password"])
	assert.Equal(t, "delete", *got["log.cleanup.policy"].Value)
	assert.Equal(t, kmsg.ConfigTypeList, got["log.cleanup.policy"].ConfigType)
	assert.Nil(t, got["ssl.provider"].Value)
	assert.False(t, got["ssl.provider"].IsSensitive)

	resp, err := dial(t, Config{}, serve(t, Config{}, server)).Call(t.Context(), &cluster.DescribeSettingsRequest{Entities: []cluster.Entity{entity}})
	require.NoError(t, err)
	assert.Equal(t, result, resp.(*cluster.SettingsResponse).Results[0], "Regent's own client gets it all")
}

func TestADescriptionIsBounded(t *testing.T) {
	big := cluster.SettingsResult{Inherited: cluster.Settings{"k": strings.Repeat("v", 32_000)}}
	var names []string
	resp := &cluster.SettingsResponse{}
	for i := range 9000 {
		names, resp.Results = append(names, fmt.Sprint(i)), append(resp.Results, big)
	}
	out := serveDescribeConfigs(&exchange{ctx: t.Context(), server: answering(resp, nil)}, describing(names...)).(*kmsg.DescribeConfigsResponse)
	assert.Len(t, out.Resources[8000].Configs, 1)
	assert.Empty(t, out.Resources[8999].Configs)
	assert.Contains(t, orEmpty(out.Resources[8999].ErrorMessage), "ask for fewer")
}

func TestANewTopicsSecretIsNotRepeated(t *testing.T) {
	server := answering(&cluster.TopicsResponse{Results: []cluster.TopicResult{{Name: "t"}}}, nil)
	resp := &kmsg.CreateTopicsResponse{Version: 7}
	dialRaw(t, serve(t, Config{Secrets: schema.Secrets{"token"}}, server)).write(frameOf(&kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: "t", Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "token", Value: new("s3cret")}, {Name: "k", Value: new("v")}},
	}}})).read(resp)
	assert.Equal(t, []kmsg.CreateTopicsResponseTopicConfig{{Name: "token", Source: 1, IsSensitive: true}, {Name: "k", Value: new("v"), Source: 1}}, resp.Topics[0].Configs)
}

package kafkawire

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

type (
	describedConfig = kmsg.DescribeConfigsResponseResourceConfig
	configSynonym   = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
)

func (c *call) describeSettings(req *cluster.DescribeSettingsRequest) (cluster.Response, error) {
	out := &kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true}
	for _, same := range groupBy(req.Entities, resourceFor) {
		r := resourceFor(same[0])
		out.Resources = append(out.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, UnknownTags: r.tags()})
	}
	var in kmsg.DescribeConfigsResponse
	if err := c.roundTrip(out, &in); err != nil {
		return nil, err
	}
	got := settingsAnswers{}
	for _, described := range in.Resources {
		r := resourceFrom(described.ResourceType, described.ResourceName, &described.UnknownTags)
		result := failedSettings(errorFrom(described.ErrorCode, described.ErrorMessage))
		if err := readJSON(&described.UnknownTags, tagDeclared, &result.Declared); err != nil {
			return nil, c.fail(out, err)
		}
		for _, config := range described.Configs {
			recordConfig(&result, r, config)
		}
		slices.Sort(result.Sensitive)
		got.add(r, result)
	}
	return &cluster.SettingsResponse{Results: convert(req.Entities, func(e *cluster.Entity) cluster.SettingsResult {
		return resultFor(got, resourceFor(*e), *e)
	})}, nil
}

// recordConfig files the value in force, and those that it hides.
func recordConfig(result *cluster.SettingsResult, r resource, config describedConfig) {
	values := slices.DeleteFunc(config.ConfigSynonyms, func(s configSynonym) bool { return s.Name != config.Name })
	// A key that nothing sets comes as a default without a value.
	if config.Value != nil || config.Source != kmsg.ConfigSourceDefaultConfig {
		values = slices.Insert(values, 0, configSynonym{Value: config.Value, Source: config.Source})
	}
	if config.IsSensitive {
		result.Sensitive = append(result.Sensitive, config.Name)
	}
	for _, v := range values {
		if v.Value != nil || config.IsSensitive {
			record(result, r, config.Name, orEmpty(v.Value), v.Source)
		}
	}
}

// record files a value by its source. Within a layer, the first one counts.
func record(result *cluster.SettingsResult, r resource, key, value string, source kmsg.ConfigSource) {
	layer := &result.BuiltIn
	switch source {
	case r.ownSource():
		layer = &result.Own
	case kmsg.ConfigSourceDynamicBrokerConfig, kmsg.ConfigSourceDynamicDefaultBrokerConfig:
		layer = &result.Inherited
	}
	if _, seen := (*layer)[key]; seen {
		return
	}
	if *layer == nil {
		*layer = cluster.Settings{}
	}
	(*layer)[key] = value
}

// maxDescriptionBytes bounds one response. A name of a few bytes draws every declared key
// and every default, so the limits on a request do not bound it.
const maxDescriptionBytes = 256 << 20

func serveDescribeConfigs(x *exchange, in *kmsg.DescribeConfigsRequest) kmsg.Response {
	resources := convert(in.Resources, func(r *kmsg.DescribeConfigsRequestResource) resource {
		return resourceFrom(r.ResourceType, r.ResourceName, &r.UnknownTags)
	})
	var entities sieve[cluster.Entity]
	seen := map[cluster.Entity]bool{}
	for _, r := range resources {
		e, fault := r.entity()
		if fault == nil && seen[e] { // a repeat would multiply the response
			fault = cluster.ErrInvalidRequest.Errorf("the resource is listed twice")
		}
		seen[e] = true
		entities.add(e, fault)
	}
	resp := ask(x, &cluster.DescribeSettingsRequest{Entities: entities.sound})
	if x.unsayable(len(resources)) {
		return nil
	}
	out := &kmsg.DescribeConfigsResponse{}
	d := describer{regent: x.regent, synonyms: in.IncludeSynonyms, documentation: in.IncludeDocumentation}
	tooLarge := failedSettings(cluster.ErrInvalidRequest.Errorf("the response is too large; ask for fewer resources"))
	for i, result := range merge(x, entities, resp.Results, failedSettings) {
		if d.bytes > maxDescriptionBytes {
			result = tooLarge
		}
		out.Resources = append(out.Resources, d.resource(result, resources[i], in.Resources[i].ConfigNames))
	}
	return out
}

// describer turns the results of one request into Kafka's form.
type describer struct {
	regent, synonyms, documentation bool
	// bytes is about what the response takes so far.
	bytes int
}

// resource lists the value in force for each wanted key, or for all if none is named.
func (d *describer) resource(result cluster.SettingsResult, r resource, wanted []string) kmsg.DescribeConfigsResponseResource {
	out := kmsg.DescribeConfigsResponseResource{
		ErrorCode: codeOf(result.Err), ErrorMessage: messageOf(result.Err), ResourceType: r.kind, ResourceName: r.name, UnknownTags: r.tags(),
	}
	if d.regent && len(result.Declared) > 0 {
		setJSON(&out.UnknownTags, tagDeclared, result.Declared)
		encoded, _ := tag(&out.UnknownTags, tagDeclared)
		d.bytes += len(encoded)
	}
	specs := make(map[string]*cluster.SettingSpec, len(result.Declared))
	for i := range result.Declared {
		specs[result.Declared[i].Key] = &result.Declared[i]
	}
	if len(wanted) == 0 {
		wanted = slices.Collect(maps.Keys(specs))
		for _, layer := range []cluster.Settings{result.Own, result.Inherited, result.BuiltIn} {
			wanted = slices.AppendSeq(wanted, maps.Keys(layer))
		}
	}
	slices.Sort(wanted)
	wanted = slices.Compact(wanted)
	out.Configs = make([]describedConfig, 0, len(wanted))
	for _, key := range wanted {
		if config, known := d.config(&result, r, key, specs[key]); known {
			out.Configs = append(out.Configs, config)
		}
	}
	return out
}

// fits reports whether the sender can read a string. Kafka's clients cannot read a long
// one, so such a value is withheld from them as a secret is.
func (d *describer) fits(s string) bool { return len(s) <= math.MaxInt16 || d.regent }

// config describes one key, and reports false if it is neither set nor declared. spec may be nil.
func (d *describer) config(result *cluster.SettingsResult, r resource, key string, spec *cluster.SettingSpec) (describedConfig, bool) {
	const entryBytes = 16
	_, sensitive := slices.BinarySearch(result.Sensitive, key)
	config := describedConfig{Name: key, Source: kmsg.ConfigSourceDefaultConfig, IsDefault: true, IsSensitive: sensitive}
	sources := [...]kmsg.ConfigSource{r.ownSource(), kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceDefaultConfig}
	isSet := false
	for i, layer := range [...]cluster.Settings{result.Own, result.Inherited, result.BuiltIn} {
		value, set := layer[key]
		if !set {
			continue
		}
		synonym := configSynonym{Name: key, Source: sources[i]}
		if !sensitive && d.fits(value) {
			synonym.Value = new(value)
		}
		size := entryBytes + len(key) + len(orEmpty(synonym.Value))
		if !isSet {
			config.Value, config.Source, config.IsDefault, config.IsSensitive = synonym.Value, synonym.Source, i > 0, synonym.Value == nil
			isSet, d.bytes = true, d.bytes+size
		}
		if d.synonyms {
			config.ConfigSynonyms, d.bytes = append(config.ConfigSynonyms, synonym), d.bytes+size
		}
	}
	if !isSet {
		d.bytes += entryBytes + len(key)
	}
	if spec != nil {
		if config.ConfigType = configTypes[spec.Type]; sensitive {
			config.ConfigType = kmsg.ConfigTypePassword
		}
		if d.documentation && d.fits(spec.Description) {
			config.Documentation, d.bytes = &spec.Description, d.bytes+len(spec.Description)
		}
	}
	return config, (isSet || spec != nil) && d.fits(key)
}

var configTypes = map[cluster.SettingType]kmsg.ConfigType{
	cluster.StringSetting: kmsg.ConfigTypeString,
	cluster.BoolSetting:   kmsg.ConfigTypeBoolean,
	cluster.Int32Setting:  kmsg.ConfigTypeInt,
	cluster.Int64Setting:  kmsg.ConfigTypeLong,
	cluster.FloatSetting:  kmsg.ConfigTypeDouble,
	cluster.ListSetting:   kmsg.ConfigTypeList,
}

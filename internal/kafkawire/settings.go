package kafkawire

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// resource is an entity as Kafka's config requests name it.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
	// entityType is the tag that goes with Kafka's unknown type.
	entityType cluster.EntityType
}

func resourceFor(e cluster.Entity) resource {
	switch {
	case e.Type == cluster.TopicEntity:
		return resource{kind: kmsg.ConfigResourceTypeTopic, name: e.Name}
	case e.Type == cluster.BrokerEntity && e.Name == cluster.DefaultEntity:
		return resource{kind: kmsg.ConfigResourceTypeBroker}
	case e.Type == cluster.BrokerEntity && e.Name != "":
		return resource{kind: kmsg.ConfigResourceTypeBroker, name: e.Name}
	}
	return foreignResource(e)
}

// foreignResource names an entity in a way that Kafka refuses.
func foreignResource(e cluster.Entity) resource {
	return resource{kind: kmsg.ConfigResourceTypeUnknown, name: e.Name, entityType: e.Type}
}

func resourceFrom(kind kmsg.ConfigResourceType, name string, tags *kmsg.Tags) resource {
	return resource{kind, name, cluster.EntityType(textTag(tags, tagEntityType, ""))}
}

func (r resource) tags() (tags kmsg.Tags) {
	if r.entityType != "" {
		tags.Set(tagEntityType, []byte(r.entityType))
	}
	return tags
}

func (r resource) entity() (cluster.Entity, error) {
	switch {
	case r.kind == kmsg.ConfigResourceTypeTopic:
		return cluster.Entity{Type: cluster.TopicEntity, Name: r.name}, nil
	case r.kind == kmsg.ConfigResourceTypeBroker && r.name == "":
		return cluster.Entity{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity}, nil
	case r.kind == kmsg.ConfigResourceTypeBroker:
		return cluster.Entity{Type: cluster.BrokerEntity, Name: r.name}, nil
	case r.kind == kmsg.ConfigResourceTypeUnknown && r.entityType != "":
		return cluster.Entity{Type: r.entityType, Name: r.name}, nil
	}
	return cluster.Entity{}, cluster.ErrInvalidRequest.Errorf("resources of type %d have no settings here", r.kind)
}

// ownSource is the source that Kafka shows for what is set on the resource itself.
func (r resource) ownSource() kmsg.ConfigSource {
	switch {
	case r.kind != kmsg.ConfigResourceTypeBroker:
		return kmsg.ConfigSourceDynamicTopicConfig
	case r.name == "":
		return kmsg.ConfigSourceDynamicDefaultBrokerConfig
	}
	return kmsg.ConfigSourceDynamicBrokerConfig
}

func failedSettings(err error) cluster.SettingsResult { return cluster.SettingsResult{Err: err} }

type settingsAnswers = answers[resource, cluster.SettingsResult]

func resultFor(got settingsAnswers, r resource, e cluster.Entity) cluster.SettingsResult {
	if len(got[r]) == 0 {
		r.entityType = "" // Kafka's refusal does not echo the tag
	}
	result := got.take(r, failedSettings(errNoResult))
	result.Entity = e
	return result
}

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
		for _, config := range described.Configs {
			record(&result, r, config.Name, config.Value, config.Source)
			for _, hidden := range config.ConfigSynonyms {
				if hidden.Name == config.Name {
					record(&result, r, hidden.Name, hidden.Value, hidden.Source)
				}
			}
		}
		got.add(r, result)
	}
	return &cluster.SettingsResponse{Results: convert(req.Entities, func(e *cluster.Entity) cluster.SettingsResult {
		return resultFor(got, resourceFor(*e), *e)
	})}, nil
}

// record files a value by its source. Within a layer, the first one counts.
func record(result *cluster.SettingsResult, r resource, key string, value *string, source kmsg.ConfigSource) {
	layer := &result.BuiltIn
	switch source {
	case r.ownSource():
		layer = &result.Own
	case kmsg.ConfigSourceDynamicBrokerConfig, kmsg.ConfigSourceDynamicDefaultBrokerConfig:
		layer = &result.Inherited
	}
	if _, seen := (*layer)[key]; seen || value == nil {
		return
	}
	if *layer == nil {
		*layer = cluster.Settings{}
	}
	(*layer)[key] = *value
}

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
	for i, result := range merge(x, entities, resp.Results, failedSettings) {
		r := resources[i]
		out.Resources = append(out.Resources, kmsg.DescribeConfigsResponseResource{
			ErrorCode: codeOf(result.Err), ErrorMessage: messageOf(result.Err), ResourceType: r.kind, ResourceName: r.name, UnknownTags: r.tags(),
			Configs: x.describe(result, r, in.Resources[i].ConfigNames, in.IncludeSynonyms),
		})
	}
	return out
}

// describe lists the value in force for each wanted key, or for all if none is named.
func (x *exchange) describe(result cluster.SettingsResult, r resource, wanted []string, synonyms bool) (configs []kmsg.DescribeConfigsResponseResourceConfig) {
	layers := []cluster.Settings{result.Own, result.Inherited, result.BuiltIn}
	sources := []kmsg.ConfigSource{r.ownSource(), kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceDefaultConfig}
	if len(wanted) == 0 {
		for _, layer := range layers {
			wanted = slices.AppendSeq(wanted, maps.Keys(layer))
		}
	}
	// Kafka's clients cannot read a longer string, so a longer value is withheld
	// from them as a secret would be.
	fits := func(s string) bool { return len(s) <= math.MaxInt16 || x.regent }
	slices.Sort(wanted)
	for _, key := range slices.Compact(wanted) {
		var values []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym
		for i, layer := range layers {
			if value, set := layer[key]; set {
				values = append(values, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: key, Source: sources[i]})
				if fits(value) {
					values[len(values)-1].Value = &value
				}
			}
		}
		if len(values) == 0 || !fits(key) {
			continue
		}
		config := kmsg.DescribeConfigsResponseResourceConfig{
			Name: key, Value: values[0].Value, Source: values[0].Source, IsDefault: values[0].Source != sources[0], IsSensitive: values[0].Value == nil,
		}
		if synonyms {
			config.ConfigSynonyms = values
		}
		configs = append(configs, config)
	}
	return configs
}

func (c *call) alterSettings(req *cluster.AlterSettingsRequest) (cluster.Response, error) {
	send := c.replaceConfigs
	for _, change := range req.Changes {
		if !change.Replace || slices.ContainsFunc(change.Edits, func(e cluster.Edit) bool { return e.Op != cluster.EditSet }) {
			send = c.editConfigs
		}
	}
	asked, replies, err := send(req)
	if err != nil {
		return nil, err
	}
	got := settingsAnswers{}
	for _, r := range replies {
		got.add(resourceFrom(r.ResourceType, r.ResourceName, &r.UnknownTags), failedSettings(errorFrom(r.ErrorCode, r.ErrorMessage)))
	}
	resp := &cluster.SettingsResponse{}
	for i, change := range req.Changes {
		resp.Results = append(resp.Results, resultFor(got, asked[i], change.Entity))
	}
	return resp, nil
}

// alterReply has the fields of a resource in the responses to both AlterConfigs and
// IncrementalAlterConfigs.
type alterReply = kmsg.AlterConfigsResponseResource

func (c *call) replaceConfigs(req *cluster.AlterSettingsRequest) (asked []resource, replies []alterReply, err error) {
	out := &kmsg.AlterConfigsRequest{Version: 2, ValidateOnly: req.ValidateOnly}
	for _, change := range req.Changes {
		r := resourceFor(change.Entity)
		asked = append(asked, r)
		out.Resources = append(out.Resources, kmsg.AlterConfigsRequestResource{
			ResourceType: r.kind, ResourceName: r.name, UnknownTags: r.tags(),
			Configs: convert(change.Edits, func(e *cluster.Edit) kmsg.AlterConfigsRequestResourceConfig {
				return kmsg.AlterConfigsRequestResourceConfig{Name: e.Key, Value: &e.Value}
			}),
		})
	}
	var in kmsg.AlterConfigsResponse
	err = c.roundTrip(out, &in)
	return asked, in.Resources, err
}

func (c *call) editConfigs(req *cluster.AlterSettingsRequest) (asked []resource, replies []alterReply, err error) {
	out := &kmsg.IncrementalAlterConfigsRequest{Version: 1, ValidateOnly: req.ValidateOnly}
	for _, change := range req.Changes {
		r := resourceFor(change.Entity)
		if change.Replace {
			r = foreignResource(change.Entity) // or Kafka would skip the tag and keep the old keys
		}
		asked = append(asked, r)
		edited := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, UnknownTags: r.tags()}
		setFlag(&edited.UnknownTags, tagReplace, change.Replace)
		edited.Configs = convert(change.Edits, func(e *cluster.Edit) kmsg.IncrementalAlterConfigsRequestResourceConfig {
			return kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: e.Key, Op: kmsg.IncrementalAlterConfigOp(e.Op), Value: &e.Value}
		})
		out.Resources = append(out.Resources, edited)
	}
	var in kmsg.IncrementalAlterConfigsResponse
	err = c.roundTrip(out, &in)
	return asked, convert(in.Resources, func(r *kmsg.IncrementalAlterConfigsResponseResource) alterReply { return alterReply(*r) }), err
}

// alteration gathers the changes of either request.
type alteration struct {
	resources []resource
	changes   sieve[cluster.SettingsChange]
}

func (a *alteration) add(r resource, replace bool, configs []kmsg.IncrementalAlterConfigsRequestResourceConfig) {
	entity, fault := r.entity()
	edits := convert(configs, func(c *kmsg.IncrementalAlterConfigsRequestResourceConfig) cluster.Edit {
		if fault == nil && c.Value == nil && c.Op != kmsg.IncrementalAlterConfigOpDelete {
			fault = cluster.ErrInvalidRequest.Errorf("setting %.60q has no value", c.Name)
		}
		return cluster.Edit{Op: cluster.EditOp(c.Op), Key: c.Name, Value: orEmpty(c.Value)}
	})
	a.resources = append(a.resources, r)
	a.changes.add(cluster.SettingsChange{Entity: entity, Replace: replace, Edits: edits}, fault)
}

func (a *alteration) apply(x *exchange, validateOnly bool) (replies []alterReply) {
	resp := ask(x, &cluster.AlterSettingsRequest{Changes: a.changes.sound, ValidateOnly: validateOnly})
	for i, result := range merge(x, a.changes, resp.Results, failedSettings) {
		r := a.resources[i]
		replies = append(replies, alterReply{
			ErrorCode: codeOf(result.Err), ErrorMessage: messageOf(result.Err), ResourceType: r.kind, ResourceName: r.name, UnknownTags: r.tags(),
		})
	}
	return replies
}

func serveAlterConfigs(x *exchange, in *kmsg.AlterConfigsRequest) kmsg.Response {
	var a alteration
	for _, r := range in.Resources {
		sets := convert(r.Configs, func(c *kmsg.AlterConfigsRequestResourceConfig) kmsg.IncrementalAlterConfigsRequestResourceConfig {
			return kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: c.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: c.Value}
		})
		a.add(resourceFrom(r.ResourceType, r.ResourceName, &r.UnknownTags), true, sets)
	}
	replies := a.apply(x, in.ValidateOnly)
	if x.unsayable(len(replies)) {
		return nil
	}
	return &kmsg.AlterConfigsResponse{Resources: replies}
}

func serveIncrementalAlterConfigs(x *exchange, in *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	var a alteration
	for _, r := range in.Resources {
		a.add(resourceFrom(r.ResourceType, r.ResourceName, &r.UnknownTags), flag(&r.UnknownTags, tagReplace), r.Configs)
	}
	replies := a.apply(x, in.ValidateOnly)
	if x.unsayable(len(replies)) {
		return nil
	}
	return &kmsg.IncrementalAlterConfigsResponse{Resources: convert(replies, func(r *alterReply) kmsg.IncrementalAlterConfigsResponseResource {
		return kmsg.IncrementalAlterConfigsResponseResource(*r)
	})}
}

package kafkawire

import (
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

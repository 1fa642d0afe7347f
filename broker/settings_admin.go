package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/schema"
)

// settingsServer answers the requests that describe and change settings.
type settingsServer struct {
	*process
	registrar *registrar
	metadata  *metadataCache
	cache     *settingsCache
	schema    *schema.Schema
	validate  cluster.SettingsValidator
}

func (s settingsServer) alter(ctx context.Context, req *cluster.AlterSettingsRequest) *cluster.SettingsResponse {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	resp := &cluster.SettingsResponse{Results: make([]cluster.SettingsResult, len(req.Changes))}
	for i, err := range s.store.ChangeSettings(ctx, req, s.schema, s.validate) {
		resp.Results[i] = cluster.SettingsResult{Entity: req.Changes[i].Entity, Err: err}
	}
	return resp
}

// settingsSource is what a description is made from.
type settingsSource struct {
	settings map[cluster.Entity]EntitySettings
	// topics holds those of the topics asked for that exist.
	topics map[string]bool
}

// describe reads the store, so that it shows a change made through any node. While
// the store is out of reach, it answers from memory.
func (s settingsServer) describe(ctx context.Context, req *cluster.DescribeSettingsRequest) *cluster.SettingsResponse {
	needed := map[cluster.Entity]bool{}
	for _, e := range req.Entities {
		if e.Validate() == nil {
			needed[e], needed[schema.Parent(e)] = true, true
		}
	}
	entities := slices.SortedFunc(maps.Keys(needed), compareEntities)
	source, err := s.fromStore(ctx, entities)
	if err != nil {
		source = s.fromCache(entities)
	}
	describer := s.schema.Describer(s.registrar.secrets.load(), func(e cluster.Entity) cluster.Settings { return source.settings[e].Settings })
	resp := &cluster.SettingsResponse{Results: make([]cluster.SettingsResult, len(req.Entities))}
	for i, e := range req.Entities {
		switch err := e.Validate(); {
		case err != nil:
			resp.Results[i] = cluster.SettingsResult{Entity: e, Err: err}
		case e.Type == cluster.TopicEntity && !source.topics[e.Name]:
			resp.Results[i] = cluster.SettingsResult{Entity: e, Err: cluster.ErrUnknownTopicOrPartition.Errorf("topic %s does not exist", e.Name)}
		default:
			resp.Results[i] = describer.Describe(e)
			resp.Results[i].Err = source.settings[e].Err
		}
	}
	return resp
}

func (s settingsServer) fromStore(ctx context.Context, entities []cluster.Entity) (source settingsSource, err error) {
	registered := s.registrar.current.load()
	if registered.inDoubt() {
		return source, coord.ErrUnavailable
	}
	ctx, release := bound(ctx, s.ctx, storeTimeout)
	defer release()
	if err := registered.session.Refresh(ctx); err != nil {
		return source, err
	}
	var topics []string
	for _, e := range entities {
		if e.Type == cluster.TopicEntity {
			topics = append(topics, e.Name)
		}
	}
	if source.topics, err = registered.session.ExistingTopics(ctx, topics); err != nil {
		return source, err
	}
	results, err := registered.session.Settings(ctx, entities...)
	if err != nil {
		return source, err
	}
	source.settings = make(map[cluster.Entity]EntitySettings, len(results))
	for _, result := range results {
		source.settings[result.Entity] = EntitySettings(result)
	}
	// A key is declared before it is set, so this order never shows a value too early.
	secrets, err := registered.session.Secrets(ctx)
	if err == nil {
		s.registrar.secrets.store(secrets)
	}
	return source, err
}

func (s settingsServer) fromCache(entities []cluster.Entity) settingsSource {
	source, snap := settingsSource{map[cluster.Entity]EntitySettings{}, map[string]bool{}}, s.metadata.load()
	for _, e := range entities {
		source.settings[e] = EntitySettings{Settings: s.cache.get(e)}
		source.topics[e.Name] = snap.topic(e.Name) != nil
	}
	return source
}

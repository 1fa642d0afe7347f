package broker

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// settingsServer answers the requests that describe and change settings.
type settingsServer struct {
	*process
	registrar *registrar
	metadata  *metadataCache
	cache     *settingsCache
	validate  cluster.SettingsValidator
	// uncleanElection is the built-in value that descriptions show.
	uncleanElection bool
}

func (s settingsServer) alter(ctx context.Context, req *cluster.AlterSettingsRequest) *cluster.SettingsResponse {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	resp := &cluster.SettingsResponse{Results: make([]cluster.SettingsResult, len(req.Changes))}
	for i, err := range s.store.ChangeSettings(ctx, req, s.validate) {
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
			needed[e], needed[parentEntity(e)] = true, true
		}
	}
	entities := slices.SortedFunc(maps.Keys(needed), compareEntities)
	source, err := s.fromStore(ctx, entities)
	if err != nil {
		source = s.fromCache(entities)
	}
	resp := &cluster.SettingsResponse{Results: make([]cluster.SettingsResult, len(req.Entities))}
	for i, e := range req.Entities {
		resp.Results[i] = s.describeEntity(e, source)
	}
	return resp
}

// parentEntity returns the entity that holds e's defaults.
func parentEntity(e cluster.Entity) cluster.Entity {
	if e.Type == cluster.TopicEntity {
		return defaultEntity(cluster.BrokerEntity)
	}
	return defaultEntity(e.Type)
}

func (s settingsServer) describeEntity(e cluster.Entity, source settingsSource) cluster.SettingsResult {
	result := cluster.SettingsResult{Entity: e, Err: e.Validate()}
	isTopic := e.Type == cluster.TopicEntity
	switch {
	case result.Err != nil:
		return result
	case isTopic && !source.topics[e.Name]:
		result.Err = cluster.ErrUnknownTopicOrPartition.Errorf("topic %s does not exist", e.Name)
		return result
	}
	result.Own, result.Err = source.settings[e].Settings, source.settings[e].Err
	if isTopic || e.Type == cluster.BrokerEntity {
		result.BuiltIn = cluster.Settings{
			cluster.SettingMinISR:          "1",
			cluster.SettingUncleanElection: strconv.FormatBool(s.uncleanElection),
		}
	}
	if parent := parentEntity(e); parent != e {
		result.Inherited = source.settings[parent].Settings
	}
	if isTopic { // the brokers' other defaults are not about topics
		result.Inherited = maps.Clone(result.Inherited)
		maps.DeleteFunc(result.Inherited, func(key, _ string) bool { return result.BuiltIn[key] == "" })
	}
	return result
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
	source.settings = make(map[cluster.Entity]EntitySettings, len(results))
	for _, result := range results {
		source.settings[result.Entity] = EntitySettings(result)
	}
	return source, err
}

func (s settingsServer) fromCache(entities []cluster.Entity) settingsSource {
	source, snap := settingsSource{map[cluster.Entity]EntitySettings{}, map[string]bool{}}, s.metadata.load()
	for _, e := range entities {
		source.settings[e] = EntitySettings{Settings: maps.Clone(s.cache.get(e))}
		source.topics[e.Name] = snap.topic(e.Name) != nil
	}
	return source
}

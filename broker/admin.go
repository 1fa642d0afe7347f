package broker

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/metastore"
)

func (m *Member) alterSettings(ctx context.Context, req *cluster.AlterSettingsRequest) *cluster.SettingsResponse {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.ctx, cancel)()
	errs := metastore.New(m.cfg.Sessions).ChangeSettings(ctx, req, m.cfg.ValidateSettings)
	resp := &cluster.SettingsResponse{Results: make([]cluster.SettingsResult, len(req.Changes))}
	for i, change := range req.Changes {
		resp.Results[i] = cluster.SettingsResult{Entity: change.Entity, Err: errs[i]}
	}
	return resp
}

// settingsSource is what a description is made from.
type settingsSource struct {
	settings map[cluster.Entity]EntitySettings
	topics   map[string]bool
}

// describeSettings reads the store, so that it shows a change made through any
// node. While the store is out of reach, it answers from memory.
func (m *Member) describeSettings(ctx context.Context, req *cluster.DescribeSettingsRequest) *cluster.SettingsResponse {
	needed := map[cluster.Entity]bool{}
	for _, e := range req.Entities {
		if e.Validate() == nil {
			needed[e], needed[parentEntity(e)] = true, true
		}
	}
	entities := slices.SortedFunc(maps.Keys(needed), compareEntities)
	source, err := m.storedSettings(ctx, entities)
	if err != nil {
		source = m.cachedSettings(entities)
	}
	resp := &cluster.SettingsResponse{Results: make([]cluster.SettingsResult, len(req.Entities))}
	for i, e := range req.Entities {
		resp.Results[i] = m.describeEntity(e, source)
	}
	return resp
}

func parentEntity(e cluster.Entity) cluster.Entity {
	if e.Type == cluster.TopicEntity {
		return defaultEntity(cluster.BrokerEntity)
	}
	return defaultEntity(e.Type)
}

func (m *Member) describeEntity(e cluster.Entity, source settingsSource) cluster.SettingsResult {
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
			cluster.SettingUncleanElection: strconv.FormatBool(m.cfg.UncleanElection),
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

func (m *Member) storedSettings(ctx context.Context, entities []cluster.Entity) (settingsSource, error) {
	source := settingsSource{map[cluster.Entity]EntitySettings{}, map[string]bool{}}
	m.mu.Lock()
	s, inDoubt := m.session, m.inDoubt()
	m.mu.Unlock()
	if inDoubt {
		return source, coord.ErrUnavailable
	}
	ctx, release := bound(ctx, m.ctx, storePatience)
	defer release()
	if err := refresh(ctx, s); err != nil {
		return source, err
	}
	if slices.ContainsFunc(entities, func(e cluster.Entity) bool { return e.Type == cluster.TopicEntity }) {
		names, err := children(ctx, s, layout.Topics)
		if err != nil {
			return source, err
		}
		for _, name := range names {
			source.topics[name] = true
		}
	}
	results, err := fetchSettings(ctx, s, entities)
	for _, result := range results {
		source.settings[result.Entity] = result
	}
	return source, err
}

func (m *Member) cachedSettings(entities []cluster.Entity) settingsSource {
	source := settingsSource{map[cluster.Entity]EntitySettings{}, map[string]bool{}}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, e := range entities {
		source.settings[e] = EntitySettings{Settings: maps.Clone(m.settings.stored[e])}
		source.topics[e.Name] = m.view.topics[e.Name] != nil
	}
	return source
}

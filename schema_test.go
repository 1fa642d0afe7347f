package regent_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

func declareQueue(cfg *regent.Config) {
	cfg.Schema = []cluster.SettingSpec{{
		Entity: cluster.TopicEntity, Key: "queue.depth", BrokerKey: "default.queue.depth",
		Type: cluster.Int32Setting, Default: "100", Min: new(1.0),
		Description: "How many jobs may wait in one partition.",
	}, {
		Entity: cluster.TopicEntity, Key: "bucket.token", Type: cluster.StringSetting, Sensitive: true,
		Description: "Opens the bucket that finished jobs go to.",
	}}
}

func TestTheManualShowsThisSchema(t *testing.T) {
	page, err := os.ReadFile("docs/settings.md")
	require.NoError(t, err)
	source, err := os.ReadFile("schema_test.go")
	require.NoError(t, err)
	_, code, found := strings.Cut(string(page), "```go\n")
	require.True(t, found)
	code, _, _ = strings.Cut(code, "```")
	assert.Contains(t, strings.ReplaceAll(string(source), "\n\t", "\n"), code)
}

func TestABadSchemaStopsTheStart(t *testing.T) {
	store := memory.New()
	defer func() { _ = store.Close() }()
	_, err := regent.Start(t.Context(), store, regent.Config{Listen: "127.0.0.1:0", Schema: []cluster.SettingSpec{{Entity: cluster.TopicEntity, Key: "k"}}})
	assert.EqualError(t, err, `config: Schema: setting "k" of topics: "" is not a type of setting`)
}

func TestAServicesSchemaOnEachStore(t *testing.T) {
	const secret = "s3cret"
	for _, kind := range testserver.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			var (
				ctx   = t.Context()
				log   bytes.Buffer
				logMu sync.Mutex
				topic = cluster.Entity{Type: cluster.TopicEntity, Name: "t"}
			)
			c := regenttest.Start(t, regenttest.Config{Store: testserver.Shared(t, kind).Open(t), Brokers: 2, Configure: func(cfg *regent.Config) {
				cfg.Logger = hclog.New(&hclog.LoggerOptions{Level: hclog.Trace, Output: &log, Mutex: &logMu})
				cfg.ValidateSettings = func(_ cluster.Entity, s cluster.Settings) error {
					if s["bucket"] == "closed" {
						return fmt.Errorf("cannot open %v", s)
					}
					return nil
				}
				if declareQueue(cfg); cfg.ID == 2 {
					cfg.Schema, cfg.Role = nil, regent.RoleBroker // as in the middle of a rolling upgrade
				}
			}})
			admin := c.Client()
			set := func(e cluster.Entity, key, value string) error {
				return admin.ChangeSettings(ctx, cluster.SettingsChange{Entity: e, Edits: []cluster.Edit{{Key: key, Value: value}}})
			}
			_, err := admin.CreateTopic(ctx, cluster.NewTopic{Name: "t", Settings: cluster.Settings{"queue.depth": "0"}})
			require.ErrorIs(t, err, cluster.ErrInvalidSettings)
			created, err := admin.CreateTopic(ctx, cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{{1, 2}}, Settings: cluster.Settings{"bucket.token": secret}})
			require.NoError(t, err)
			assert.Equal(t, []string{"bucket.token"}, created.Withheld)
			assert.Empty(t, created.Settings)

			assert.ErrorContains(t, set(topic, "queue.depth", "deep"), "queue.depth must be a whole number from 1")
			assert.ErrorContains(t, set(topic, "bucket", "closed"), "bucket.token:(withheld)")
			require.NoError(t, set(cluster.Entity{Type: cluster.BrokerEntity, Name: cluster.DefaultEntity}, "default.queue.depth", "7"))
			described, err := admin.DescribeSettings(ctx, topic)
			require.NoError(t, err)
			assert.Equal(t, "100", described.BuiltIn["queue.depth"])
			assert.Equal(t, cluster.Settings{"queue.depth": "7"}, described.Inherited)

			require.NoError(t, c.AwaitSettled(ctx))
			require.NoError(t, c.Kill(ctx, 1))
			assert.Equal(t, secret, c.Node(2).Settings(topic)["bucket.token"], "the service gets the value")
			described, err = admin.DescribeSettings(ctx, topic)
			require.NoError(t, err)
			assert.Equal(t, cluster.Settings{"bucket.token": ""}, described.Own, "a node without the declaration withholds it too")
			assert.Equal(t, []string{"bucket.token"}, described.Sensitive)

			require.NoError(t, c.Close())
			logMu.Lock() // A store's client may log as its connection ends.
			defer logMu.Unlock()
			assert.Contains(t, log.String(), "registered")
			assert.NotContains(t, log.String(), secret)
		})
	}
}

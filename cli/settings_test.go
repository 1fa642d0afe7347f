package cli

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/schema"
)

func TestOneArgumentIsNeverSilentlySeveralSettings(t *testing.T) {
	parser := settingsParser{entity: cluster.TopicEntity}
	for arg, want := range map[string]cluster.Settings{
		"retention.ms=1000,min.insync.replicas=2":       {"retention.ms": "1000", "min.insync.replicas": "2"},
		"min.insync.replicas=2, retention.ms=1000":      {"retention.ms": "1000", "min.insync.replicas": "2"},
		"cleanup.policy=compact,delete":                 {"cleanup.policy": "compact,delete"},
		"cleanup.policy=compact,delete,retention.ms=5":  {"cleanup.policy": "compact,delete", "retention.ms": "5"},
		"cleanup.policy=[compact,delete],segment.ms=10": {"cleanup.policy": "compact,delete", "segment.ms": "10"},
		"tags=[a,b]":            {"tags": "[a,b]"},
		"tags=[a=1,b=2]":        {"tags": "[a=1,b=2]"},
		`doc={"q":"a,b=1"}`:     {"doc": `{"q":"a,b=1"}`},
		"url=http://h/?a=1&b=2": {"url": "http://h/?a=1&b=2"},
	} {
		got, err := parser.parse([]string{arg})
		assert.NoError(t, err, arg)
		assert.Equal(t, want, got, arg)
	}
	for _, arg := range []string{"colour=s3cret,size=2", "retention.ms=1,colour=s3cret", "dn=CN=a,s3cret=b"} {
		_, err := parser.parse([]string{arg})
		require.ErrorContains(t, err, "a=1 b=2", arg)
		assert.NotContains(t, err.Error(), "s3cret")

		key, value, _ := strings.Cut(arg, "=")
		got, err := (&settingsParser{literal: true}).parse([]string{arg})
		assert.NoError(t, err)
		assert.Equal(t, cluster.Settings{key: value}, got)
	}
	_, err := (&settingsParser{entity: cluster.BrokerEntity}).parse([]string{"ssl.key.password=a,num.io.threads=2"})
	assert.ErrorContains(t, err, "--literal", "what follows the comma may be part of the secret")
}

func TestCommandsFollowTheSchema(t *testing.T) {
	sh := newShell(t)
	sh.start(regent.Config{ID: 1, Schema: schema.Kafka()})
	sh.ok("topics", "create", "t", "--config", "retention.ms=1000,min.insync.replicas=2")
	assert.Equal(t, "min.insync.replicas=2\nretention.ms=1000\n", sh.ok("configs", "get", "topics", "t"))
	assert.Empty(t, sh.ok("configs", "unset", "topics", "t", "retention.ms, min.insync.replicas"))
	assert.Equal(t, "flush.ms=1\nsegment.ms=2\n", sh.ok("configs", "set", "topics", "t", "flush.ms=1,segment.ms=2"))

	for _, command := range []string{"topics create u --config", "configs set topics t"} {
		_, stderr := sh.exits(exitFailure, append(strings.Fields(command), "retention.ms=1,000")...)
		assert.Contains(t, stderr, `retention.ms must be a whole number from -1, not "1,000"`)
	}
	sh.ok("configs", "set", "brokers", "<default>", "log.retention.ms=5")
	all := sh.ok("configs", "get", "topics", "t", "--all")
	for _, line := range []string{"cleanup.policy=delete  [default]\n    What becomes", "retention.ms=5  [inherited]", "flush.ms=1  [own]"} {
		assert.Contains(t, all, line)
	}
}

func TestNoCommandShowsASensitiveSetting(t *testing.T) {
	const secret = "s3cret"
	sh := newShell(t)
	sh.start(regent.Config{ID: 1, Schema: []cluster.SettingSpec{{Entity: cluster.TopicEntity, Key: "bucket.token", Type: cluster.StringSetting, Sensitive: true}}})
	for i, line := range []string{
		"topics create t --json --config bucket.token=" + secret,
		"configs set topics t bucket.token=" + secret,
		"configs set brokers 1 ssl.keystore.password=" + secret,
		"configs set users u SCRAM-SHA-256=" + secret,
		"configs get topics t", "configs get topics", "configs get brokers", "configs get users", "topics describe t",
		"configs get topics t --all", "configs get brokers 1 --all",
	} {
		text, stderr := sh.exits(exitOK, append(strings.Fields(line), "--log-level=debug")...)
		assert.Contains(t, text, "withheld", line)
		assert.NotContains(t, text+stderr, secret, line)
		if i > 0 {
			doc := sh.ok(append(strings.Fields(line), "--json")...)
			assert.Regexp(t, `"withheld"|"sensitive": ?true`, doc, line)
			assert.NotContains(t, doc, secret, line)
		}
	}
	var stored struct{ Config cluster.Settings }
	require.NoError(t, json.Unmarshal([]byte(sh.ok("store", "get", "/config/topics/t")), &stored))
	assert.Equal(t, cluster.Settings{"bucket.token": secret}, stored.Config)

	for _, damaged := range []string{
		`ssl.key.password=` + secret, `{"version":1,"config":{"ssl.key.password":` + secret + `}}`, `{"version":1,"config":{"ssl.key.password":"a"` + secret + `"}}`,
		`{"version":1,"config":{"ssl.key.password":["` + secret + `"]}}`, `{"version":1,"config":"ssl.key.password=` + secret + `"}`,
	} {
		sh.ok("store", "set", "/config/brokers/1", damaged)
		_, stderr := sh.exits(exitFailure, "configs", "get", "brokers", "1")
		assert.Contains(t, stderr, "/config/brokers/1 cannot be read")
		assert.NotRegexp(t, "s3c|3cret|password=", stderr)
	}
}

func TestListsAreReadAlikeAndErrorsQuoteWhatWasTyped(t *testing.T) {
	sh := newShell(t)
	sh.start(regent.Config{ID: 1})
	sh.ok("topics", "create", "a", "--partitions", " 010")
	sh.ok("topics", "create", "b")
	sh.ok("reassign", "generate", "--topics", "a, b", "--brokers", " 1 ")
	assert.Equal(t, sh.ok("topics", "describe", "a", "--partition", "1,9"), sh.ok("topics", "describe", "a", "--partition", " 1, 09 "))

	for typed, command := range map[string]string{
		"1,000": "topics create c --partitions", "2,000": "topics describe a --partition", "1,001": "reassign generate --without",
		"3,000": "balancer pin a --partition", "a,,b": "reassign generate --topics", "1.000": "topics expand a --partitions",
		"0099999999999": "topics create c --partitions", "1, 00x": "elect preferred --topic a --partition",
	} {
		_, stderr := sh.exits(exitUsage, append(strings.Fields(command), typed)...)
		assert.Contains(t, stderr, `"`+typed+`"`)
		assert.NotContains(t, stderr, "strconv")
	}
}

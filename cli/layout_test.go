package cli

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest"
)

func TestAPackedNodeIsShownAsJSONAndItsDamageIsNamed(t *testing.T) {
	const page = "/regent/packed/page-0"
	sh := newShell(t)
	store, err := sh.config.Stores["mem"](StoreConfig{Root: "/root"})
	require.NoError(t, err)
	c := regenttest.Start(t, regenttest.Config{Store: store, Brokers: 2, Layout: cluster.LayoutCompact})
	_, err = c.Client().CreateTopic(t.Context(), cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{{2, 1}}})
	require.NoError(t, err)
	require.NoError(t, c.AwaitSettled(t.Context()))
	require.NoError(t, c.Kill(t.Context(), 1, 2))

	shown := sh.ok("store", "get", page)
	assert.Contains(t, shown, `"partitions":[{"partition":0,"replicas":[2,1],"leader":2,"leader_epoch":0,"partition_epoch":0,"controller_epoch":1,"isr":[2,1]}]`)
	assert.Contains(t, sh.ok("store", "get", "/regent/packed/index-0"), `"partition_count":1,"pages":[0]`)
	assert.Contains(t, sh.ok("store", "get", "/regent/packed/manifest"), `"tables":[{"node":"table-0"`)
	var result nodeResult
	require.NoError(t, json.Unmarshal([]byte(sh.ok("store", "get", page, "--json")), &result))
	assert.JSONEq(t, shown, string(result.Packed))

	raw := sh.ok("store", "get", page, "--raw")
	sh.stdin = raw[:len(raw)-1]
	sh.ok("store", "set", page, "-")
	_, stderr := sh.exits(exitFailure, "store", "get", page)
	assert.Contains(t, stderr, "the packed node "+page+" is damaged: its checksum is wrong")
	assert.Regexp(t, `(?s)`+page+`.*its checksum is wrong.*\n  regent topics repair t\n$`, sh.ok("status"))

	sh.stdin = raw
	sh.ok("store", "set", page, "-")
	assert.NotContains(t, sh.ok("status"), page)
	sh.ok("store", "set", "/brokers/topics/u", `{"partitions":{"0":[1]}}`)
	assert.Regexp(t, `/brokers/topics/u.*it is ignored, since this cluster has the compact layout`, sh.ok("status"))
}

func TestAnUnknownLayoutIsAUsageError(t *testing.T) {
	sh := newShell(t)
	for _, args := range [][]string{{"broker", "--listen", "127.0.0.1:0"}, {"compare", "--store", "memory"}} {
		_, stderr := sh.exits(exitUsage, append(args, "--layout", "dense")...)
		assert.Contains(t, stderr, `the layout "dense" is unknown: use kafka or compact`)
	}
}

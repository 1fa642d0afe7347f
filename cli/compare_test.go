package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/compare"
)

func TestCompareWritesAStudyThatItsCommandRepeats(t *testing.T) {
	sh, dir := newShell(t), filepath.Join(t.TempDir(), "new")
	table, progress := sh.exits(exitOK, "compare", "--store", "mem://a/x/y", "--store", "memory", "--out", dir,
		"--workload", "topic-creation,fenced-write", "--size", "2,4", "--repetitions", "1", "--seed", "9", "--policy", "random", "--batch", "1", "--delay", "2us")
	assert.Regexp(t, `topic-creation +4 +mem://a/x/y `, table)
	assert.Contains(t, progress, "repetition 1 of 1")
	assert.Empty(t, sh.ok("store", "ls", "/", "--store", "mem://a"), "the scratch root and its parents are gone")

	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Len(t, files, 3)
	saved, err := os.ReadFile(filepath.Join(dir, "study.json"))
	require.NoError(t, err)
	var first, second compare.Report
	require.NoError(t, json.Unmarshal(saved, &first))
	require.Len(t, first.Results, 6)
	require.NoError(t, json.Unmarshal([]byte(sh.ok(append(strings.Fields(first.Command)[1:], "--json")...)), &second))
	assert.Equal(t, first.Settings, second.Settings)
	assert.Equal(t, first.Stores, second.Stores)
}

func TestCompareDefaultsToItsOwnStores(t *testing.T) {
	sh, dir := newShell(t), ""
	sh.config.Embed = func(_ context.Context, c EmbeddedConfig) (Embedded, error) {
		dir = c.Dir
		return Embedded{URL: "mem://own", Stop: func() {}}, nil
	}
	assert.Regexp(t, `(?s)epoch-advance +- +embedded .*epoch-advance +- +memory `, sh.ok("compare", "--workload", "epoch-advance", "--repetitions", "1"))
	require.Len(t, sh.opened, 1, "REGENT_STORE is left alone")
	assert.Equal(t, []string{"own"}, sh.opened[0].Servers)
	assert.NoDirExists(t, dir)
}

func TestCompareRefusesWrongUsageBeforeItOpensAStore(t *testing.T) {
	sh := newShell(t)
	for line, cause := range map[string]string{
		"--workload brokerloss":            "there are election, broker-loss",
		"--workload expiry,expiry":         "given twice",
		"--policy mine":                    "there are kafka, ring, random",
		"--size 0":                         "a size must be",
		"--size 50k":                       "--size",
		"--repetitions 0":                  "above 0",
		"--brokers 3":                      "replication factor",
		"--store mem://a --store mem://a/": "given twice",
		"--store mem://a --store mem://:x": "URL",
		"--store embedded":                 "no embedded store",
	} {
		_, stderr := sh.exits(exitUsage, append([]string{"compare"}, strings.Fields(line)...)...)
		assert.Contains(t, stderr, cause, line)
	}
	assert.Empty(t, sh.opened)
}

// interrupter ends a context when the second repetition is announced.
type interrupter struct {
	strings.Builder
	cancel func()
}

func (i *interrupter) Write(p []byte) (int, error) {
	if strings.Contains(string(p), "repetition 2") {
		i.cancel()
	}
	return i.Builder.Write(p)
}

func TestAnInterruptedCompareSavesWhatItHasAndCleansUp(t *testing.T) {
	sh, dir := newShell(t), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stderr := &interrupter{cancel: cancel}
	args := []string{"compare", "--store", "mem://a/x", "--workload", "fenced-write", "--out", dir}
	require.Equal(t, exitFailure, Run(ctx, sh.config, args, nil, io.Discard, stderr))
	assert.Contains(t, stderr.String(), "regent: interrupted")
	assert.Empty(t, sh.ok("store", "ls", "/", "--store", "mem://a"))
	page, err := os.ReadFile(filepath.Join(dir, "study.html"))
	require.NoError(t, err)
	assert.Contains(t, string(page), ">Incomplete<")
}

//go:build interop

package interop

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

const pythonScripts = "testdata/python"

// pythonPackages returns a folder in the user's cache with the pinned clients, which pip
// fills on first use.
func pythonPackages(t *testing.T) string {
	requirements := filepath.Join(pythonScripts, "requirements.txt")
	pins, err := os.ReadFile(requirements)
	require.NoError(t, err)
	// A wheel with compiled code suits only one version of Python.
	version, err := exec.CommandContext(t.Context(), "python3", "--version").Output()
	require.NoError(t, err, "run python3")
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	sum := sha256.Sum256(append(pins, version...))
	folder := filepath.Join(cache, "regent", fmt.Sprintf("python-%x", sum[:4]))
	if _, err := os.Stat(folder); err == nil {
		return folder
	}

	// A scratch folder is filled first, so that an interrupted run leaves no half of the packages.
	require.NoError(t, os.MkdirAll(filepath.Dir(folder), 0o755))
	scratch, err := os.MkdirTemp(filepath.Dir(folder), "fetching-") //nolint:usetesting // It is renamed, so it must be on the same disk.
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(scratch) }()
	out, err := exec.CommandContext(t.Context(), "python3", "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary", ":all:",
		"--target", scratch, "--requirement", requirements).CombinedOutput()
	require.NoError(t, err, "run pip:\n%s", out)
	if err := os.Rename(scratch, folder); err != nil {
		require.DirExists(t, folder, "%v", err) // Another run may have been first.
	}
	return folder
}

// pythonRig is a cluster with one of the scripts pointed at it.
type pythonRig struct {
	toolRig
	packages, script string
}

// step runs one function of the script, and returns its result.
func step[T any](r pythonRig, name string) (result T) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), kafkatest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "python3", filepath.Join(pythonScripts, r.script), r.bootstrap, name)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "PYTHONPATH="+r.packages), &stderr
	out, err := cmd.Output()
	require.NoError(r.t, err, "%s:\n%s", name, &stderr)
	require.NoError(r.t, json.Unmarshal(out, &result), "%s: %s", name, out)
	return result
}

func TestPythonClients(t *testing.T) {
	packages := pythonPackages(t)
	for _, kind := range testserver.Kinds() {
		// confluent-kafka has no call that reassigns.
		for script, reassigns := range map[string]bool{"with_kafka_python.py": true, "with_confluent_kafka.py": false} {
			t.Run(string(kind)+"/"+script, func(t *testing.T) {
				t.Parallel()
				r := pythonRig{newToolRig(t, kind), packages, script}
				assert.Contains(t, step[string](r, "create"), `retention.ms must be a whole number from -1, not`)
				r.changeSettings()
				r.expandAndMove(reassigns)
				assert.Contains(t, step[string](r, "access_lists"), "Regent has no access lists")
				step[any](r, "delete")
				r.untilDeleted("orders")
			})
		}
	}
}

func (r pythonRig) changeSettings() {
	type described struct {
		Value     *string
		Sensitive bool
	}
	t := r.t
	topic := step[map[string]described](r, "topic_settings")
	assert.Equal(t, described{Value: new("delete")}, topic["cleanup.policy"])
	assert.Equal(t, described{Value: new("5")}, topic["segment.ms"])

	assert.Empty(t, step[string](r, "change_topic"))
	assert.Contains(t, step[string](r, "append_to_number"), "retention.ms is not a list")
	assert.Equal(t, cluster.Settings{"retention.ms": "1000", "cleanup.policy": "delete,compact"}, r.settings(cluster.TopicEntity, "orders"))

	assert.Empty(t, step[string](r, "change_broker"))
	assert.Equal(t, cluster.Settings{"ssl.keystore.password": "s3cret", "log.retention.ms": "7"}, r.settings(cluster.BrokerEntity, "2"))
	broker := step[map[string]described](r, "broker_settings")
	assert.Equal(t, described{Sensitive: true}, broker["ssl.keystore.password"])
	assert.Equal(t, described{Value: new("7")}, broker["log.retention.ms"])
}

func (r pythonRig) expandAndMove(reassigns bool) {
	type described struct {
		Leader   cluster.BrokerID
		Replicas ids
	}
	t, tp := r.t, first("orders")
	step[any](r, "expand")
	r.untilKnown("orders", 2)
	added := r.partition(cluster.TopicPartition{Topic: "orders", Partition: 1})
	assert.Equal(t, []described{{1, ids{1, 2}}, {added.Leader, added.Replicas}}, step[[]described](r, "describe"))

	if reassigns {
		r.hold.Store(true)
		assert.Equal(t, ids{3}, step[ids](r, "reassign"))
		r.hold.Store(false)
	} else {
		r.move(tp, 3, 1)
	}
	r.untilMoved(tp, 3, 1)
	r.untilState(tp, 1, 1, 3)
	step[any](r, "elect")
	r.untilState(tp, 3, 1, 3)
}

//go:build unix && prometheus

package main

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/testserver"
)

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestPrometheusRules(t *testing.T) {
	promtool(t, "", "check", "rules", "../../observe/alerts.yml")
	promtool(t, "", "test", "rules", "../../observe/testdata/alerts_test.yml")
}

const prometheusConfig = `
global: {scrape_interval: 2s, evaluation_interval: 1s}
rule_files: [%q]
scrape_configs:
  - job_name: orders
    static_configs: [{targets: [%q, %q, %q]}]
`

// startPrometheus returns a function that gives the values of a query.
func startPrometheus(t *testing.T, targets [3]string) func(require.TestingT, string) []any {
	rules, err := filepath.Abs("../../observe/alerts.yml")
	require.NoError(t, err)
	dir, address := t.TempDir(), testserver.FreeAddr(t)
	config := filepath.Join(dir, "prometheus.yml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, rules, targets[0], targets[1], targets[2]), 0o600))
	start(t, exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", address), nil).
		awaitText("ready to receive")
	return func(t require.TestingT, query string) (values []any) {
		answer := decode[struct {
			Data struct{ Result []struct{ Value [2]any } }
		}](t, fetch(t, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query)))
		for _, sample := range answer.Data.Result {
			values = append(values, sample.Value[1])
		}
		return values
	}
}

func TestPrometheusAlertsOnALostPartition(t *testing.T) {
	s := newSite(t, testserver.Shared(t, testserver.Etcd))
	targets := [3]string{testserver.FreeAddr(t), testserver.FreeAddr(t), testserver.FreeAddr(t)}
	s.spawnBroker(1, "--http", targets[0])
	for _, id := range (ids{2, 3}) {
		s.spawnBroker(id, "--http", targets[id-1], "--role", "broker", "--session-timeout=10s")
	}
	query := startPrometheus(t, targets)
	await := func(expression string, want ...any) {
		t.Helper()
		s.eventually(func(c *assert.CollectT) { assert.Equal(c, want, query(c, expression), expression) })
	}
	await("sum(regent_node_in_sync)", "3")
	s.ok(t, "topics", "create", "t", "--replica-assignment", "2:3,1:2")
	await("sum(regent_broker_replicas)", "4")
	promtool(t, fetch(t, "http://"+targets[0]+"/metrics"), "check", "metrics")

	const alert = `ALERTS{alertname="RegentOfflinePartitions"}`
	s.brokers[2].signal(syscall.SIGKILL)
	await("max(regent_controller_under_replicated_partitions)", "2")
	assert.Empty(t, query(t, alert), "each partition still has a replica")

	s.brokers[3].signal(syscall.SIGKILL)
	await(`ALERTS{alertname="RegentOfflinePartitions",alertstate="firing",job="orders"}`, "1")

	s.brokers[3].wait()
	s.spawnBroker(3, "--http", targets[2])
	await(alert)
}

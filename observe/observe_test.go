package observe

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/regenttest"
)

func get(m *Monitor, path string) (code int, body string) {
	answer := httptest.NewRecorder()
	m.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code, answer.Body.String()
}

// scrape returns Regent's series, without the prefix.
func scrape(t *testing.T, m *Monitor) map[string]float64 {
	t.Helper()
	code, body := get(m, "/metrics")
	require.Equal(t, http.StatusOK, code, body)
	series := map[string]float64{}
	for _, match := range regexp.MustCompile(`(?m)^regent_(\S+) (\S+)$`).FindAllStringSubmatch(body, -1) {
		value, err := strconv.ParseFloat(match[2], 64)
		require.NoError(t, err)
		series[match[1]] = value
	}
	return series
}

type values = map[string]float64

func TestProbesFollowARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, m := t.Context(), New()
		passing := func(want ...string) (lastReason string) {
			t.Helper()
			time.Sleep(time.Second)
			var got []string
			for _, path := range []string{"/alive", "/registered", "/in-sync"} {
				code, body := get(m, path)
				if lastReason = body; code == http.StatusOK {
					got = append(got, path)
				} else {
					assert.Equal(t, http.StatusServiceUnavailable, code)
				}
			}
			assert.Equal(t, want, got)
			return lastReason
		}
		assert.Contains(t, passing("/alive"), "starting")
		assert.Subset(t, scrape(t, m), values{`store_session_state{state="live"}`: 0, "node_alive": 1})

		c := regenttest.Start(t, regenttest.Config{Brokers: 2, Controllers: 1})
		_, err := c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "t", Partitions: 3, ReplicationFactor: 2})
		require.NoError(t, err)
		m.Watch(c.Node(2))
		passing("/alive", "/registered", "/in-sync")

		c.HoldOut(2)
		_, err = c.Shutdown(ctx, 2)
		require.NoError(t, err)
		assert.Contains(t, passing(), "stopped")
		require.NoError(t, c.Start(ctx, 2))
		m.Watch(c.Node(2))
		assert.Contains(t, passing("/alive", "/registered"), "3 of 3 replicas are out of sync")
		assert.Subset(t, scrape(t, m), values{
			"broker_replicas": 3, "broker_out_of_sync_replicas": 3, "broker_leaders": 0, "node_registered": 1, "node_in_sync": 0,
		})
		c.HoldOut()
		passing("/alive", "/registered", "/in-sync")

		c.SetOutage(regenttest.StoreStopped)
		time.Sleep(time.Minute)
		assert.Contains(t, passing("/alive"), "in doubt")
		assert.Subset(t, scrape(t, m), values{`store_session_state{state="in_doubt"}`: 1, `store_session_state{state="live"}`: 0})
		c.SetOutage(regenttest.StoreUp)
		require.NoError(t, c.AwaitSettled(ctx))
		passing("/alive", "/registered", "/in-sync")

		m.Watch(nil)
		passing("/alive")
	})
}

func TestMetricsFollowTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, m, store := t.Context(), New(), memory.New()
		t.Cleanup(func() { _ = store.Close() })
		c := regenttest.Start(t, regenttest.Config{Store: m.Measure(store), Brokers: 3, Controllers: 1})
		m.Watch(c.Node(regenttest.FirstController))
		shows := func(want values) {
			t.Helper()
			time.Sleep(time.Second)
			assert.Subset(t, scrape(t, m), want)
		}
		_, err := c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "t", Assignment: [][]cluster.BrokerID{{1, 2}, {1, 3}, {2, 1}, {3, 2}}})
		require.NoError(t, err)
		shows(values{
			"controller_active": 1, "controller_epoch": 1, "controller_takeovers_total": 1, "controller_brokers": 3,
			"controller_topics": 1, "controller_partitions": 4, "controller_offline_partitions": 0, "node_in_sync": 1,
			`controller_event_seconds_count{event="takeover"}`: 1, `controller_event_wait_seconds_count{event="takeover"}`: 1,
		})

		c.HoldOut(1)
		require.NoError(t, c.Kill(ctx, 1))
		shows(values{"controller_brokers": 2, "controller_under_replicated_partitions": 3, "controller_imbalanced_partitions": 2})
		require.NoError(t, c.Start(ctx, 1))
		require.NoError(t, c.Kill(ctx, 3))
		shows(values{"controller_offline_partitions": 1, "controller_unclean_elections_total": 0, "controller_unclean_election_timestamp_seconds": 0})
		status, err := c.Client().Status(ctx)
		require.NoError(t, err)
		_, err = c.Client().ElectLeaders(ctx, cluster.UncleanElection, status.Offline...)
		require.NoError(t, err)
		seen := float64(time.Now().Add(time.Second).Unix())
		shows(values{"controller_offline_partitions": 0, "controller_unclean_elections_total": 1, "controller_unclean_election_timestamp_seconds": seen})
		_, err = c.Client().DeleteTopic(ctx, "t")
		require.NoError(t, err)
		shows(values{"controller_topics_to_delete": 1, "controller_unclean_election_timestamp_seconds": seen})

		// The page and the rules name only what exists, and the page names all of it.
		_, exposed := get(m, "/metrics")
		page, err := os.ReadFile("../docs/monitoring.md")
		require.NoError(t, err)
		rules, err := os.ReadFile("alerts.yml")
		require.NoError(t, err)
		for _, name := range regexp.MustCompile(`regent_\w+`).FindAllString(string(page)+string(rules), -1) {
			assert.Regexp(t, `(?m)^(# TYPE )?`+name+`[ {]`, exposed)
		}
		for _, match := range regexp.MustCompile(`# TYPE (regent_\w+)`).FindAllStringSubmatch(exposed, -1) {
			assert.True(t, strings.Contains(string(page), "`"+match[1]+"`"), "%s is not documented", match[1])
		}
	})
}

func TestAMissingBrokerShowsInTheProbeAndTheMetrics(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, onBroker, onController := t.Context(), New(), New()
		racks := map[cluster.BrokerID]string{1: "a", 2: "a", 3: "b", 4: "c"}
		c := regenttest.Start(t, regenttest.Config{Brokers: 4, Controllers: 1, Configure: func(cfg *regent.Config) { cfg.Rack = racks[cfg.ID] }})
		onBroker.Watch(c.Node(1))
		onController.Watch(c.Node(regenttest.FirstController))
		_, err := c.Client().CreateTopic(ctx, cluster.NewTopic{
			Name: "t", Assignment: [][]cluster.BrokerID{{1, 2, 3}, {1, 3, 4}}, Settings: cluster.Settings{"min.insync.replicas": "2"},
		})
		require.NoError(t, err)
		probe := func() (int, string) {
			time.Sleep(time.Second)
			return get(onBroker, "/safe-to-stop")
		}
		code, reason := probe()
		assert.Equal(t, http.StatusOK, code, reason)
		assert.Subset(t, scrape(t, onController), values{"controller_rack_sharing_partitions": 1, "controller_under_minimum_partitions": 0})

		killed := time.Now()
		require.NoError(t, c.Kill(ctx, 4))
		code, reason = probe()
		assert.Equal(t, http.StatusServiceUnavailable, code)
		assert.Contains(t, reason, "t-1")
		assert.InDelta(t, killed.Unix(), scrape(t, onController)[`controller_broker_down_timestamp_seconds{broker="4"}`], 1)

		require.NoError(t, c.Kill(ctx, 3))
		time.Sleep(time.Second)
		assert.Subset(t, scrape(t, onController), values{"controller_under_minimum_partitions": 1})

		require.NoError(t, c.Start(ctx, 3, 4))
		require.NoError(t, c.AwaitSettled(ctx))
		code, reason = probe()
		assert.Equal(t, http.StatusOK, code, reason)
		assert.NotContains(t, scrape(t, onController), `controller_broker_down_timestamp_seconds{broker="4"}`)
	})
}

// slowCommits takes two seconds over each transaction.
type slowCommits struct{ coord.Driver }

func (d slowCommits) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	conn, err := d.Driver.Dial(ctx, cfg)
	return slowConn{conn}, err
}

type slowConn struct{ coord.Conn }

func (c slowConn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	time.Sleep(2 * time.Second)
	if ops[0].Path == "/full" {
		return nil, coord.ErrNoSpace
	}
	return c.Conn.Commit(ctx, ops)
}

func TestStoreCallsAreMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, m, store := t.Context(), New(), memory.New()
		defer func() { _ = store.Close() }()
		s, err := m.Measure(store.Wrap(func(d coord.Driver) coord.Driver { return slowCommits{d} })).Connect(ctx, coord.SessionConfig{})
		require.NoError(t, err)
		_, err = s.Commit(ctx, coord.Create("/a", nil))
		require.NoError(t, err)
		_, err = s.Commit(ctx, coord.Create("/a", nil))
		require.ErrorIs(t, err, coord.ErrExists)
		_, err = s.Commit(ctx, coord.Create("/full", nil))
		require.ErrorIs(t, err, coord.ErrNoSpace)
		_, err = s.Get(ctx, "/a")
		require.NoError(t, err)
		_, err = s.Children(ctx, "/missing")
		require.ErrorIs(t, err, coord.ErrNoNode)

		series := scrape(t, m)
		assert.Subset(t, series, values{
			`store_call_seconds_count{call="commit"}`: 3, `store_call_seconds_sum{call="commit"}`: 6, `store_failures_total{call="commit"}`: 1,
			`store_call_seconds_count{call="children"}`: 1, `store_failures_total{call="children"}`: 0,
			`store_call_seconds_count{call="get"}`: 1, "store_sessions_total": 1,
		})
		assert.Positive(t, series[`store_call_seconds_count{call="heartbeat"}`])
	})
}

type fakeNode struct {
	health   broker.Health
	stats    controller.Stats
	readings int
}

func (n *fakeNode) Health() broker.Health             { n.readings++; return n.health }
func (n *fakeNode) SafeToStop() error                 { return nil }
func (n *fakeNode) ControllerStats() controller.Stats { return n.stats }

func TestCallersShareAReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, node := New(), &fakeNode{}
		m.node = node
		for range 100 {
			get(m, "/in-sync")
			time.Sleep(healthAge / 50)
		}
		assert.Equal(t, 2, node.readings)
	})
}

func TestProblemsShow(t *testing.T) {
	m := New()
	m.node = &fakeNode{health: broker.Health{Alive: true, Problem: errors.New("<b>\x1b[2J\nforged")}}
	_, body := get(m, "/registered")
	assert.Equal(t, `the node is not registered: "<b>\x1b[2J\nforged"`+"\n", body)
	assert.Subset(t, scrape(t, m), values{"node_problem": 1})

	m = New()
	m.node = &fakeNode{stats: controller.Stats{
		Trouble: coord.ErrNoSpace, QueueSize: 7, Events: map[string]controller.EventStats{"e": {Count: 2, Waited: time.Second, Ran: time.Minute}},
	}}
	assert.Subset(t, scrape(t, m), values{
		"node_problem": 1, "controller_queue_size": 7, `controller_event_seconds_sum{event="e"}`: 60, `controller_event_wait_seconds_sum{event="e"}`: 1,
	})
}

func TestNodesShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, id := range []string{"1", "2"} {
		require.NoError(t, prometheus.WrapRegistererWith(prometheus.Labels{"node": id}, registry).Register(New()))
	}
	families, err := registry.Gather()
	require.NoError(t, err)
	assert.Len(t, families[0].GetMetric(), 2)
}

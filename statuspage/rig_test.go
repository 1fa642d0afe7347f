package statuspage_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/regenttest"
	"github.com/regent/regent/statuspage"
)

const (
	patience          = time.Minute
	secretKey, secret = "sink.token", "hunter2"
)

// site is a cluster with its page, which is served under a longer path, as an embedder would.
type site struct {
	*regenttest.Cluster
	t      *testing.T
	page   *statuspage.Handler
	server *httptest.Server
	url    string
}

func serviceAddress(id cluster.BrokerID) string { return fmt.Sprintf("node-%d.example:7000", id) }

// startCluster gives the brokers the racks in turn.
func startCluster(t *testing.T, cfg regenttest.Config, racks ...string) *regenttest.Cluster {
	cfg.Configure = func(node *regent.Config) {
		node.ServiceAddress, node.Controller.Grace = serviceAddress(node.ID), 100*time.Millisecond
		node.Schema = []cluster.SettingSpec{{Entity: cluster.TopicEntity, Key: secretKey, Type: cluster.StringSetting, Sensitive: true}}
		if len(racks) > 0 {
			node.Rack = racks[int(node.ID-1)%len(racks)]
		}
	}
	return regenttest.Start(t, cfg)
}

func newSite(t *testing.T, cfg regenttest.Config, racks ...string) *site {
	c := startCluster(t, cfg, racks...)
	return serve(t, c, c.Client(), 20*time.Millisecond)
}

func serve(t *testing.T, c *regenttest.Cluster, via *client.Client, interval time.Duration) *site {
	page, err := statuspage.New(via, statuspage.Config{Interval: interval})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/admin/", http.StripPrefix("/admin", page))
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		assert.NoError(t, page.Close())
		server.Close()
	})
	return &site{c, t, page, server, server.URL + "/admin/"}
}

func (s *site) create(topics ...cluster.NewTopic) {
	for _, topic := range topics {
		_, err := s.Client().CreateTopic(s.t.Context(), topic)
		require.NoError(s.t, err)
	}
	require.NoError(s.t, s.AwaitSettled(s.t.Context()))
}

// write changes a node of the store by hand.
func (s *site) write(path, data string) {
	session, err := s.Store().Connect(s.t.Context(), coord.SessionConfig{})
	require.NoError(s.t, err)
	require.NoError(s.t, session.EnsurePath(s.t.Context(), path))
	_, err = session.Commit(s.t.Context(), coord.Set(path, []byte(data), coord.AnyVersion))
	require.NoError(s.t, errors.Join(err, session.Close(s.t.Context())))
}

func assigned(name string, replicas ...[]cluster.BrokerID) cluster.NewTopic {
	return cluster.NewTopic{Name: name, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: replicas}
}

type ids = []cluster.BrokerID

// answer has the members of the answers that the tests read, under the names that the manual gives.
type answer struct {
	Status                               int `json:"-"`
	Version, Code, Error, Topic, State   string
	Stale                                bool
	Total, Partition, Leader, Controller int
	NextOffset                           int    `json:"next_offset"`
	LeaderEpoch                          int    `json:"leader_epoch"`
	TopicID                              string `json:"topic_id"`
	ServiceAddress                       string `json:"service_address"`
	Health                               struct{ Level string }
	States                               map[string]int
	Settings                             map[string]string
	Partitions                           []answer
	Topics                               json.RawMessage
	Brokers                              []struct {
		State       string
		Shards      int
		Utilisation *float64
	}
	Moves []struct {
		From, To ids
		InSync   int `json:"in_sync"`
	}
}

func (s *site) fetch(t require.TestingT, path string) (status int, body string) {
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.url+path, nil)
	require.NoError(t, err)
	resp, err := s.server.Client().Do(req)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(data)
}

func (s *site) get(t require.TestingT, format string, args ...any) (a answer) {
	status, body := s.fetch(t, fmt.Sprintf(format, args...))
	require.NoError(t, json.Unmarshal([]byte(body), &a), body)
	a.Status = status
	return a
}

// await repeats a request until its answer passes a check, and returns that answer.
func (s *site) await(path string, check func(*assert.CollectT, answer)) (last answer) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		last = s.get(c, "%s", path)
		check(c, last)
	}, patience, 10*time.Millisecond)
	return last
}

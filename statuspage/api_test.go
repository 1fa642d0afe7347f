package statuspage_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest"
)

func TestJSONFollowsAFailure(t *testing.T) {
	s := newSite(t, regenttest.Config{})
	s.await("v1/cluster", func(c *assert.CollectT, a answer) { assert.Equal(c, "no_cluster", a.Code) })
	require.NoError(t, s.Start(t.Context(), 1, 2, 3))
	orders := assigned("orders", ids{1, 2}, ids{3, 1})
	strict := assigned("strict", ids{3, 2})
	strict.Settings = cluster.Settings{cluster.SettingMinISR: "2"}
	s.create(assigned("calm", ids{1}), orders, strict, assigned("weak", ids{3}))
	before := s.await("v1/cluster", func(c *assert.CollectT, a answer) { assert.Equal(c, 5, a.States["healthy"]) })
	assert.Equal(t, "healthy", before.Health.Level)
	assert.InDelta(t, 3*3.0/8, *before.Brokers[0].Utilisation, 0.001)
	calm := s.get(t, "v1/topics/calm")

	require.NoError(t, s.Kill(t.Context(), 3))
	require.NoError(t, s.AwaitSettled(t.Context()))
	topic := s.await("v1/topics/orders", func(c *assert.CollectT, a answer) { assert.Equal(c, 1, a.Partitions[1].Leader) })
	assert.Equal(t, answer{Topic: "orders", Partition: 1, State: "under_replicated", Leader: 1, LeaderEpoch: 1, ServiceAddress: serviceAddress(1)}, topic.Partitions[1])
	after := s.get(t, "v1/cluster")
	assert.Equal(t, "failing", after.Health.Level)
	assert.NotEqual(t, before.Version, after.Version)
	assert.Equal(t, calm.Version, s.get(t, "v1/topics/calm").Version, "a topic's version is its own")
	assert.Subset(t, after.States, map[string]int{"healthy": 2, "under_replicated": 1, "under_minimum": 1, "offline": 1})
	assert.Equal(t, "down", after.Brokers[2].State)
	assert.Nil(t, after.Brokers[2].Utilisation)
	assert.Regexp(t, `"weak".*"strict".*"orders".*"calm"`, string(s.get(t, "v1/topics").Topics))
	assert.Equal(t, 1, s.get(t, "v1/topics?q=RDE").Total)

	dead := s.get(t, "v1/brokers/3?limit=1")
	assert.Equal(t, [2]int{3, 1}, [2]int{dead.Total, dead.NextOffset})
	assert.Subset(t, []any{dead.Partitions[0].Topic, dead.Partitions[0].Leader, dead.Partitions[0].ServiceAddress}, []any{"weak", -1, ""})
	assert.Zero(t, s.get(t, "v1/brokers/3?limit=1&offset=2").NextOffset)
	assert.Equal(t, 1, s.get(t, "v1/topics/orders?unhealthy=true").Total)
	assert.Equal(t, "no_leader", s.get(t, "v1/routes/weak/0").Code)
	assert.Equal(t, "no_leader", s.get(t, "v1/routes/weak/0?after=0&wait=20ms").Code)
}

func TestAMoveShowsItsProgress(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 3})
	s.create(assigned("t", ids{1, 2}))
	s.HoldOut(3)
	_, err := s.Client().Reassign(t.Context(), []cluster.Move{{TopicPartition: cluster.TopicPartition{Topic: "t"}, Replicas: ids{1, 3}}}, client.Pace{})
	require.NoError(t, err)
	a := s.await("v1/cluster", func(c *assert.CollectT, a answer) { assert.Len(c, a.Moves, 1) })
	assert.Equal(t, "[{[1 2] [1 3] 1}]", fmt.Sprint(a.Moves))
	assert.Equal(t, "healthy", a.Health.Level)
	assert.Equal(t, 1, a.States["moving"])
}

func TestShardsAreNeverShortOfReplicas(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 2, Controllers: 1})
	s.create(cluster.NewTopic{Name: "jobs", Partitions: 4, SingleOwner: &cluster.SingleOwner{}})
	s.write("/config/brokers/<default>", `{"version":1,"config":{"min.insync.replicas":"2"}}`)
	require.NoError(t, s.Kill(t.Context(), 1))
	topic := s.await("v1/topics/jobs", func(c *assert.CollectT, a answer) {
		for _, p := range a.Partitions {
			assert.Equal(c, serviceAddress(2), p.ServiceAddress)
		}
	})
	assert.Equal(t, 4, topic.States["healthy"])
	all := s.get(t, "v1/cluster")
	assert.Equal(t, "healthy", all.Health.Level)
	assert.Equal(t, 4, all.Brokers[1].Shards)

	require.NoError(t, s.Kill(t.Context(), 2))
	s.await("v1/cluster", func(c *assert.CollectT, a answer) { assert.Equal(c, 4, a.States["offline"]) })
	_, body := s.fetch(t, "v1/cluster")
	assert.Contains(t, body, "4 partitions have no owner.")
	assert.NotRegexp(t, "under-replicated|too few|unclean", body)
}

func TestNoAnswerHasASensitiveValue(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 1})
	whole, damaged := assigned("whole", ids{1}), assigned("damaged", ids{1})
	whole.Settings = cluster.Settings{secretKey: secret, "colour": "red"}
	s.create(whole, damaged)
	s.write("/config/topics/damaged", fmt.Sprintf(`{"version":1,"config":{%q:[%q]}}`, secretKey, secret))
	s.await("v1/cluster", func(c *assert.CollectT, a answer) { assert.Equal(c, "failing", a.Health.Level) })
	assert.Equal(t, map[string]string{"colour": "red"}, s.get(t, "v1/topics/whole").Settings)
	for _, path := range []string{"cluster", "topics", "topics/whole", "topics/damaged", "brokers/1", "routes/whole/0"} {
		status, body := s.fetch(t, "v1/"+path)
		assert.Equal(t, http.StatusOK, status, path)
		assert.NotContains(t, body, secret, path)
	}
}

func TestADamagedStateIsQuarantined(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 1})
	s.create(assigned("t", ids{1}, ids{1}))
	s.write("/brokers/topics/t/partitions/1/state", "{")
	topic := s.await("v1/topics/t", func(c *assert.CollectT, a answer) { assert.Equal(c, "quarantined", a.Partitions[1].State) })
	assert.Equal(t, "healthy", topic.Partitions[0].State)
	_, body := s.fetch(t, "v1/cluster")
	assert.Contains(t, body, "metadata that cannot be read")
	assert.NotContains(t, body, "unclean")
}

func TestAWaitEndsWithAChangeOrItsTime(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 3})
	s.create(assigned("t", ids{3, 2}))
	topic, route := s.get(t, "v1/topics/t"), s.get(t, "v1/routes/t/0")
	require.Equal(t, serviceAddress(3), route.ServiceAddress)
	paths := []string{"v1/topics/t?after=" + topic.Version, "v1/routes/t/0?after=0", "v1/routes/t/0?after=0&topic_id=" + route.TopicID}
	answers := make(chan answer, len(paths))
	for _, path := range paths {
		began := time.Now()
		assert.Equal(t, http.StatusOK, s.get(t, "%s&wait=100ms", path).Status, path)
		assert.GreaterOrEqual(t, time.Since(began), 100*time.Millisecond, path)
		go func() { answers <- s.get(t, "%s", path) }()
	}
	assert.Equal(t, route, s.get(t, "v1/routes/t/0?after=0&topic_id=%s", cluster.TopicID{1}), "the epoch of an earlier topic does not count")
	require.NoError(t, s.Kill(t.Context(), 3))
	for range paths {
		a := <-answers
		if a.Partitions != nil {
			a = a.Partitions[0]
		}
		assert.NotEqual(t, 3, a.Leader)
		if a.State == "" {
			assert.Equal(t, serviceAddress(2), a.ServiceAddress)
		}
	}
}

func TestWaitsAreBoundedAndCloseEndsThem(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 1})
	s.create(assigned("t", ids{1}))
	path := "/v1/topics/t?wait=60s&after=" + s.get(t, "v1/topics/t").Version
	const asked, admitted = 520, 512
	statuses := make(chan int, asked)
	for range asked {
		go func() {
			w := httptest.NewRecorder()
			s.page.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
			statuses <- w.Code
		}()
	}
	for range asked - admitted {
		require.Equal(t, http.StatusTooManyRequests, <-statuses)
	}
	assert.Equal(t, http.StatusOK, s.get(t, "v1/cluster").Status, "the page still works")
	began := time.Now()
	require.NoError(t, s.page.Close())
	for range admitted {
		require.Equal(t, http.StatusOK, <-statuses)
	}
	assert.Less(t, time.Since(began), patience)
}

func TestManyViewersCostOneReadAndRoutersNone(t *testing.T) {
	c := startCluster(t, regenttest.Config{Brokers: 1})
	var reads atomic.Int32
	s := serve(t, c, c.Client().WithProgress(func(step client.Stage) {
		if step.Name == "reading settings" && step.Total == 2 && step.Done == 0 {
			reads.Add(1)
		}
	}), time.Hour)
	s.create(assigned("t", ids{1}), assigned("u", ids{1}))
	require.Equal(t, 1, s.get(t, "v1/routes/t/0").Leader)
	assert.Zero(t, reads.Load())
	var viewers sync.WaitGroup
	for range 20 {
		viewers.Go(func() {
			for _, path := range []string{"v1/cluster", "v1/topics", "v1/topics/t", "v1/brokers/1"} {
				s.await(path, func(c *assert.CollectT, a answer) { assert.Equal(c, http.StatusOK, a.Status) })
			}
		})
	}
	viewers.Wait()
	assert.EqualValues(t, 1, reads.Load())
}

// guestTransport refuses questions about the balancer, as nodes do for someone who is no admin.
type guestTransport struct {
	cluster.Transport
	refused atomic.Int32
}

func (g *guestTransport) Dial(context.Context, string) (cluster.Conn, error) { return g, nil }
func (g *guestTransport) Close() error                                       { return nil }

func (g *guestTransport) Call(context.Context, cluster.Request) (cluster.Response, error) {
	g.refused.Add(1)
	return nil, cluster.ErrNotAuthorized
}

func TestARefusalAboutTheBalancerIsShownAndNotAskedForAgain(t *testing.T) {
	c, guest := startCluster(t, regenttest.Config{Brokers: 1}), &guestTransport{}
	via, err := client.Connect(t.Context(), c.Store(), client.Config{Transport: guest})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, via.Close()) })
	s := serve(t, c, via, time.Millisecond)
	s.await("v1/cluster", func(c *assert.CollectT, a answer) { assert.Equal(c, "healthy", a.Health.Level) })
	s.create(assigned("t", ids{1}))
	s.await("v1/cluster", func(c *assert.CollectT, a answer) { assert.Equal(c, 1, a.States["healthy"]) })
	_, body := s.fetch(t, "v1/cluster")
	assert.Contains(t, body, "not authorized")
	assert.EqualValues(t, 1, guest.refused.Load())
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 1})
	s.create(assigned("t", ids{1}))
	for path, want := range map[string]string{
		"cluster?afer=1":              `400 unknown parameter "afer"`,
		"cluster?wait=30":             "400 wait must be a duration",
		"cluster?wait=2m":             "400 wait must be a duration",
		"cluster?after=1&after=2":     "400 after is given more than once",
		"cluster?after=%zz":           "400 the query cannot be read",
		"topics?limit=0":              "400 limit must be",
		"topics?offset=-1":            "400 offset must be",
		"topics/t?unhealthy=maybe":    "400 unhealthy must be",
		"topics/%3Cb%3E":              `404 there is no topic "<b>"`,
		"brokers/one":                 "400 \"one\" is not a broker's id",
		"brokers/7":                   "404 there is no broker 7",
		"routes/a%20b/0":              "400 ",
		"routes/t/-1":                 `400 "-1" is not the number`,
		"routes/t/0?after=x":          "400 after must be a leader epoch",
		"routes/t/0?topic_id=x":       "400 topic id",
		"routes/t/1":                  "has no partition 1",
		"routes/u/0?after=0&wait=10s": "topic u does not exist",
	} {
		a := s.get(t, "v1/%s", path)
		assert.Contains(t, fmt.Sprint(a.Status, " ", a.Error), want, path)
	}
	assert.Empty(t, s.get(t, "v1/topics/t?offset=9223372036854775807").Partitions)
	w := httptest.NewRecorder()
	s.page.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1/cluster", nil))
	assert.Equal(t, http.StatusMethodNotAllowed, w.Code)
}

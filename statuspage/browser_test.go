//go:build browser

package statuspage_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/realcluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

const (
	markupRack  = `<img src=x onerror="alert(1)">`
	markupKey   = `<b id="planted">key</b>`
	markupValue = `</code><script>alert(2)</script>&amp;`
	planted     = `main img, main script, #planted`
)

func card(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }

func (s *site) startRepairs() {
	_, err := s.Client().SetBalancer(s.t.Context(), cluster.BalancerPolicy{Mode: cluster.BalancerRepair, RepairAfter: time.Second, Interval: 200 * time.Millisecond})
	require.NoError(s.t, err)
}

// The page is opened once, and has to follow all that happens by itself.
func TestBrowserFollowsAKillARepairAndAnOutage(t *testing.T) {
	store := realcluster.Backend(testserver.Etcd).Server(t)
	s := newSite(t, regenttest.Config{Store: store.Store, Brokers: 4}, markupRack, "west")
	orders := assigned("orders", ids{1, 2}, ids{2, 3}, ids{3, 2}, ids{4, 1})
	orders.Settings = cluster.Settings{markupKey: markupValue, secretKey: secret}
	s.create(orders)
	b := newBrowser(t)
	b.open(s.url)
	b.shows(card("Health"), "All is well", "4 of 4")
	b.shows(card("Brokers"), markupRack, "west")
	assert.Zero(t, b.count(planted))
	b.tabTo("#/topics/orders")

	require.NoError(t, s.Kill(t.Context(), 3))
	b.shows(card("Health"), "Degraded", "Broker 3 is down.", "regent brokers drain 3", "2 partitions are under-replicated.")
	b.shows(`.broker[href="#/brokers/3"]`, "down")
	b.shows(".map", "2 under-replicated")
	b.shows(card("Decisions"), "orders-2: leader 3 to 2: broker 3's session ended")
	assert.Equal(t, "#/topics/orders", b.focusedLink(), "the refresh took the focus away")

	s.HoldOut(1, 4)
	s.startRepairs()
	b.shows(card("Moves"), "orders-1 repair", "1 of 2 in sync")
	b.shows(card("Balancer"), "mode: repair", "It is making 2 moves")
	s.HoldOut()
	b.shows(card("Health"), "All is well", "Broker 3 is down, and holds nothing.")
	b.shows(card("Moves"), "No partition is moving.")

	route := s.get(t, "v1/routes/orders/1")
	require.Equal(t, serviceAddress(2), route.ServiceAddress)
	store.Stop()
	b.shows("#stale", "This data is stale")
	b.shows(card("Health"), "State unknown", "was healthy when it was last read")
	b.shows(".map", "orders")
	b.photograph("stale", 1280)
	assert.Equal(t, route, s.get(t, "v1/routes/orders/1?after=%d&wait=100ms", route.LeaderEpoch), "routes need no store")
	store.Start()
	b.shows(card("Health"), "All is well")
	assert.Zero(t, b.count("#stale *"))

	b.click(`.map .label a`)
	b.shows(card("Settings"), markupKey, markupValue, secretKey+" sensitive, so not shown")
	assert.Zero(t, b.count(planted))
	assert.Empty(t, evaluate[[]string](t, b, `performance.getEntriesByType('resource').map((r) => r.name).filter((name) => !name.startsWith(arguments[0]))`, s.url))

	s.server.Close()
	b.shows("#stale", "This data is stale", "The server of this page does not answer.")
}

func TestBrowserIsUsableByKeyboardAndWithoutColour(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 2}, markupRack, "west")
	s.create(cluster.NewTopic{Name: "orders", Partitions: 120, ReplicationFactor: 2}, assigned("audit", ids{2}))
	b := newBrowser(t)
	b.open(s.url)
	b.shows("h1", "All is well")
	b.tabTo("#/brokers/2")
	b.press(enter)
	b.shows("main", "Broker 2", serviceAddress(2), "audit-0", "1 to 50 of 121")

	b.press("/orders-117")
	b.shows("main", "orders-117 is healthy.")
	b.press(enter + enter)
	b.shows("tr[aria-current]", "orders-117")
	b.tabTo("#/topics/orders?offset=50")
	b.press(enter)
	b.shows("main", "51 to 100 of 120")

	b.press("/<img")
	b.shows("main", "Search <img", markupRack, "Broker 1")
	assert.Equal(t, 1, b.count(".broker"))
	assert.Zero(t, b.count(planted))
	b.open(s.url + "#/topics/gone")
	b.shows("main", `There is no topic "gone"`)

	shapes := evaluate[map[string]string](t, b, `import(new URL('assets/parts.js', location.href)).then(({ states, mark }) => Object.fromEntries(
		Object.keys(states).map((state) => [getComputedStyle(document.body.appendChild(mark(state)), '::before').clipPath, state])))`)
	assert.Len(t, shapes, len(s.get(t, "v1/cluster").States), "each state has a shape of its own")
}

func TestBrowserShowsAnEmptyAHealthyAndAFailingCluster(t *testing.T) {
	s, b := newSite(t, regenttest.Config{}, "eu-west-1a", "eu-west-1b", "eu-west-1c"), newBrowser(t)
	b.open(s.url)
	b.shows("main", "No cluster here yet", "regent broker")
	b.photograph("no-cluster", 1280)
	require.NoError(t, s.Start(t.Context(), 1, 2, 3, 4, 5, 6))
	b.shows("main", "6 of 6", "There are no topics yet.")
	b.photograph("empty", 1280)

	s.create(
		cluster.NewTopic{Name: "orders", Partitions: 48, ReplicationFactor: 3, Settings: cluster.Settings{cluster.SettingMinISR: "2", "retention.ms": "604800000"}},
		cluster.NewTopic{Name: "payments", Partitions: 24, ReplicationFactor: 3},
		cluster.NewTopic{Name: "page-views", Partitions: 96, ReplicationFactor: 2},
		cluster.NewTopic{Name: "inventory", Partitions: 36, ReplicationFactor: 3},
		cluster.NewTopic{Name: "jobs", Partitions: 32, SingleOwner: &cluster.SingleOwner{}},
		assigned("scratch", ids{1}, ids{2}, ids{3}, ids{4}, ids{6}, ids{3}),
	)
	b.shows("main", "All is well", "242 healthy")
	b.photograph("healthy", 1280)

	require.NoError(t, s.Kill(t.Context(), 5))
	s.HoldOut(2)
	s.startRepairs()
	b.shows("main", "Degraded", "the balancer is replacing the lost replicas", "2 of 3 in sync")
	b.photograph("repairing", 1280)
	require.NoError(t, s.Kill(t.Context(), 3))
	b.shows("main", "Failing", "partitions have no leader.", "2 offline", "Brokers 3 and 5 are down.")
	b.photograph("failing", 1280)
	b.photograph("failing-phone", 390)
	b.devtools("Emulation.setEmulatedVisionDeficiency", object{"type": "achromatopsia"})
	b.photograph("failing-grey", 1280)
	b.devtools("Emulation.setEmulatedVisionDeficiency", object{"type": "none"})
	b.click(`.map .label a[href="#/topics/orders"]`)
	b.shows("main", "retention.ms", "orders-47")
	b.photograph("topic", 1280)
	b.open(s.url + "#/topics/jobs")
	b.shows("main", "Single-owner topic", "32 owned", "Owner Epoch Next owner")
	b.photograph("shards", 1280)
	b.devtools("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": "dark"}}})
	b.open(s.url + "#/brokers/5")
	b.shows("main", "Broker 5", "down")
	b.photograph("broker-dark", 1280)
}

func TestBrowserFindsOneOfflinePartitionAmong100000(t *testing.T) {
	s := newSite(t, regenttest.Config{Brokers: 9}, "eu-west-1a", "eu-west-1b", "eu-west-1c")
	var topics []cluster.NewTopic
	for i := range 200 {
		topic := assigned(fmt.Sprintf("%s-%02d", []string{"billing", "clicks", "devices", "events", "logs", "metrics", "orders", "users"}[i/25], i%25))
		for p := range cluster.BrokerID(500) {
			topic.Assignment = append(topic.Assignment, ids{1 + p%8, 1 + (p+1)%8})
		}
		topics = append(topics, topic)
	}
	s.create(topics...)
	_, err := s.Client().Reassign(t.Context(), []cluster.Move{{TopicPartition: cluster.TopicPartition{Topic: "logs-11", Partition: 321}, Replicas: ids{9}}}, client.Pace{})
	require.NoError(t, err)
	require.NoError(t, s.AwaitSettled(t.Context()))
	require.NoError(t, s.Kill(t.Context(), 9))
	b := newBrowser(t)
	b.open(s.url)
	b.shows("main", "100,000", "Partition logs-11-321 has no leader.", "99,999 healthy")
	assert.Less(t, b.count("*"), 2000)
	b.photograph("large", 1280)
	assert.Equal(t, 1, b.count(".cells .offline"))
	b.click(".cells .offline")
	b.shows("tr[aria-current]", "logs-11-321 offline")
}

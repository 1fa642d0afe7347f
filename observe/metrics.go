package observe

import (
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/regent/regent/coord"
)

// figure is a metric with one value.
type figure struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(*reading) float64
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("regent_"+name, help, labels, nil)
}

func gauge(name, help string, value func(*reading) int) figure {
	return figure{describe(name, help), prometheus.GaugeValue, func(r *reading) float64 { return float64(value(r)) }}
}

func flag(name, help string, set func(*reading) bool) figure {
	return figure{describe(name, help), prometheus.GaugeValue, func(r *reading) float64 { return oneIf(set(r)) }}
}

func counter(name, help string, value func(*reading) int64) figure {
	return figure{describe(name, help), prometheus.CounterValue, func(r *reading) float64 { return float64(value(r)) }}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

var figures = []figure{
	flag("node_alive", "1 unless the node has stopped.",
		func(r *reading) bool { return r.Alive }),
	flag("node_registered", "1 while the node is in the store, on a live session.",
		func(r *reading) bool { return r.Registered }),
	flag("node_in_sync", "1 while the node is registered and all its replicas are in sync.",
		func(r *reading) bool { return r.InSync }),
	flag("node_problem", "1 while the node or its controller has a problem that needs an operator.",
		func(r *reading) bool { return r.Problem != nil || r.controller.Trouble != nil }),

	gauge("broker_replicas", "Replicas assigned to this broker.",
		func(r *reading) int { return r.Replicas }),
	gauge("broker_leaders", "Partitions that this broker leads.",
		func(r *reading) int { return r.Leaders }),
	gauge("broker_out_of_sync_replicas", "Replicas of this broker that are outside their ISR, failed or not ready.",
		func(r *reading) int { return r.OutOfSync }),
	gauge("broker_failed_replicas", "Replicas of this broker that have failed.",
		func(r *reading) int { return r.Failed }),
	gauge("broker_waiting_changes", "Role changes that are queued for the handler.",
		func(r *reading) int { return r.Waiting }),
	{
		describe("broker_handler_busy_seconds", "How long the handler's running call has lasted."), prometheus.GaugeValue,
		func(r *reading) float64 { return r.HandlerBusy.Seconds() },
	},

	flag("controller_active", "1 on the active controller.",
		func(r *reading) bool { return r.controller.Active }),
	gauge("controller_epoch", "The active controller's epoch.",
		func(r *reading) int { return int(r.controller.Epoch) }),
	gauge("controller_brokers", "Registered brokers.",
		func(r *reading) int { return r.controller.Brokers }),
	gauge("controller_topics", "Topics in the cluster.",
		func(r *reading) int { return r.controller.Topics }),
	gauge("controller_partitions", "Partitions in the cluster.",
		func(r *reading) int { return r.controller.Partitions }),
	gauge("controller_offline_partitions", "Partitions without a leader.",
		func(r *reading) int { return r.controller.Offline }),
	gauge("controller_under_replicated_partitions", "Partitions with a replica outside the ISR, apart from those that a move adds.",
		func(r *reading) int { return r.controller.UnderReplicated }),
	gauge("controller_imbalanced_partitions", "Partitions that their preferred replica does not lead.",
		func(r *reading) int { return r.controller.Imbalanced }),
	gauge("controller_moving_partitions", "Partitions with a running or queued reassignment.",
		func(r *reading) int { return r.controller.Moving }),
	gauge("controller_topics_to_delete", "Topics whose deletion has not finished.",
		func(r *reading) int { return r.controller.TopicsToDelete }),
	gauge("controller_unreadable_nodes", "Nodes in the store that are damaged, and quarantined.",
		func(r *reading) int { return r.controller.Unreadable }),
	gauge("controller_stalled_nodes", "Registered nodes that the controller's updates do not reach.",
		func(r *reading) int { return r.controller.StalledNodes }),
	gauge("controller_unreachable_nodes", "Registered nodes that do not answer the controller's heartbeats.",
		func(r *reading) int { return r.controller.UnreachableNodes }),
	counter("controller_verdicts_total", "Processes that were counted as failed before their session ended.",
		func(r *reading) int64 { return r.controller.Verdicts }),
	gauge("controller_under_minimum_partitions", "Partitions with fewer replicas in sync than their min.insync.replicas.",
		func(r *reading) int { return r.controller.UnderMinimum }),
	gauge("controller_rack_sharing_partitions", "Partitions with two replicas in one rack, while they lack another rack.",
		func(r *reading) int { return r.controller.SharingRack }),
	gauge("balancer_running_moves", "Moves of the balancer that are under way.",
		func(r *reading) int { return r.controller.BalancerMoves }),
	gauge("balancer_queued_moves", "Moves that the balancer has planned and not begun.",
		func(r *reading) int { return r.controller.BalancerQueue }),
	gauge("balancer_problems", "Replicas and brokers that the balancer needs to act on and cannot, as far as it lists them.",
		func(r *reading) int { return r.controller.BalancerProblems }),
	gauge("controller_queue_size", "Events that wait for the controller.",
		func(r *reading) int { return r.controller.QueueSize }),
	counter("controller_takeovers_total", "Times that this node has become the controller.",
		func(r *reading) int64 { return r.controller.Takeovers }),
	counter("controller_leader_changes_total", "Stored changes of a partition's leader.",
		func(r *reading) int64 { return r.controller.LeaderChanges }),
	counter("controller_unclean_elections_total", "Leader changes that may have lost data.",
		func(r *reading) int64 { return r.controller.UncleanElections }),
}

var (
	eventTime    = describe("controller_event_seconds", "Time that the controller spent on events.", "event")
	eventWait    = describe("controller_event_wait_seconds", "Time that events spent in the queue.", "event")
	sessionState = describe("store_session_state", "1 for the state that the node's session is in.", "state")
)

var uncleanSeen = describe("controller_unclean_election_timestamp_seconds", "When a scrape first showed this node's latest unclean election, as a Unix time, or 0.")

var downSince = describe("controller_broker_down_timestamp_seconds", "When a broker that is down and not retired was found gone, as a Unix time.", "broker")

// Describe implements [prometheus.Collector]. To register several nodes with one
// registry, give each a label through [prometheus.WrapRegistererWith].
func (m *Monitor) Describe(ch chan<- *prometheus.Desc) {
	for _, f := range figures {
		ch <- f.desc
	}
	ch <- eventTime
	ch <- eventWait
	ch <- sessionState
	ch <- downSince
	ch <- uncleanSeen
	for _, c := range m.store.collectors() {
		c.Describe(ch)
	}
}

// Collect implements [prometheus.Collector]. The number of series does not depend
// on the number of topics or partitions, and of brokers it counts only those that are down.
func (m *Monitor) Collect(ch chan<- prometheus.Metric) {
	r := m.read()
	for _, f := range figures {
		ch <- prometheus.MustNewConstMetric(f.desc, f.kind, f.value(r))
	}
	for kind, e := range r.controller.Events {
		ch <- prometheus.MustNewConstSummary(eventTime, uint64(e.Count), e.Ran.Seconds(), nil, kind)
		ch <- prometheus.MustNewConstSummary(eventWait, uint64(e.Count), e.Waited.Seconds(), nil, kind)
	}
	ch <- prometheus.MustNewConstMetric(uncleanSeen, prometheus.GaugeValue, float64(m.uncleanSeenAt(r.controller.UncleanElections)))
	for id, since := range r.controller.DownSince {
		ch <- prometheus.MustNewConstMetric(downSince, prometheus.GaugeValue, float64(since.Unix()), fmt.Sprint(id))
	}
	for _, state := range []coord.State{coord.Live, coord.InDoubt, coord.Expired} {
		ch <- prometheus.MustNewConstMetric(sessionState, prometheus.GaugeValue,
			oneIf(!r.starting && r.Session == state), strings.ReplaceAll(state.String(), " ", "_"))
	}
	for _, c := range m.store.collectors() {
		c.Collect(ch)
	}
}

// uncleanSeenAt takes the count of unclean elections that a scrape shows, and returns the Unix
// time of the first scrape that showed the latest. However late that scrape comes, an alert follows.
func (m *Monitor) uncleanSeenAt(count int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if count > m.uncleanCount {
		m.uncleanCount, m.uncleanAt = count, time.Now().Unix()
	}
	return m.uncleanAt
}

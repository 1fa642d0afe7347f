// Package diagnosis says what is wrong with a cluster, and what to do about it. The status page
// and "regent status --check" both use it, so they cannot disagree.
package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/health"
	"github.com/regent/regent/internal/metastore"
)

// Level says how bad a problem is, or the worst of a cluster's problems.
type Level string

// The levels.
const (
	// Healthy is the level of a problem that can wait, and of a cluster that has no others.
	Healthy Level = "healthy"
	// Degraded means that every partition is served, but with less than the redundancy it should have.
	Degraded Level = "degraded"
	// Failing means that something is not served, or that a further failure would not be handled.
	Failing Level = "failing"
)

func (l Level) rank() int { return slices.Index([]Level{Healthy, Degraded, Failing}, l) }

// Problem is one thing that needs attention.
type Problem struct {
	Level Level `json:"level"`
	// Summary and Advice are whole sentences, and Command is the next one to run, if there is one.
	Summary string `json:"summary"`
	Advice  string `json:"advice"`
	Command string `json:"command,omitempty"`
	// Brokers and Topics name the first few that it concerns.
	Brokers []cluster.BrokerID `json:"brokers,omitempty"`
	Topics  []string           `json:"topics,omitempty"`
}

// Health is a cluster's diagnosis.
type Health struct {
	Level Level `json:"level"`
	// Problems has the worst first. Its length does not depend on the cluster's size.
	Problems []Problem `json:"problems"`
}

// named bounds the brokers and topics that one problem names.
const named = 5

// Of diagnoses a cluster.
func Of(s *client.Status) Health {
	h := Health{Level: Healthy, Problems: []Problem{}}
	for _, find := range []func(*client.Status) (Problem, bool){
		noController, offline, unowned, underMinimum, damage, brokersDown, brokersCutOff, brokersStalled, underReplicated, emptyBrokersDown, sharedRacks,
	} {
		if p, found := find(s); found {
			p.Brokers, p.Topics = p.Brokers[:min(len(p.Brokers), named)], p.Topics[:min(len(p.Topics), named)]
			h.Problems = append(h.Problems, p)
		}
	}
	slices.SortStableFunc(h.Problems, func(a, b Problem) int { return cmp.Compare(b.Level.rank(), a.Level.rank()) })
	if len(h.Problems) > 0 {
		h.Level = h.Problems[0].Level
	}
	return h
}

func noController(s *client.Status) (Problem, bool) {
	return Problem{
		Level: Failing, Summary: "There is no controller.",
		Advice: "Leaders go on serving, but none that fails is replaced. If an election does not end this within seconds, start a node that may be the controller.",
	}, s.Controller == cluster.NoBroker
}

func offline(s *client.Status) (Problem, bool) {
	// A state that cannot be read looks offline too, and no election would help it.
	damaged := metastore.Quarantined(s.Report)
	slices.SortFunc(damaged, cluster.TopicPartition.Compare)
	replicated := except(s.Offline, s.Unowned, damaged)
	return Problem{
		Level: Failing, Summary: partitions(replicated, "has", "have") + " no leader.", Topics: topicsOf(replicated),
		Advice:  "Start the brokers that are down. If those are gone for good, an unclean election can choose another replica, and may lose data.",
		Command: "regent topics describe --offline",
	}, len(replicated) > 0
}

func unowned(s *client.Status) (Problem, bool) {
	return Problem{
		Level: Failing, Summary: partitions(s.Unowned, "has", "have") + " no owner.", Topics: topicsOf(s.Unowned),
		Advice: "A live node takes a shard by itself, once any lease has ended. If none does, start a node that serves the topic.",
	}, len(s.Unowned) > 0
}

func underMinimum(s *client.Status) (Problem, bool) {
	led := except(s.UnderMinimum, s.Offline)
	return Problem{
		Level: Failing, Summary: partitions(led, "has", "have") + " too few replicas in sync to take writes.", Topics: topicsOf(led),
		Advice:  "Bring the missing replicas back, or lower the topic's min.insync.replicas.",
		Command: "regent topics describe --under-replicated",
	}, len(led) > 0
}

func damage(s *client.Status) (Problem, bool) {
	return Problem{
		Level: Failing, Summary: "The store holds metadata that cannot be read.", Topics: s.Quarantined,
		Advice: "The controller changes nothing that depends on it. This command names the damage and how to repair it.", Command: "regent status",
	}, len(s.Report.Unreadable) > 0
}

func brokersDown(s *client.Status) (Problem, bool) {
	ids := brokersWhere(s, func(b client.Broker) bool { return isDown(b) && b.Replicas > 0 })
	return Problem{
		Level: Degraded, Summary: brokers(ids, "is", "are") + " down.", Brokers: ids,
		Advice:  "Restart what is down. Only if a broker is gone for good, drain it, which rebuilds its replicas on the others.",
		Command: commandFor("regent brokers drain", ids),
	}, len(ids) > 0
}

func brokersCutOff(s *client.Status) (Problem, bool) {
	ids := brokersWhere(s, func(b client.Broker) bool { return b.Failure != nil && !b.Failure.Verdict })
	return Problem{
		Level: Degraded, Summary: brokers(ids, "does", "do") + " not answer the controller.", Brokers: ids,
		Advice: "Check the network between them, and the address that each advertises.",
	}, len(ids) > 0
}

func brokersStalled(s *client.Status) (Problem, bool) {
	waitedFor := map[string]bool{}
	for _, n := range s.Report.Waiting {
		if health.SaysStalled(n) {
			waitedFor[n.Subject] = true
		}
	}
	ids := brokersWhere(s, func(b client.Broker) bool {
		return b.Live && b.Failure == nil && waitedFor[fmt.Sprintf("broker %d", b.ID)]
	})
	return Problem{
		Level: Degraded, Summary: brokers(ids, "does", "do") + " not take the controller's updates.", Brokers: ids,
		Advice: "Such a broker acts on old roles. This command gives the cause.", Command: "regent status",
	}, len(ids) > 0
}

func underReplicated(s *client.Status) (Problem, bool) {
	writable := except(s.UnderReplicated, s.Offline, s.UnderMinimum)
	return Problem{
		Level: Degraded, Summary: partitions(writable, "is", "are") + " under-replicated.", Topics: topicsOf(writable),
		Advice:  "Writes still succeed. A replica rejoins by itself once its broker is up and it has caught up.",
		Command: "regent topics describe --under-replicated",
	}, len(writable) > 0
}

func emptyBrokersDown(s *client.Status) (Problem, bool) {
	ids := brokersWhere(s, func(b client.Broker) bool { return isDown(b) && b.Replicas == 0 })
	return Problem{
		Level: Healthy, Summary: brokers(ids, "is down, and holds", "are down, and hold") + " nothing.", Brokers: ids,
		Advice: "No partition depends on such a broker. Restart it, or remove it if it is gone for good.", Command: commandFor("regent brokers remove", ids),
	}, len(ids) > 0
}

func sharedRacks(s *client.Status) (Problem, bool) {
	return Problem{
		Level: Healthy, Summary: partitions(s.SharingRack, "has", "have") + " two replicas in one rack.", Topics: topicsOf(s.SharingRack),
		Advice: "The balancer separates such replicas, unless it is off.", Command: "regent balancer status",
	}, len(s.SharingRack) > 0
}

func isDown(b client.Broker) bool {
	return !b.Live && !b.Retired || b.Failure != nil && b.Failure.Verdict
}

func brokersWhere(s *client.Status, match func(client.Broker) bool) (ids []cluster.BrokerID) {
	for _, b := range s.Brokers {
		if match(b) {
			ids = append(ids, b.ID)
		}
	}
	return ids
}

// except leaves out of a sorted list what the others have, so that no partition is reported twice.
func except(list []cluster.TopicPartition, others ...[]cluster.TopicPartition) []cluster.TopicPartition {
	return slices.DeleteFunc(slices.Clone(list), func(tp cluster.TopicPartition) bool {
		return slices.ContainsFunc(others, func(other []cluster.TopicPartition) bool {
			_, found := slices.BinarySearchFunc(other, tp, cluster.TopicPartition.Compare)
			return found
		})
	})
}

func topicsOf(sorted []cluster.TopicPartition) (names []string) {
	for _, tp := range sorted {
		if len(names) == 0 || names[len(names)-1] != tp.Topic {
			names = append(names, tp.Topic)
		}
	}
	return names
}

func commandFor(command string, ids []cluster.BrokerID) string {
	if len(ids) == 1 {
		return fmt.Sprintf("%s %d", command, ids[0])
	}
	return command + " ID"
}

// partitions starts a sentence about a list, with the verb that fits its length.
func partitions(list []cluster.TopicPartition, singular, plural string) string {
	if len(list) == 1 {
		return fmt.Sprintf("Partition %v %s", list[0], singular)
	}
	return grouped(len(list)) + " partitions " + plural
}

// brokers does the same for brokers, and names them if they are few.
func brokers(ids []cluster.BrokerID, singular, plural string) string {
	switch {
	case len(ids) == 1:
		return fmt.Sprintf("Broker %d %s", ids[0], singular)
	case len(ids) == 0 || len(ids) > named:
		return grouped(len(ids)) + " brokers " + plural
	}
	var first []string
	for _, id := range ids[:len(ids)-1] {
		first = append(first, fmt.Sprint(id))
	}
	return fmt.Sprintf("Brokers %s and %d %s", strings.Join(first, ", "), ids[len(ids)-1], plural)
}

// grouped writes a count with a comma between thousands.
func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

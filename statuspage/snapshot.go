package statuspage

import (
	"cmp"
	"encoding/json"
	"hash/fnv"
	"slices"
	"strconv"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/diagnosis"
)

// maxMoves bounds the moves that the overview lists.
const maxMoves = 50

// snapshot is the cluster at one moment, arranged for the answers. It does not change.
type snapshot struct {
	overview
	version string
	// topics is sorted by name, and byUrgency has the same with the worst first.
	topics, byUrgency []*topic
	topicsByName      map[string]*topic
	brokersByID       map[cluster.BrokerID]*brokerView
}

// overview is the answer of /v1/cluster. Its size does not depend on the number of partitions.
type overview struct {
	ClusterID       string                  `json:"cluster_id"`
	Controller      cluster.BrokerID        `json:"controller"`
	ControllerEpoch cluster.ControllerEpoch `json:"controller_epoch"`
	Health          diagnosis.Health        `json:"health"`
	Topics          int                     `json:"topics"`
	counts
	Brokers []*brokerView `json:"brokers"`
	// UtilisationOf is "load" if the balancer gave the figures, and "replicas" if they are counts.
	UtilisationOf string       `json:"utilisation_of"`
	Map           []mapRow     `json:"map"`
	MoveCount     int          `json:"move_count"`
	Moves         []moveView   `json:"moves"`
	Balancer      balancerView `json:"balancer"`
	notes
}

// notes is the controller's report, with the newest first. The notes on unreadable nodes are left
// out, since they may quote a node's data, and that may be a sensitive setting.
type notes struct {
	Waiting   []cluster.Note `json:"waiting"`
	Decisions []cluster.Note `json:"decisions"`
}

func (n notes) where(keep func(cluster.Note) bool) notes {
	filter := func(all []cluster.Note) []cluster.Note {
		return slices.DeleteFunc(append([]cluster.Note{}, all...), func(n cluster.Note) bool { return !keep(n) })
	}
	return notes{filter(n.Waiting), filter(n.Decisions)}
}

func notesOf(r cluster.Report) notes {
	n := notes{Waiting: append([]cluster.Note{}, r.Waiting...), Decisions: append([]cluster.Note{}, r.Decisions...)}
	for _, dropped := range r.Dropped {
		dropped.Text = "a request was dropped: " + dropped.Text
		n.Decisions = append(n.Decisions, dropped)
	}
	slices.SortStableFunc(n.Decisions, func(a, b cluster.Note) int { return a.Time.Compare(b.Time) })
	slices.Reverse(n.Decisions)
	return n
}

// balancerView has either the balancer's status, or why that is unknown.
type balancerView struct {
	*cluster.BalancerStatus
	Unknown string `json:"unknown,omitempty"`
}

// moveView is a reassignment with its progress.
type moveView struct {
	cluster.TopicPartition
	From []cluster.BrokerID `json:"from"`
	To   []cluster.BrokerID `json:"to"`
	// InSync counts the replicas of To that are in sync. The move ends when they all are.
	InSync int  `json:"in_sync"`
	Queued bool `json:"queued"`
	// Handover marks a shard's move, which copies nothing and waits for its owner to finish.
	Handover bool `json:"handover,omitempty"`
	// Reason is the balancer's, and is empty for a move that someone asked for.
	Reason cluster.MoveReason `json:"reason,omitempty"`
}

func newSnapshot(d *client.Description, balancer balancerView) *snapshot {
	status := d.Status()
	s := &snapshot{overview: overview{
		ClusterID: d.ClusterID, Controller: d.Controller, ControllerEpoch: d.ControllerEpoch, Health: diagnosis.Of(status),
		Topics: len(d.Topics), Balancer: balancer, MoveCount: len(status.Moving), notes: notesOf(d.Report),
	}}
	s.addBrokers(d.Brokers)
	s.addTopics(d.Topics, status)
	s.addMoves(status.Moving)
	s.Map = mapOf(s.topics)

	versions := make([]string, len(s.topics))
	for i, t := range s.topics {
		versions[i] = t.version
	}
	s.version = fingerprint(s.overview, versions)
	return s
}

func (s *snapshot) addTopics(described []client.Topic, status *client.Status) {
	s.topicsByName = make(map[string]*topic, len(described))
	for _, d := range described {
		t := &topic{Topic: d, states: make([]state, len(d.Partitions))}
		s.topics, s.topicsByName[d.Name] = append(s.topics, t), t
	}
	// The status decides what is wrong with a partition, so the page agrees with the command line.
	for st, list := range map[state][]cluster.TopicPartition{
		moving: status.Moving, underReplicated: status.UnderReplicated, underMinimum: status.UnderMinimum, offline: status.Offline,
	} {
		for _, tp := range list {
			states := s.topicsByName[tp.Topic].states
			states[tp.Partition] = max(states[tp.Partition], st)
		}
	}
	for _, t := range s.topics {
		t.complete(s.brokersByID)
		s.merge(t.summary.counts)
	}
	s.byUrgency = slices.SortedStableFunc(slices.Values(s.topics), func(a, b *topic) int { return cmp.Compare(b.summary.worst(), a.summary.worst()) })
}

func (s *snapshot) addMoves(all []cluster.TopicPartition) {
	reasons := map[cluster.TopicPartition]cluster.MoveReason{}
	if s.Balancer.BalancerStatus != nil {
		for _, m := range s.Balancer.Running {
			reasons[m.TopicPartition] = m.Reason
		}
	}
	s.Moves = []moveView{}
	for _, tp := range all[:min(len(all), maxMoves)] {
		p := &s.topicsByName[tp.Topic].Partitions[tp.Partition]
		m := moveView{TopicPartition: tp, From: p.Origin(), To: p.Destination(), Queued: !p.Moving(), Handover: p.SingleOwner != nil, Reason: reasons[tp]}
		for _, id := range m.To {
			if slices.Contains(p.ISR, id) && !slices.Contains(p.Offline, id) {
				m.InSync++
			}
		}
		s.Moves = append(s.Moves, m)
	}
}

// fingerprint returns a short text that depends only on the values, so that two servers behind
// one address give the same facts the same version.
func fingerprint(values ...any) string {
	sum := fnv.New64a()
	_ = json.NewEncoder(sum).Encode(values) // They are plain data, and a hash takes every write.
	return strconv.FormatUint(sum.Sum64(), 36)
}

package decisions

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

type ids = []cluster.BrokerID

// partition is what the store holds of one partition. It is read without Regent's own decoders.
type partition struct {
	Replicas, Adding, Removing ids

	Leader     cluster.BrokerID `json:"leader"`
	ISR        ids              `json:"isr"` // empty if there is no state node
	Epoch      int              `json:"leader_epoch"`
	Recovering int              `json:"leader_recovery_state"`
}

// tree maps a partition's name, such as "t-0", to its text, and the path of each of Kafka's
// other nodes that come and go, such as "/admin/delete_topics/t", to "exists".
type tree map[string]string

const exists = "exists"

func (p partition) String() string {
	return fmt.Sprintf("%s +%s -%s leader %d isr %s epoch %d%s",
		join(p.Replicas), join(p.Adding), join(p.Removing), p.Leader, join(p.ISR), p.Epoch, strings.Repeat(" recovering", p.Recovering))
}

func (p partition) moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// sansEpoch is what must be equal under both controllers.
func (p partition) sansEpoch() string {
	p.Epoch = 0
	return p.String()
}

func (t tree) partition(name string) (p partition) {
	if f := strings.Split(t[name], " "); len(f) >= 9 {
		p = partition{
			Replicas: split(f[0]), Adding: split(f[1][1:]), Removing: split(f[2][1:]),
			Leader: cluster.BrokerID(number(f[4])), ISR: split(f[6]), Epoch: number(f[8]), Recovering: len(f) - 9,
		}
	}
	return p
}

// partitions lists those of a topic, or all for "".
func (t tree) partitions(topic string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t)), func(key string) bool {
		return isNode(key) || topic != "" && topicOf(key) != topic
	})
}

func (t tree) marked(topic string) bool { return t[markers+"/"+topic] == exists }

func isNode(key string) bool { return strings.HasPrefix(key, "/") }

// topicOf returns the topic that a key of a tree or of answers is about.
func topicOf(key string) string {
	topic, _, _ := strings.Cut(path.Base(key), "-")
	return topic
}

func join(list ids) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(list), "[]"), " ", ",")
}

func split(text string) (list ids) {
	for _, id := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' }) {
		list = append(list, cluster.BrokerID(number(id)))
	}
	return list
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(err) // a mistake in a scenario
	}
	return n
}

const (
	topics       = "/brokers/topics"
	markers      = "/admin/delete_topics"
	settings     = "/config/topics"
	planNode     = "/admin/reassign_partitions"
	electionNode = "/admin/preferred_replica_election"
)

func (w *world) children(folder string) []string {
	names, err := w.session.Children(w.t.Context(), folder)
	if !errors.Is(err, coord.ErrNoNode) {
		require.NoError(w.t, err)
	}
	return names
}

func (w *world) read(paths ...string) []coord.Node {
	nodes, err := w.session.GetMany(w.t.Context(), paths)
	require.NoError(w.t, err)
	return nodes
}

// snapshot reads the scenario's part of the store.
func (w *world) snapshot() tree {
	t := tree{}
	for _, folder := range []string{topics, markers, settings} {
		for _, name := range w.children(folder) {
			if topic, ours := strings.CutPrefix(name, w.prefix); ours {
				t[folder+"/"+topic] = exists
				if folder == topics {
					w.readTopic(t, topic)
				}
			}
		}
	}
	paths := []string{planNode, electionNode}
	for i, node := range w.read(paths...) {
		if node.Exists {
			t[paths[i]] = exists
		}
	}
	return t
}

func (w *world) readTopic(t tree, topic string) {
	node := w.read(topics + "/" + w.prefix + topic)[0]
	if !node.Exists {
		return
	}
	var doc struct {
		Partitions map[string]ids `json:"partitions"`
		Adding     map[string]ids `json:"adding_replicas"`
		Removing   map[string]ids `json:"removing_replicas"`
	}
	require.NoError(w.t, json.Unmarshal(node.Data, &doc))
	numbers := slices.Sorted(maps.Keys(doc.Partitions))
	var paths []string
	for _, n := range numbers {
		paths = append(paths, statePath(w.prefix+topic, n))
	}
	for i, state := range w.read(paths...) {
		n := numbers[i]
		// The order of these two lists means nothing.
		slices.Sort(doc.Adding[n])
		slices.Sort(doc.Removing[n])
		p := partition{Replicas: doc.Partitions[n], Adding: doc.Adding[n], Removing: doc.Removing[n], Leader: cluster.NoBroker}
		if state.Exists {
			require.NoError(w.t, json.Unmarshal(state.Data, &p))
		}
		t[topic+"-"+n] = p.String()
	}
}

func statePath(topic, partition string) string {
	return topics + "/" + topic + "/partitions/" + partition + "/state"
}

//go:build interop

package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/measure"
)

// history remembers the epochs that the store and each node have shown, across restarts.
type history struct {
	store   *invariant.Checker
	nodes   map[cluster.BrokerID]*invariant.Checker
	brokers map[cluster.BrokerID]cluster.BrokerEpoch
}

func newHistory() *history {
	h := &history{store: invariant.New(), nodes: map[cluster.BrokerID]*invariant.Checker{}, brokers: map[cluster.BrokerID]cluster.BrokerEpoch{}}
	for _, id := range everyNode {
		h.nodes[id] = invariant.New()
	}
	return h
}

func neverUnclean(string) bool { return false }

func (h *history) addStored(m cluster.Metadata) error {
	for _, b := range m.Brokers {
		if b.Epoch < h.brokers[b.ID] {
			return fmt.Errorf("%w: that of broker %d, from %d to %d", invariant.ErrWentBack, b.ID, h.brokers[b.ID], b.Epoch)
		}
		h.brokers[b.ID] = b.Epoch
	}
	return h.store.Snapshot(m, neverUnclean)
}

// addView passes over partitions without a leader: as in Kafka, a node's answer hides one that it
// knows to be gone, though the state has not changed yet.
func (h *history) addView(id cluster.BrokerID, view cluster.Metadata) error {
	view.Topics = measure.Short(view.Topics, func(_ string, p *cluster.Partition) bool { return p.Leader == cluster.NoBroker })
	return h.nodes[id].Snapshot(view, neverUnclean)
}

func metadataOf(d *client.Description) cluster.Metadata {
	m := cluster.Metadata{ClusterID: d.ClusterID, Controller: d.Controller, ControllerEpoch: d.ControllerEpoch}
	for _, b := range d.Brokers {
		if b.Live {
			m.Brokers = append(m.Brokers, b.Broker)
		}
	}
	for _, t := range d.Topics {
		m.Topics = append(m.Topics, t.Topic)
	}
	return m
}

// await reads the store until check passes. A broken invariant fails the test at once.
func (s *site) await(what string, check func(*client.Description) error) *client.Description {
	deadline := time.Now().Add(patience)
	for ; ; time.Sleep(25 * time.Millisecond) {
		for id, n := range s.nodes {
			if n.process != nil {
				_, ended := n.process.ExitCode()
				require.False(s.t, ended, "node %d has exited", id)
			}
		}
		d, err := s.client.Describe(s.t.Context())
		if err == nil {
			require.NoError(s.t, s.history.addStored(metadataOf(d)), "the store, in stage %d", s.stage)
			if err = check(d); err == nil {
				return d
			}
		}
		require.True(s.t, time.Now().Before(deadline), "stage %d waited in vain until %s: %v", s.stage, what, err)
	}
}

// settle waits until the store holds all that was asked for, and every running node agrees with it.
func (s *site) settle() *client.Description {
	return s.await("the cluster has settled", func(d *client.Description) error {
		return errors.Join(s.hasController(d), s.checkBrokers(d), s.checkTopics(d), s.checkNodes(d))
	})
}

func (s *site) running(id cluster.BrokerID) bool {
	return s.nodes[id] != nil && s.nodes[id].process != nil
}

func (s *site) hasController(d *client.Description) error {
	if !s.running(d.Controller) {
		return fmt.Errorf("the controller is %d", d.Controller)
	}
	return nil
}

func (s *site) checkBrokers(d *client.Description) error {
	for _, b := range d.Brokers {
		if b.Live != s.running(b.ID) {
			return fmt.Errorf("the store has broker %d as %+v", b.ID, b)
		}
	}
	return nil
}

// checkTopics wants each ISR to be the running replicas. Only a leader that has taken up its role
// asks for a follower to join, so this checks the roles too.
func (s *site) checkTopics(d *client.Description) error {
	if len(d.Topics) != len(s.topics) || len(d.Report.Unreadable)+len(d.Report.Dropped) > 0 {
		return fmt.Errorf("the store has %d topics in place of %d, or reports trouble: %+v", len(d.Topics), len(s.topics), d.Report)
	}
	for _, t := range d.Topics {
		want := s.topics[t.Name]
		if want == nil || t.Deleting || t.Unreadable || !maps.Equal(t.Settings, want.settings) {
			return fmt.Errorf("the store has %+v in place of %+v", t, want)
		}
		if want.id == (cluster.TopicID{}) {
			want.id = t.ID
		}
		require.Equal(s.t, want.id, t.ID, "the id of topic %s", t.Name)
		var replicas []string
		for _, p := range t.Partitions {
			replicas = append(replicas, strings.ReplaceAll(strings.Trim(fmt.Sprint(p.Replicas), "[]"), " ", ":"))
			inSync := slices.DeleteFunc(slices.Sorted(slices.Values(p.Replicas)), func(id cluster.BrokerID) bool { return !s.running(id) })
			if client.Moving(&p) || !s.running(p.Leader) || !slices.Equal(inSync, slices.Sorted(slices.Values(p.ISR))) {
				return fmt.Errorf("the store has %+v in topic %s", p, t.Name)
			}
		}
		if got := strings.Join(replicas, ","); got != want.replicas {
			return fmt.Errorf("topic %s is on %s in place of %s", t.Name, got, want.replicas)
		}
	}
	return nil
}

func (s *site) checkNodes(d *client.Description) error {
	stored, views := metadataOf(d), map[cluster.BrokerID]cluster.Metadata{}
	var errs []error
	for _, id := range everyNode {
		if !s.running(id) {
			continue
		}
		view, err := ask(s, id, &cluster.MetadataRequest{})
		if err != nil || len(view.Brokers) == 0 {
			return errors.Join(fmt.Errorf("node %d has no metadata", id), err)
		}
		require.NoError(s.t, s.history.addView(id, view.Metadata), "node %d, in stage %d", id, s.stage)
		views[id] = view.Metadata
		if view.ControllerEpoch != d.ControllerEpoch || !slices.EqualFunc(view.Brokers, stored.Brokers, func(a, b cluster.Broker) bool { return a.ID == b.ID }) {
			errs = append(errs, fmt.Errorf("node %d has controller epoch %d and the brokers %+v", id, view.ControllerEpoch, view.Brokers))
		}
		errs = append(errs, s.checkSettings(id))
	}
	return errors.Join(append(errs, invariant.Converged(stored, views))...)
}

func (s *site) checkSettings(id cluster.BrokerID) error {
	for name, want := range s.topics {
		resp, err := ask(s, id, &cluster.DescribeSettingsRequest{Entities: []cluster.Entity{{Type: cluster.TopicEntity, Name: name}}})
		if err != nil {
			return err
		}
		if got := resp.Results[0]; got.Err != nil || !maps.Equal(got.Own, want.settings) {
			return fmt.Errorf("node %d has the settings %+v in place of %v", id, got, want.settings)
		}
	}
	return nil
}

func ask[R cluster.Response](s *site, id cluster.BrokerID, req cluster.RequestFor[R]) (resp R, err error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	conn, err := kafkawire.New(kafkawire.Config{}).Dial(ctx, s.nodes[id].address)
	if err != nil {
		return resp, err
	}
	defer func() { _ = conn.Close() }()
	return cluster.Call(ctx, conn, req)
}

// compareDescriptions checks that the commands of both versions read the same topics from the store.
func (s *site) compareDescriptions() {
	stored := s.settle()
	want, err := json.Marshal(stored.Topics)
	require.NoError(s.t, err)
	for _, v := range s.builds {
		var d client.Description
		require.NoError(s.t, json.Unmarshal(s.run(v, "", "topics", "describe", "--json"), &d))
		got, err := json.Marshal(d.Topics)
		require.NoError(s.t, err)
		require.JSONEq(s.t, string(want), string(got), "as described by %s", v.name)
	}
}

//go:build interop

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	distantCreation work = "distant-creation"
	distantDeletion work = "distant-deletion"
	earlierSetting  work = "earlier-setting-bytes"
	bulkSettings    work = "bulk-settings-bytes"
	laterSetting    work = "later-setting-bytes"
	furtherTopics   work = "further-topics-bytes"

	storeDistance = 10 * time.Millisecond
	// inARow is how many single changes are counted together. One delayed listing may serve them all.
	inARow = 20
)

// relayedRig returns a rig whose nodes reach the store through a relay. The rig's own reads do not.
func (p place) relayedRig(t testing.TB) (*rig, *relay) {
	wire, direct := newRelay(t, p.Servers[0]), connect(t, p.open(t))
	p.Servers = []string{wire.address}
	r := p.rig(t)
	r.session = direct
	return r, wire
}

func createAndDeleteFromAfar(t testing.TB, p place, c run) {
	r, wire := p.relayedRig(t)
	topics := smallTopics("topic", c.size)
	wire.delay.Store(int64(storeDistance))
	awaitQuiet(t, r.active.pid())
	c.record(distantCreation, r.createAndWait(topics))
	awaitQuiet(t, r.active.pid())
	began := time.Now()
	require.NoError(t, r.deleteTopics(topics))
	r.awaitTopicCount(0)
	c.record(distantDeletion, time.Since(began).Seconds())
}

func changeManySettings(t testing.TB, p place, c run) {
	r, wire := p.relayedRig(t)
	topics := smallTopics("topic", c.size)
	r.createAndWait(topics)
	wire.awaitQuiet(t)
	value := 1000
	change := func(topics []cluster.Topic) {
		value++
		r.setRetention(topics, fmt.Sprint(value))
	}
	c.record(earlierSetting, wire.count(t, func() { change(topics[:1]) }))
	c.record(bulkSettings, wire.count(t, func() { change(topics) }))
	c.record(laterSetting, wire.count(t, func() { change(topics[:1]) }))
}

// setRetention changes the topics in one request to a broker, and waits until all brokers have the last.
func (r *rig) setRetention(topics []cluster.Topic, value string) {
	const key = "retention.ms"
	req := &cluster.AlterSettingsRequest{}
	for _, t := range topics {
		req.Changes = append(req.Changes, cluster.SettingsChange{
			Entity: cluster.Entity{Type: cluster.TopicEntity, Name: t.Name}, Edits: []cluster.Edit{{Op: cluster.EditSet, Key: key, Value: value}},
		})
	}
	conn, err := kafkawire.New(kafkawire.Config{}).Dial(r.t.Context(), r.brokers[1].Address())
	require.NoError(r.t, err)
	defer func() { _ = conn.Close() }()
	resp, err := cluster.Call(r.t.Context(), conn, req)
	require.NoError(r.t, err)
	for _, result := range resp.Results {
		require.NoError(r.t, result.Err)
	}
	last := req.Changes[len(req.Changes)-1].Entity
	kafkatest.Await(r.t, "the brokers have the setting", func() error {
		for id, node := range r.brokers {
			if got := node.Settings(last)[key]; got != value {
				return fmt.Errorf("broker %d has %q", id, got)
			}
		}
		return nil
	})
}

func createBesideMany(t testing.TB, p place, c run) {
	r, wire := p.relayedRig(t)
	for some := range slices.Chunk(smallTopics("topic", c.size), 10_000) { // so that no request times out
		r.createAndWait(some)
	}
	wire.awaitQuiet(t)
	c.record(furtherTopics, wire.count(t, func() {
		for _, topic := range smallTopics("further", inARow) {
			r.createAndWait([]cluster.Topic{topic})
		}
	}))
}

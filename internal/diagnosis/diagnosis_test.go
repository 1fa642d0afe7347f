package diagnosis

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func first(n int) (list []cluster.TopicPartition) {
	for p := range cluster.PartitionID(n) {
		list = append(list, cluster.TopicPartition{Topic: "t", Partition: p})
	}
	return list
}

func TestEachConditionHasItsLevelAndSentence(t *testing.T) {
	stalled := cluster.Note{Subject: "broker 2", Text: "refuses this controller, having seen a higher epoch"}
	overLimit := cluster.Note{Subject: "broker 2", Text: "is over its limit"}
	for name, tc := range map[string]struct {
		change func(*client.Status)
		level  Level
		want   []string
	}{
		"nothing":                 {func(*client.Status) {}, Healthy, nil},
		"moves and deletion":      {func(s *client.Status) { s.Moving, s.Deleting = first(3), []string{"u"} }, Healthy, nil},
		"a removed broker":        {func(s *client.Status) { s.Brokers[0] = client.Broker{Retired: true} }, Healthy, nil},
		"a broker over its limit": {func(s *client.Status) { s.Report.Waiting = []cluster.Note{overLimit} }, Healthy, nil},
		"shared racks":            {func(s *client.Status) { s.SharingRack = first(1) }, Healthy, []string{"Partition t-0 has two replicas in one rack."}},
		"an empty broker": {func(s *client.Status) { s.Brokers[0].Live, s.Brokers[0].Replicas = false, 0 },
			Healthy, []string{"Broker 1 is down, and holds nothing."}},
		"a death and a verdict": {func(s *client.Status) {
			s.Brokers[0].Live, s.Brokers[2].Failure = false, &cluster.Failure{Verdict: true}
		}, Degraded, []string{"Brokers 1 and 3 are down."}},
		"no verdict yet": {func(s *client.Status) {
			s.Brokers[1].Failure, s.Report.Waiting = &cluster.Failure{}, []cluster.Note{stalled}
		}, Degraded, []string{"Broker 2 does not answer the controller."}},
		"a stalled broker": {func(s *client.Status) { s.Report.Waiting = []cluster.Note{stalled} },
			Degraded, []string{"Broker 2 does not take the controller's updates."}},
		"no controller": {func(s *client.Status) { s.Controller = cluster.NoBroker }, Failing, []string{"There is no controller."}},
		"shards": {func(s *client.Status) { s.Offline, s.Unowned, s.UnderReplicated = first(3), first(2), first(3) },
			Failing, []string{"Partition t-2 has no leader.", "2 partitions have no owner."}},
		"damage": {func(s *client.Status) { s.Report.Unreadable = []cluster.Note{{}} },
			Failing, []string{"The store holds metadata that cannot be read."}},
		"each partition once, by its worst": {func(s *client.Status) {
			s.Offline, s.UnderMinimum, s.UnderReplicated = first(2), first(5), first(12_010)
		},
			Failing, []string{"2 partitions have no leader.", "3 partitions have too few replicas in sync to take writes.", "12,005 partitions are under-replicated."}},
	} {
		s := &client.Status{Controller: 1}
		for id := range cluster.BrokerID(3) {
			s.Brokers = append(s.Brokers, client.Broker{Broker: cluster.Broker{ID: id + 1}, Live: true, Replicas: 1})
		}
		tc.change(s)
		h := Of(s)
		var got []string
		for _, p := range h.Problems {
			got = append(got, p.Summary)
		}
		assert.Equal(t, tc.level, h.Level, name)
		assert.Equal(t, tc.want, got, name)
	}
}

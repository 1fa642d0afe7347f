package client

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

type brokers = []cluster.BrokerID

var ownID, otherID, freshID = cluster.TopicID{1}, cluster.TopicID{2}, cluster.TopicID{3}

func served(id cluster.PartitionID, epoch cluster.LeaderEpoch, replicas brokers, isr ...cluster.BrokerID) cluster.Partition {
	p := unserved(id, replicas...)
	p.PartitionState = cluster.PartitionState{Leader: isr[0], LeaderEpoch: epoch, PartitionEpoch: 7, ControllerEpoch: 1, ISR: isr}
	return p
}

func unserved(id cluster.PartitionID, replicas ...cluster.BrokerID) cluster.Partition {
	return cluster.Partition{ID: id, Assignment: cluster.Assignment{Replicas: replicas}, PartitionState: cluster.PartitionState{Leader: cluster.NoBroker}}
}

// healthy has t-0 on [1,2] and t-1 on [2,3], as the store and all three brokers know.
func healthy() *repairFacts {
	topic := func() cluster.Topic {
		return cluster.Topic{Name: "t", ID: ownID, Partitions: []cluster.Partition{served(0, 4, brokers{1, 2}, 1, 2), served(1, 6, brokers{2, 3}, 3)}}
	}
	return &repairFacts{
		stored:          &metastore.StoredTopic{Topic: topic(), KeptID: ownID, DamagedStates: map[cluster.PartitionID]*metastore.Damage{}},
		controllerEpoch: 2, freshID: freshID, reported: map[cluster.PartitionID]bool{},
		answers: map[cluster.BrokerID]cluster.Topic{1: topic(), 2: topic(), 3: topic()},
	}
}

func (f *repairFacts) loseState(p cluster.PartitionID) {
	f.stored.Partitions[p].PartitionState = unserved(p).PartitionState
}

func (f *repairFacts) damageState(p cluster.PartitionID) {
	f.loseState(p)
	f.stored.DamagedStates[p] = &metastore.Damage{Kind: metastore.Unparsable, Cause: errors.New("junk")}
}

// damageNode replaces the topic's node with one that has the given id and lists.
func (f *repairFacts) damageNode(kind metastore.DamageKind, id cluster.TopicID, lists ...brokers) {
	f.stored.ID, f.stored.Damage = id, &metastore.Damage{Kind: kind, Cause: errors.New("junk")}
	for i := range max(len(lists), len(f.stored.Partitions)) {
		if i == len(f.stored.Partitions) {
			f.stored.Partitions = append(f.stored.Partitions, unserved(cluster.PartitionID(i)))
		}
		if f.stored.Partitions[i].Replicas = nil; i < len(lists) {
			f.stored.Partitions[i].Replicas = lists[i]
		}
	}
}

func (f *repairFacts) changeAnswers(change func(*cluster.Topic)) {
	for node, t := range f.answers {
		change(&t)
		f.answers[node] = t
	}
}

func requireRisks(t *testing.T, r *Repair, want ...string) {
	t.Helper()
	require.Len(t, r.Risks, len(want), "%v", r.Risks)
	for i, text := range want {
		assert.Contains(t, r.Risks[i].Text, text)
	}
}

func TestWhatIsValidNeedsNoRepair(t *testing.T) {
	for name, arrange := range map[string]func(*repairFacts){
		"healthy":         func(*repairFacts) {},
		"no node answers": func(f *repairFacts) { clear(f.answers) },
		"a partition never had a state": func(f *repairFacts) {
			f.stored.Partitions = append(f.stored.Partitions, unserved(2, 9))
		},
		"an old Kafka emptied an ISR": func(f *repairFacts) {
			f.stored.Partitions[0].Leader, f.stored.Partitions[0].ISR = cluster.NoBroker, nil
		},
		"the controller can write the id back": func(f *repairFacts) { f.stored.ID = cluster.TopicID{} },
		"a deletion has removed a state":       func(f *repairFacts) { f.loseState(0); f.stored.Deleting = true },
		"the nodes know only an earlier topic": func(f *repairFacts) {
			f.stored.Topic, f.stored.KeptID = cluster.Topic{Name: "t", ID: otherID, Partitions: []cluster.Partition{unserved(0, 1)}}, cluster.TopicID{}
		},
		"the same, and the new one has no id yet": func(f *repairFacts) {
			f.stored.Topic, f.stored.KeptID = cluster.Topic{Name: "t", Partitions: []cluster.Partition{unserved(0, 1)}}, cluster.TopicID{}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := healthy()
			arrange(f)
			r, err := planRepair(f)
			require.NoError(t, err)
			assert.False(t, r.Needed())
			requireRisks(t, r)
		})
	}
}

func TestAStateIsRebuiltFromTheNewestThatAnyNodeKnows(t *testing.T) {
	known := func(epoch cluster.LeaderEpoch, version cluster.PartitionEpoch, leader cluster.BrokerID, isr ...cluster.BrokerID) cluster.PartitionState {
		return cluster.PartitionState{Leader: leader, LeaderEpoch: epoch + DefaultMargin, PartitionEpoch: version, ControllerEpoch: 2, ISR: append(brokers{}, isr...)}
	}
	lost := func(s cluster.PartitionState) cluster.PartitionState {
		s.LostStorage = unknownStorage
		return s
	}
	unknown := lost(known(6, 0, cluster.NoBroker, 1, 2))
	for name, c := range map[string]struct {
		arrange func(*repairFacts)
		want    cluster.PartitionState
		risks   []string
	}{
		"all agree":                {func(*repairFacts) {}, known(4, 8, 1, 1, 2), nil},
		"it was removed":           {func(f *repairFacts) { clear(f.stored.DamagedStates) }, known(4, 8, 1, 1, 2), nil},
		"one knows a later leader": {func(f *repairFacts) { f.answers[2].Partitions[0] = served(0, 5, brokers{1, 2}, 2) }, known(5, 8, 2, 2), nil},
		"one knows a smaller ISR": {func(f *repairFacts) {
			f.answers[3].Partitions[0].ISR, f.answers[3].Partitions[0].PartitionEpoch = brokers{1}, 8
		}, known(4, 9, 1, 1), nil},
		"one takes the leader for dead": {func(f *repairFacts) { f.answers[1].Partitions[0].Leader = cluster.NoBroker }, known(4, 8, 1, 1, 2), nil},
		"one knows an earlier topic": {func(f *repairFacts) {
			f.answers[3] = cluster.Topic{ID: otherID, Partitions: []cluster.Partition{served(0, 99, brokers{3}, 3)}}
		}, known(4, 8, 1, 1, 2), nil},
		"a replica gave no answer": {func(f *repairFacts) { delete(f.answers, 1) }, known(4, 8, 1, 1, 2), []string{"Not all of their replicas"}},
		"a replica has restarted":  {func(f *repairFacts) { f.answers[1].Partitions[0] = unserved(0, 1, 2) }, known(4, 8, 1, 1, 2), []string{"Not all of their replicas"}},
		"a move was queued": {func(f *repairFacts) {
			f.changeAnswers(func(t *cluster.Topic) { t.Partitions[0].Annotated = true })
		}, known(4, 8, 1, 1, 2), []string{"queued is forgotten"}},
		"it was offline": {func(f *repairFacts) {
			f.changeAnswers(func(t *cluster.Topic) { t.Partitions[0].Leader, t.Partitions[0].ISR = cluster.NoBroker, brokers{2} })
		}, known(4, 8, cluster.NoBroker, 2), nil},
		"it was offline and annotated": {func(f *repairFacts) {
			f.changeAnswers(func(t *cluster.Topic) {
				t.Partitions[0].Leader, t.Partitions[0].ISR, t.Partitions[0].Annotated = cluster.NoBroker, brokers{2}, true
			})
		}, lost(known(4, 8, cluster.NoBroker, 2)), []string{"may have lost its data", "queued is forgotten"}},
		"its ISR was empty": {func(f *repairFacts) {
			f.changeAnswers(func(t *cluster.Topic) { t.Partitions[0].Leader, t.Partitions[0].ISR = cluster.NoBroker, nil })
		}, known(4, 8, cluster.NoBroker), []string{"No replica of these is in sync"}},
		"nobody knows it": {func(f *repairFacts) { clear(f.answers) }, unknown, []string{"No node knows their state"}},
		"only the controller knows that it had one": {func(f *repairFacts) {
			clear(f.stored.DamagedStates)
			f.changeAnswers(func(t *cluster.Topic) { t.Partitions[0] = unserved(0, 1, 2) })
			f.reported[0] = true
		}, unknown, []string{"No node knows their state"}},
		"nobody heard of an earlier repair": {func(f *repairFacts) { f.stored.RepairedEpoch = 100_004 }, known(100_006, 8, 1, 1, 2), nil},
		"nobody heard of a recovery":        {func(f *repairFacts) { f.controllerEpoch = 100_001 }, cluster.PartitionState{Leader: 1, LeaderEpoch: 200_001, PartitionEpoch: 8, ControllerEpoch: 100_001, ISR: brokers{1, 2}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := healthy()
			f.damageState(0)
			c.arrange(f)
			r, err := planRepair(f)
			require.NoError(t, err)
			assert.Nil(t, r.Assignment)
			require.Len(t, r.States, 1)
			assert.Equal(t, c.want, r.States[0].PartitionState)
			assert.Equal(t, c.want.LostStorage != "" || len(c.want.ISR) == 0, r.States[0].NeedsUnclean)
			assert.Equal(t, []cluster.Partition{{PartitionState: c.want}}, r.write.States)
			assert.Equal(t, c.want.LeaderEpoch, r.write.RepairedEpoch)
			requireRisks(t, r, c.risks...)
		})
	}
}

func TestATopicsNodeIsRebuiltWithItsOneIDAndEveryReplica(t *testing.T) {
	var none cluster.TopicID
	whole := []brokers{{1, 2}, {2, 3}}
	for name, c := range map[string]struct {
		arrange func(*repairFacts)
		want    []brokers
		risks   []string
	}{
		"unparsable":             {func(f *repairFacts) { f.damageNode(metastore.Unparsable, none) }, whole, nil},
		"unparsable and Kafka's": {func(f *repairFacts) { f.damageNode(metastore.Unparsable, none); f.stored.KeptID = none }, whole, nil},
		"too few partitions":     {func(f *repairFacts) { f.damageNode(metastore.TooFewPartitions, ownID, brokers{2, 1}) }, []brokers{{2, 1}, {2, 3}}, nil},
		"too few, and a replica left out": {func(f *repairFacts) {
			f.damageNode(metastore.TooFewPartitions, ownID, brokers{4, 2})
		}, []brokers{{4, 2, 1}, {2, 3}}, nil},
		"another id, and nobody runs": {func(f *repairFacts) { f.damageNode(metastore.WrongID, otherID, whole...); clear(f.answers) }, whole, nil},
		"a copy of a larger topic's": {func(f *repairFacts) {
			f.damageNode(metastore.WrongID, otherID, brokers{7}, brokers{8}, brokers{9})
		}, whole, nil},
		"another id than the controller knows": {func(f *repairFacts) {
			f.stored.ID, f.stored.KeptID, f.reported[metastore.WholeTopic] = otherID, none, true
		}, whole, nil},
		"no id, and no copy of it": {func(f *repairFacts) { f.stored.ID, f.stored.KeptID = none, none }, whole, nil},
		"another topic's id, copy and all": {func(f *repairFacts) {
			f.stored.ID, f.stored.KeptID, f.idOwner = otherID, otherID, "u"
		}, whole, nil},
		"the nodes lag behind a move": {func(f *repairFacts) {
			f.stored.Partitions[1] = served(1, 7, nil, 4)
			f.damageNode(metastore.Unparsable, none)
		}, []brokers{{1, 2}, {2, 3, 4}}, []string{"before their last change"}},
		"a partition between others never had a leader": {func(f *repairFacts) {
			f.loseState(0)
			f.damageNode(metastore.Unparsable, none)
			f.changeAnswers(func(t *cluster.Topic) { t.Partitions = t.Partitions[1:] })
		}, []brokers{{2, 3}, {2, 3}}, []string{"never had a leader"}},
		"ephemeral": {func(f *repairFacts) { f.damageNode(metastore.EphemeralTopic, ownID, whole...) }, whole, []string{"missing for a moment"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := healthy()
			c.arrange(f)
			r, err := planRepair(f)
			require.NoError(t, err)
			require.NotNil(t, r.Assignment)
			assert.Equal(t, ownID, r.write.ID)
			var lists []brokers
			for _, a := range r.write.Assignments {
				lists = append(lists, a.Replicas)
			}
			assert.Equal(t, c.want, lists)
			assert.Equal(t, &RepairedAssignment{r.Assignment.Cause, ownID, r.write.Assignments}, r.Assignment)
			assert.Empty(t, r.States)
			requireRisks(t, r, c.risks...)
		})
	}
}

func TestARepairKeepsARunningMove(t *testing.T) {
	f := healthy()
	f.changeAnswers(func(t *cluster.Topic) {
		t.Partitions[1].Assignment = cluster.Assignment{Replicas: brokers{4, 2, 3}, Adding: brokers{4}, Removing: brokers{3}}
	})
	f.stored.Partitions[1].ISR = brokers{3, 5}
	f.damageNode(metastore.Unparsable, cluster.TopicID{})
	r, err := planRepair(f)
	require.NoError(t, err)
	assert.Equal(t, cluster.Assignment{Replicas: brokers{4, 2, 5, 3}, Adding: brokers{4}, Removing: brokers{3}}, r.write.Assignments[1])
}

func TestACopiedTopicThatWasNeverServedGetsANewID(t *testing.T) {
	f := healthy()
	f.loseState(0)
	f.loseState(1)
	clear(f.answers)
	f.stored.KeptID, f.idOwner = cluster.TopicID{}, "u"
	r, err := planRepair(f)
	require.NoError(t, err)
	assert.Equal(t, freshID, r.Assignment.ID)
	assert.Empty(t, r.States)
}

func TestARepairThatWouldGuessIsRefused(t *testing.T) {
	var none cluster.TopicID
	for want, arrange := range map[string]func(*repairFacts){
		"no registered node knows its replicas": func(f *repairFacts) {
			f.stored.Partitions = nil
			f.damageNode(metastore.Unparsable, none)
			clear(f.answers)
		},
		"knows the replicas of partition 1": func(f *repairFacts) {
			f.damageNode(metastore.TooFewPartitions, ownID, brokers{1, 2})
			clear(f.answers)
		},
		"knows the replicas of partition 0": func(f *repairFacts) {
			f.damageNode(metastore.WrongID, otherID, brokers{7}, brokers{2, 3})
			f.changeAnswers(func(t *cluster.Topic) { t.Partitions = slices.Delete(t.Partitions, 0, 1) })
		},
		"the nodes disagree": func(f *repairFacts) {
			f.damageNode(metastore.Unparsable, none)
			f.stored.KeptID, f.answers[3] = none, cluster.Topic{ID: otherID}
		},
		"belongs to topic u": func(f *repairFacts) { clear(f.answers); f.idOwner = "u" },
		"no room to raise it": func(f *repairFacts) {
			f.damageState(0)
			f.answers[1].Partitions[0].LeaderEpoch = metastore.HighestEpoch
		},
	} {
		f := healthy()
		arrange(f)
		_, err := planRepair(f)
		assert.ErrorContains(t, err, want)
	}
}

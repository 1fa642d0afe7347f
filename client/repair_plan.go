package client

import (
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// repairFacts is all that a repair is decided from.
type repairFacts struct {
	// stored includes the partitions that the topic's node does not list.
	stored          *metastore.StoredTopic
	controllerEpoch cluster.ControllerEpoch
	// reported has what the active controller says is quarantined: partitions, or
	// [metastore.WholeTopic].
	reported map[cluster.PartitionID]bool
	// answers has the topic as each node knows it, for the nodes that do.
	answers map[cluster.BrokerID]cluster.Topic
	// brokers lists the registered nodes that can hold replicas.
	brokers []cluster.BrokerID
	// idOwner is the topic that the stored id belongs to, if that was in doubt.
	idOwner string
	// freshID is for a topic that needs an id and has never had one.
	freshID cluster.TopicID
}

// knownIDs returns the ids under which the nodes know a topic of this name.
func (f *repairFacts) knownIDs() (ids []cluster.TopicID) {
	for _, node := range slices.Sorted(maps.Keys(f.answers)) {
		if id := f.answers[node].ID; !id.IsZero() && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// wasServed reports whether the store shows that partition p has had a state.
func (f *repairFacts) wasServed(p cluster.PartitionID) bool {
	return int(p) < len(f.stored.Partitions) && f.stored.Partitions[p].HasState() || f.stored.DamagedStates[p] != nil
}

func (f *repairFacts) anyServed() bool {
	return slices.ContainsFunc(f.stored.Partitions, func(p cluster.Partition) bool { return f.wasServed(p.ID) })
}

// repairPlan is a repair that is being decided.
type repairPlan struct {
	*repairFacts
	Repair
	id cluster.TopicID
	// known is the newest that any node knows of each partition, under id.
	known map[cluster.PartitionID]cluster.Partition
	// highest is the highest leader epoch of any partition. It is the best guide to
	// that of a partition which nobody knows.
	highest cluster.LeaderEpoch
}

// planRepair decides a repair. It leaves alone whatever is valid.
func planRepair(facts *repairFacts) (_ *Repair, err error) {
	r := &repairPlan{repairFacts: facts, Repair: Repair{Topic: facts.stored.Name, States: []RepairedState{}, Risks: []RepairRisk{}}}
	if r.id, err = facts.topicID(); err != nil {
		return nil, err
	}
	r.known = map[cluster.PartitionID]cluster.Partition{}
	for _, node := range slices.Sorted(maps.Keys(facts.answers)) {
		for _, p := range r.answerOf(node) {
			if held, ok := r.known[p.ID]; usable(&p) && (!ok || compareNewestFirst(p, held) < 0) {
				r.known[p.ID], r.highest = p, max(r.highest, p.LeaderEpoch)
			}
		}
	}
	for _, p := range facts.stored.Partitions {
		r.highest = max(r.highest, p.LeaderEpoch)
	}
	assignments, err := r.planAssignment()
	if err == nil {
		err = r.planStates(assignments)
	}
	if err != nil {
		return nil, err
	}
	if !r.Needed() && len(facts.reported) > 0 {
		r.risk("The controller's last report says that the topic is quarantined. If that lasts, " +
			"the cause is one that neither the store nor the nodes show. 'regent status' gives it, and the node to correct by hand.")
	}
	r.write.Name, r.write.Read, r.write.ID = r.Topic, facts.stored, r.id
	return &r.Repair, nil
}

// answerOf returns the partitions that a node knows, unless they are those of
// another topic that had the same name.
func (r *repairPlan) answerOf(node cluster.BrokerID) []cluster.Partition {
	if t := r.answers[node]; t.ID.IsZero() || t.ID == r.id {
		return t.Partitions
	}
	return nil
}

// risk adds partitions to the risk with the given text.
func (r *repairPlan) risk(text string, partitions ...cluster.PartitionID) {
	i := slices.IndexFunc(r.Risks, func(risk RepairRisk) bool { return risk.Text == text })
	if i < 0 {
		i, r.Risks = len(r.Risks), append(r.Risks, RepairRisk{Text: text})
	}
	r.Risks[i].Partitions = append(r.Risks[i].Partitions, partitions...)
}

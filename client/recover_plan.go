package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// checkSaved refuses saved metadata that no cluster could have had.
func checkSaved(m *cluster.Metadata) error {
	names := map[string]bool{}
	for _, t := range m.Topics {
		switch err := cluster.ValidateTopicName(t.Name); {
		case err != nil:
			return err
		case names[t.Name]:
			return fmt.Errorf("topic %s is listed twice", t.Name)
		case t.ID.IsZero() || len(t.Partitions) == 0:
			return fmt.Errorf("topic %s needs its id and its partitions", t.Name)
		}
		names[t.Name] = true
		for i, p := range t.Partitions {
			err := cluster.ValidateReplicas(p.Replicas)
			switch {
			case err != nil:
			case p.ID < 0 || p.ID >= cluster.MaxRequestPartitions || i > 0 && p.ID <= t.Partitions[i-1].ID:
				err = errors.New("its number is out of range or out of order")
			case len(p.ISR) == 0 && p.Leader == cluster.NoBroker:
				// It has no state, or an old Kafka removed the last member of its ISR.
			case cluster.ValidateReplicas(p.ISR) != nil || !within(p.ISR, p.Replicas):
				err = fmt.Errorf("its ISR %v must list one or more of its replicas", p.ISR)
			}
			if err != nil {
				return fmt.Errorf("partition %s-%d: %w", t.Name, p.ID, err)
			}
		}
	}
	return nil
}

func within(some, all []cluster.BrokerID) bool {
	return !slices.ContainsFunc(some, func(id cluster.BrokerID) bool { return !slices.Contains(all, id) })
}

// raise returns the margin above the higher of two epochs.
func raise[E ~int32](a, b E, margin int32) (E, error) { return metastore.RaiseEpoch(max(a, b), margin) }

// backup is a restored store as it was read.
type backup struct {
	clusterID string
	epoch     cluster.ControllerEpoch
	topics    []*metastore.StoredTopic
}

// recoveryPlan decides what a cluster becomes, from a backup and what the brokers knew.
type recoveryPlan struct {
	margin int32
	writes metastore.Recovery
	result Recovered
}

func planRecovery(b backup, saved *cluster.Metadata, margin int32) (*recoveryPlan, error) {
	if saved.ClusterID != b.clusterID && (saved.ClusterID != "" || len(saved.Topics) > 0) {
		return nil, fmt.Errorf("the saved metadata is of cluster %.40q, and the store holds %q", saved.ClusterID, b.clusterID)
	}
	epoch, err := raise(b.epoch, saved.ControllerEpoch, margin)
	if err != nil {
		return nil, err
	}
	plan := &recoveryPlan{
		margin: margin,
		writes: metastore.Recovery{ControllerEpoch: epoch, ProducerIDBlocks: margin},
		result: Recovered{ControllerEpoch: epoch, Added: []string{}, Changed: []cluster.TopicPartition{}, Unconfirmed: []string{}},
	}
	stored, topics := map[string]*metastore.StoredTopic{}, map[string]cluster.Topic{}
	for _, t := range b.topics {
		stored[t.Name], topics[t.Name] = t, cluster.Topic{Name: t.Name}
	}
	for _, t := range saved.Topics {
		topics[t.Name] = t
	}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		if err := plan.addTopic(stored[name], topics[name]); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// addSettings gives the topics that the backup lacks the settings that were saved with them.
func (r *recoveryPlan) addSettings(saved map[string]cluster.Settings) error {
	r.writes.Settings = saved
	for _, name := range r.result.Added {
		if len(saved[name]) == 0 {
			continue
		}
		if err := cluster.ValidateSettings(cluster.Entity{Type: cluster.TopicEntity, Name: name}, saved[name], nil); err != nil {
			return fmt.Errorf("the saved settings of topic %s: %w", name, err)
		}
		r.result.Configured = append(r.result.Configured, name)
	}
	return nil
}

// refuseUnreadable returns an error for damage that hides what the backup held.
// A recovery writes over all other damage.
func refuseUnreadable(d *metastore.Damage) error {
	if d != nil && (d.Kind == metastore.Unparsable || d.Kind == metastore.ExhaustedEpoch || d.Kind == metastore.EphemeralFolder) {
		return fmt.Errorf("%s cannot be read, so correct or remove it first: %w", d.Subject, d.Cause)
	}
	return nil
}

// fillLostPages gives the partitions of a damaged page the replicas that the brokers knew.
func fillLostPages(t *metastore.StoredTopic, saved cluster.Topic) error {
	if t.Damage == nil || t.Damage.Kind != metastore.LostPage {
		return nil
	}
	for _, p := range saved.Partitions {
		if int(p.ID) < len(t.Partitions) && len(t.Partitions[p.ID].Replicas) == 0 {
			t.Partitions[p.ID].Assignment = p.Assignment
		}
	}
	if i := slices.IndexFunc(t.Partitions, func(p cluster.Partition) bool { return len(p.Replicas) == 0 }); i >= 0 {
		return fmt.Errorf("%s cannot be read, and the saved metadata lacks its partition %s-%d: %w", t.Damage.Subject, t.Name, i, t.Damage.Cause)
	}
	return nil
}

// addTopic plans one topic. stored is nil if the backup lacks it, and saved has
// only a name if the brokers did not know it.
func (r *recoveryPlan) addTopic(stored *metastore.StoredTopic, saved cluster.Topic) error {
	if stored != nil {
		if err := refuseUnreadable(stored.Damage); err != nil {
			return err
		}
	}
	w := metastore.TopicRewrite{Name: saved.Name, Read: stored, ID: saved.ID, SingleOwner: saved.SingleOwner()}
	switch {
	case len(saved.Partitions) == 0:
		r.result.Unconfirmed = append(r.result.Unconfirmed, saved.Name)
		w.ID = cmp.Or(stored.KeptID, stored.ID)
	case stored != nil && !stored.ID.IsZero() && stored.ID != saved.ID:
		r.writes.Replaced, w.Read = append(r.writes.Replaced, stored), nil
		fallthrough
	case stored == nil:
		r.result.Added = append(r.result.Added, saved.Name)
	}

	var before []cluster.Partition
	if w.Read != nil {
		before, w.SingleOwner = w.Read.Partitions, w.Read.SingleOwner()
		if err := fillLostPages(w.Read, saved); err != nil {
			return err
		}
	}
	for i, p := range overlay(before, saved.Partitions) {
		tp := cluster.TopicPartition{Topic: saved.Name, Partition: p.ID}
		// A partition with no state in the backup may have had leaders since.
		old := cluster.Partition{PartitionState: cluster.PartitionState{Leader: cluster.NoBroker}}
		if i < len(before) {
			if err := refuseUnreadable(w.Read.DamagedStates[p.ID]); err != nil {
				return err
			}
			old = before[i]
		}
		if !old.HasState() {
			old.ISR = p.Replicas
		}
		next, err := r.recoverState(old.PartitionState, &p)
		if err != nil {
			return fmt.Errorf("%v: leader %w", tp, err)
		}
		if w.Read != nil && (!sameBrokers(old.ISR, next.ISR) || !slices.Equal(old.Replicas, p.Replicas)) {
			r.result.Changed = append(r.result.Changed, tp)
		}
		if len(saved.Partitions) > 0 {
			w.Assignments = append(w.Assignments, p.Assignment)
		}
		w.States = append(w.States, cluster.Partition{ID: p.ID, PartitionState: metastore.Unleased(next, w.SingleOwner)})
	}
	r.result.Partitions += len(w.States)
	r.writes.Topics = append(r.writes.Topics, w)
	return nil
}

// overlay returns all of a topic's partitions: the saved ones, and without a state
// the others that the backup lists or that lie between them.
func overlay(backup, saved []cluster.Partition) (all []cluster.Partition) {
	for _, p := range backup {
		if len(p.Replicas) > 0 {
			all = append(all, cluster.Partition{ID: p.ID, Assignment: p.Assignment})
		}
	}
	for _, p := range saved {
		// Metadata leaves out a partition that never had a leader, and so has no data.
		for len(all) <= int(p.ID) {
			all = append(all, cluster.Partition{ID: cluster.PartitionID(len(all)), Assignment: cluster.Assignment{Replicas: p.Replicas}})
		}
		all[p.ID] = p
	}
	return all
}

func sameBrokers(a, b []cluster.BrokerID) bool { return within(a, b) && within(b, a) }

// recoverState returns the saved state, or else the backup's, with raised epochs.
func (r *recoveryPlan) recoverState(old cluster.PartitionState, saved *cluster.Partition) (next cluster.PartitionState, err error) {
	if next = old; saved.HasState() {
		next = cluster.PartitionState{Leader: saved.Leader, LeaderEpoch: saved.LeaderEpoch, ISR: saved.ISR, Recovering: saved.Recovering}
		if !slices.Contains(next.ISR, next.Leader) {
			next.Leader = cluster.NoBroker
		}
		if next.Leader == cluster.NoBroker && sameBrokers(old.ISR, next.ISR) {
			next.LostStorage = old.LostStorage // Metadata does not carry it.
		}
	}
	next.ControllerEpoch = r.result.ControllerEpoch
	next.LeaderEpoch, err = raise(old.LeaderEpoch, next.LeaderEpoch, r.margin)
	return next, err
}

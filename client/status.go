package client

import (
	"context"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/health"
)

// Status is a [Description] of the whole cluster, with only the partitions that
// need attention.
type Status struct {
	ClusterID string `json:"cluster_id"`
	// Controller is [cluster.NoBroker] if there is none.
	Controller      cluster.BrokerID         `json:"controller"`
	ControllerEpoch cluster.ControllerEpoch  `json:"controller_epoch"`
	Brokers         []Broker                 `json:"brokers"`
	Topics          int                      `json:"topics"`
	Partitions      int                      `json:"partitions"`
	Offline         []cluster.TopicPartition `json:"offline"`
	UnderReplicated []cluster.TopicPartition `json:"under_replicated"`
	Moving          []cluster.TopicPartition `json:"moving"`
	// Unowned lists those of Offline that are shards of single-owner topics.
	Unowned []cluster.TopicPartition `json:"unowned,omitempty"`
	// UnderMinimum lists the partitions with fewer replicas in sync than their min.insync.replicas,
	// which take no writes.
	UnderMinimum []cluster.TopicPartition `json:"under_minimum,omitempty"`
	// SharingRack lists the partitions with two replicas in one rack and none in another.
	SharingRack []cluster.TopicPartition `json:"sharing_rack,omitempty"`
	// Deleting names the topics whose deletion has not finished.
	Deleting []string `json:"deleting"`
	// Quarantined names the topics that need [Client.Repair], in whole or in part.
	Quarantined []string       `json:"quarantined,omitempty"`
	Report      cluster.Report `json:"report"`
}

// Status sums up the cluster. It reads every partition, as [Client.Describe] does.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	d, err := c.Describe(ctx)
	if err != nil {
		return nil, err
	}
	return d.Status(), nil
}

// Status sums up the brokers and the topics that were read.
func (d *Description) Status() *Status {
	s := &Status{
		ClusterID: d.ClusterID, Controller: d.Controller, ControllerEpoch: d.ControllerEpoch,
		Brokers: d.Brokers, Topics: len(d.Topics), Deleting: []string{}, Quarantined: d.Quarantined, Report: d.Report,
		Offline: d.where(Offline), UnderReplicated: d.where(UnderReplicated), Moving: d.where(Moving),
	}
	s.UnderMinimum = d.whereAtMinimum(func(p *cluster.Partition, minISR int) bool {
		return p.SingleOwner == nil && p.HasState() && liveInSync(p) < minISR
	})
	s.Unowned = d.where(func(p *cluster.Partition) bool { return p.SingleOwner != nil && Offline(p) })
	s.SharingRack = d.sharingRack()
	for _, t := range d.Topics {
		s.Partitions += len(t.Partitions)
		if t.Deleting {
			s.Deleting = append(s.Deleting, t.Name)
		}
	}
	return s
}

func (d *Description) sharingRack() []cluster.TopicPartition {
	var live []cluster.Broker
	for _, b := range d.Brokers {
		if b.Live {
			live = append(live, b.Broker)
		}
	}
	racks, rackOf := health.CountRacks(live), func(id cluster.BrokerID) string { return d.brokers[id].Rack }
	return d.where(func(p *cluster.Partition) bool { return health.SharesRack(p.Target(), rackOf, racks) })
}

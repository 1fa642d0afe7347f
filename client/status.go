package client

import (
	"context"

	"github.com/regent/regent/cluster"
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
	s := &Status{
		ClusterID: d.ClusterID, Controller: d.Controller, ControllerEpoch: d.ControllerEpoch,
		Brokers: d.Brokers, Topics: len(d.Topics), Deleting: []string{}, Quarantined: d.Quarantined, Report: d.Report,
		Offline: d.where(Offline), UnderReplicated: d.where(UnderReplicated), Moving: d.where(Moving),
	}
	for _, t := range d.Topics {
		s.Partitions += len(t.Partitions)
		if t.Deleting {
			s.Deleting = append(s.Deleting, t.Name)
		}
	}
	return s, nil
}

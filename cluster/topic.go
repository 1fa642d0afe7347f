package cluster

import (
	"encoding/base64"
	"fmt"
	"io"
)

// TopicID tells a topic from any other that had, or will have, its name. The
// zero value means none.
type TopicID [16]byte

// NewTopicID draws an id from random. It avoids the values that Kafka reserves
// and those whose text would read as a command-line flag.
func NewTopicID(random io.Reader) (TopicID, error) {
	for range 64 {
		var id TopicID
		if _, err := io.ReadFull(random, id[:]); err != nil {
			return TopicID{}, fmt.Errorf("draw a topic id: %w", err)
		}
		if !id.IsZero() && id != (TopicID{15: 1}) && id.String()[0] != '-' {
			return id, nil
		}
	}
	return TopicID{}, fmt.Errorf("draw a topic id: the source of randomness gives only reserved values")
}

// IsZero reports whether id stands for no id.
func (id TopicID) IsZero() bool { return id == TopicID{} }

// String returns Kafka's form: 22 characters of URL-safe base64.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText returns the form that String does.
func (id TopicID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads the form that String returns.
func (id *TopicID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("topic id %.40q is not 22 characters of URL-safe base64", text)
	}
	*id = TopicID(raw)
	return nil
}

// Topic is a topic with all of its partitions, or those that a message is
// about, in ascending order.
type Topic struct {
	Name       string      `json:"name"`
	ID         TopicID     `json:"id"`
	Partitions []Partition `json:"partitions"`
}

// Metadata is a node's view of the cluster.
type Metadata struct {
	ClusterID string `json:"cluster_id"`
	// Controller is NoBroker while none is known.
	Controller      BrokerID        `json:"controller"`
	ControllerEpoch ControllerEpoch `json:"controller_epoch"`
	// Brokers is sorted by id. It includes the active controller.
	Brokers []Broker `json:"brokers"`
	// Topics is sorted by name. A partition that has never had a leader is absent.
	Topics []Topic `json:"topics"`
}

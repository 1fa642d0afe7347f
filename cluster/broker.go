package cluster

import (
	"net"
	"strconv"
	"time"
)

// BrokerID names a node. It is never negative, except for the markers below.
type BrokerID int32

const (
	// NoBroker stands for no leader, or no controller.
	NoBroker BrokerID = -1
	// LeaderDeleted as a partition's leader in an [UpdateMetadataRequest]
	// removes that partition from the metadata.
	LeaderDeleted BrokerID = -2
)

// BrokerEpoch tells one registration of a broker from the next: it is the
// creation stamp of the registration's node. Only its order means anything.
type BrokerEpoch int64

// UnknownBrokerEpoch is sent by peers that do not know a broker's epoch.
const UnknownBrokerEpoch BrokerEpoch = -1

// ControllerEpoch counts controllers. The first has epoch 1.
type ControllerEpoch int32

// ProcessID is drawn at random when a node starts, and so tells a restart from
// a renewed session. Kafka's own brokers have none.
type ProcessID string

// StorageID names the data that a broker holds. A service keeps it with that
// data, so that an emptied disk shows as a new id. Empty means not given.
type StorageID string

// DefaultListener is the listener name used unless another is configured.
const DefaultListener = "PLAINTEXT"

// Endpoint is one address at which a node serves requests.
type Endpoint struct {
	// Listener is the name that peers choose the endpoint by.
	Listener string `json:"listener"`
	// Protocol is Kafka's name for the endpoint's security: PLAINTEXT, SSL,
	// SASL_PLAINTEXT or SASL_SSL.
	Protocol string `json:"protocol"`
	Host     string `json:"host"`
	Port     int32  `json:"port"`
}

// Address returns the endpoint as host:port.
func (e Endpoint) Address() string {
	return net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
}

// Broker describes one registration of a node.
type Broker struct {
	ID        BrokerID    `json:"id"`
	Epoch     BrokerEpoch `json:"epoch"`
	Endpoints []Endpoint  `json:"endpoints"`
	Rack      string      `json:"rack,omitempty"`
	// ServiceAddress is where the service on this broker takes its own traffic.
	// Regent only passes it on.
	ServiceAddress string    `json:"service_address,omitempty"`
	Process        ProcessID `json:"process,omitempty"`
	Storage        StorageID `json:"storage,omitempty"`
	// ControllerOnly marks a candidate that is never given replicas.
	ControllerOnly bool `json:"controller_only,omitempty"`
	// Leaving marks a broker in controlled shutdown. It joins no ISR.
	Leaving bool `json:"leaving,omitempty"`
	// Features lists what the node can do beyond Kafka's protocol. It is part of
	// the registration, and does not travel between nodes.
	Features []Feature `json:"features,omitempty"`
	// FailAfter is how long a node with [FeatureHeartbeats] may be silent before it counts
	// as failed. Like Features, it does not travel between nodes.
	FailAfter time.Duration `json:"-"`
	// Capacity is its size relative to the other brokers, and zero stands for 1. LoadLimits has the
	// most load that the balancer may give it. Neither travels between nodes.
	Capacity   float64 `json:"capacity,omitempty"`
	LoadLimits Load    `json:"load_limits,omitempty"`
	// Serves lists the single-owner topics whose shards it takes. Empty means all. It does not
	// travel between nodes.
	Serves []string `json:"serves,omitempty"`
}

// Endpoint returns the endpoint of the named listener, or else the first one.
// It reports false if the broker has none.
func (b Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, e := range b.Endpoints {
		if e.Listener == listener {
			return e, true
		}
	}
	if len(b.Endpoints) == 0 {
		return Endpoint{}, false
	}
	return b.Endpoints[0], true
}

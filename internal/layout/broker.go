package layout

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/amount"
	"github.com/regent/regent/internal/jsondoc"
)

const plaintext = "PLAINTEXT"

// listeners is how a registration, and Regent's claim, give addresses.
type listeners struct {
	Endpoints []string          `json:"endpoints,omitempty"`
	Protocols map[string]string `json:"listener_security_protocol_map,omitempty"`
}

func encodeListeners(endpoints []cluster.Endpoint) listeners {
	l := listeners{Protocols: map[string]string{}}
	for _, e := range endpoints {
		e = withDefaults(e)
		l.Endpoints = append(l.Endpoints, e.Listener+"://"+e.Address())
		l.Protocols[e.Listener] = e.Protocol
		// Kafka looks a listener up in capitals, however its endpoint spells it.
		if upper := strings.ToUpper(e.Listener); l.Protocols[upper] == "" {
			l.Protocols[upper] = e.Protocol
		}
	}
	return l
}

// withDefaults names a missing protocol as Kafka did before it had a map of
// them: by the listener.
func withDefaults(e cluster.Endpoint) cluster.Endpoint {
	e.Listener = cmp.Or(e.Listener, cluster.DefaultListener)
	if upper := strings.ToUpper(e.Listener); slices.Contains([]string{"SSL", "SASL_PLAINTEXT", "SASL_SSL"}, upper) {
		e.Protocol = cmp.Or(e.Protocol, upper)
	}
	e.Protocol = cmp.Or(e.Protocol, plaintext)
	return e
}

// addresses is every way in which a registration or a claim may give addresses.
type addresses struct {
	Endpoints []string          `json:"endpoints"`
	Protocols map[string]string `json:"listener_security_protocol_map"`
	Host      *string           `json:"host"`
	Port      *portOrNone       `json:"port"`
}

// endpoints leaves out any address that cannot be dialled.
func (a addresses) endpoints() (all []cluster.Endpoint, err error) {
	for _, text := range a.Endpoints {
		e, ok := parseEndpoint(text)
		if !ok {
			return nil, &jsondoc.KindError{Name: "an endpoint", Want: "like PLAINTEXT://host:9092", Found: jsondoc.Marshal(text)}
		}
		e.Protocol = cmp.Or(a.Protocols[e.Listener], a.Protocols[strings.ToUpper(e.Listener)])
		all = append(all, withDefaults(e))
	}
	if len(all) == 0 && a.Host != nil {
		if a.Port == nil {
			return nil, errors.New(`"port" is missing`)
		}
		all = append(all, withDefaults(cluster.Endpoint{Host: strings.Trim(*a.Host, "[]"), Port: int32(*a.Port)}))
	}
	if all = slices.DeleteFunc(all, func(e cluster.Endpoint) bool { return e.Host == "" || e.Port < 0 }); len(all) == 0 {
		return nil, nil
	}
	return all, nil
}

// parseEndpoint does not use net/url, which refuses "_" in a scheme and IPv6
// without brackets. Kafka allows both.
func parseEndpoint(text string) (cluster.Endpoint, bool) {
	listener, address, _ := strings.Cut(text, "://")
	colon := strings.LastIndexByte(address, ':')
	port, err := strconv.ParseInt(address[colon+1:], 10, 32)
	if listener == "" || colon < 0 || err != nil || port > math.MaxUint16 {
		return cluster.Endpoint{}, false
	}
	return cluster.Endpoint{Listener: listener, Host: strings.Trim(address[:colon], "[]"), Port: int32(port)}, true
}

// EncodeBroker returns a registration. The id is in the node's name and the
// epoch is its creation stamp; Leaving belongs to the [BrokerRecord].
func EncodeBroker(b cluster.Broker, now time.Time) []byte {
	node := struct {
		Version int     `json:"version"`
		Host    *string `json:"host"`
		Port    int32   `json:"port"`
		listeners
		Rack           string            `json:"rack,omitempty"`
		JMXPort        int               `json:"jmx_port"`
		Timestamp      int64             `json:"timestamp,string"`
		Features       struct{}          `json:"features"`
		Process        cluster.ProcessID `json:"regent_process,omitempty"`
		Storage        cluster.StorageID `json:"regent_storage,omitempty"`
		ServiceAddress string            `json:"regent_service_address,omitempty"`
		ControllerOnly bool              `json:"regent_controller_only,omitempty"`
		RegentFeatures []cluster.Feature `json:"regent_features,omitempty"`
		FailAfter      int64             `json:"regent_fail_after_ms,omitempty"`
		Capacity       float64           `json:"regent_capacity,omitempty"`
		LoadLimits     cluster.Load      `json:"regent_load_limits,omitempty"`
		Serves         []string          `json:"regent_serves,omitempty"`
	}{
		Version: 5, Port: -1, listeners: encodeListeners(b.Endpoints), Rack: b.Rack, JMXPort: -1, Timestamp: now.UnixMilli(),
		Process: b.Process, Storage: b.Storage, ServiceAddress: b.ServiceAddress, ControllerOnly: b.ControllerOnly,
		RegentFeatures: b.Features, FailAfter: b.FailAfter.Milliseconds(), Capacity: b.Capacity, LoadLimits: b.LoadLimits, Serves: b.Serves,
	}
	for _, e := range b.Endpoints {
		if withDefaults(e).Protocol == plaintext {
			node.Host, node.Port = &e.Host, e.Port
			break
		}
	}
	return jsondoc.Marshal(node)
}

// DecodeBroker reads a registration of any version. One without an address
// that can be dialled is an error.
func DecodeBroker(id cluster.BrokerID, n coord.Node) (cluster.Broker, error) {
	var node struct {
		addresses
		Rack           string            `json:"rack"`
		Process        cluster.ProcessID `json:"regent_process"`
		Storage        cluster.StorageID `json:"regent_storage"`
		ServiceAddress string            `json:"regent_service_address"`
		ControllerOnly flag              `json:"regent_controller_only"`
		Features       []cluster.Feature `json:"regent_features"`
		FailAfter      natural           `json:"regent_fail_after_ms"`
		Capacity       float64           `json:"regent_capacity"`
		LoadLimits     cluster.Load      `json:"regent_load_limits"`
		Serves         []string          `json:"regent_serves"`
	}
	if _, err := jsondoc.Unmarshal(n.Data, jsondoc.AnyVersion, &node); err != nil {
		return cluster.Broker{}, err
	}
	endpoints, err := node.endpoints()
	if err == nil && len(endpoints) == 0 {
		err = fmt.Errorf("broker %d gives no endpoint with a host and a port", id)
	}
	return result(cluster.Broker{
		ID: id, Epoch: RegistrationEpoch(n), Endpoints: endpoints, Rack: node.Rack, Process: node.Process, Storage: node.Storage,
		ServiceAddress: node.ServiceAddress, ControllerOnly: bool(node.ControllerOnly), Features: append([]cluster.Feature(nil), node.Features...),
		FailAfter: time.Duration(node.FailAfter) * time.Millisecond, Capacity: node.Capacity, LoadLimits: node.LoadLimits,
		Serves: append([]string(nil), node.Serves...),
	}, cmp.Or(err, amount.ValidateCapacity(node.Capacity), node.LoadLimits.Validate()))
}

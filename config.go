package regent

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/controller"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/amount"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/kafkawire"
	"github.com/regent/regent/internal/schema"
)

// AutoID in [Config.ID] has the store hand out an id, from 1001. A service
// with data keeps [Node]'s ID with it, and gives that from then on.
const AutoID cluster.BrokerID = -1

// DefaultSessionTimeout is the default of [Config.SessionTimeout], and the same as Kafka's.
const DefaultSessionTimeout = 18 * time.Second

// DefaultFailAfter is the default of [Config.FailAfter].
const DefaultFailAfter = 3 * time.Second

// The bounds of [Config.FailAfter]. Below the first, ordinary delays would count as failures.
const (
	minFailAfter = 100 * time.Millisecond
	maxFailAfter = 24 * time.Hour
)

// Role says which work a node takes on.
type Role uint8

// The roles of a node.
const (
	// RoleBoth holds replicas, and runs for controller.
	RoleBoth Role = iota
	// RoleBroker holds replicas, and never runs for controller.
	RoleBroker
	// RoleController runs for controller, and is never given replicas.
	RoleController
)

func roleNames() []string { return []string{"both", "broker", "controller"} }

// String returns "both", "broker" or "controller".
func (r Role) String() string {
	if r > RoleController {
		return strconv.Itoa(int(r))
	}
	return roleNames()[r]
}

// ParseRole reads what [Role.String] returns.
func ParseRole(text string) (Role, error) {
	i := slices.Index(roleNames(), text)
	if i < 0 {
		return 0, fmt.Errorf("unknown role %.40q: use both, broker or controller", text)
	}
	return Role(i), nil
}

// Limits bounds what peers can make a node hold. Zero means the default.
//
// A request past a limit is refused with [cluster.ErrInvalidRequest] before it is
// decoded. Where Kafka's reply has no place for that, the connection is closed.
type Limits struct {
	// MaxConnections is 4,096 by default. Past it, as many again but at most 1,024
	// are kept for nodes: a client's is closed at its first request, or after 5 s.
	MaxConnections int
	// MaxRequestBytes bounds a client's request: 32 MiB by default. All large
	// requests in progress may take four times as much; more get [cluster.ErrBusy].
	MaxRequestBytes int
	// MaxNodeBytes does the same for requests between nodes, and bounds any
	// response that is read: 256 MiB by default.
	MaxNodeBytes int
	// MaxRequestPartitions bounds the partitions that one request lists:
	// 2,000,000 by default.
	MaxRequestPartitions int
	// MaxRequestNames bounds the topics, entities and settings that a client's
	// request lists: 200,000 by default.
	MaxRequestNames int
	// IdleTimeout closes a connection that sends no request: 10 minutes by default.
	IdleTimeout time.Duration
	// TransferTimeout bounds the arrival of a request that has begun, and the
	// departure of its response: 2 minutes by default.
	TransferTimeout time.Duration
}

// Config describes a node. Only Listen is required.
type Config struct {
	// ID is unique in the cluster, whatever the role, or else [AutoID].
	ID cluster.BrokerID
	// Listen is the host:port to bind. Port 0 picks a free one.
	Listen string
	// Advertise is the host:port that peers dial, if not the bound one. Port 0
	// stands for the bound port.
	Advertise string
	// ListenerName is Kafka's name for that endpoint, PLAINTEXT by default. Beside
	// Kafka's brokers, it must be the one that they use among themselves.
	ListenerName string
	// Rack has a partition's replicas placed in different racks. Give it on all brokers or on none.
	Rack string
	// Capacity is this broker's size relative to the others: 1 if zero. The balancer gives one of
	// capacity 2 twice the load.
	Capacity float64
	// LoadLimits has the most load that the balancer may give it, in the dimensions and units of
	// [broker.Member.ReportLoad].
	LoadLimits cluster.Load
	Role       Role
	// SessionTimeout is how long the store waits for a silent node before it counts as dead:
	// [DefaultSessionTimeout] if zero. A store may grant a different timeout.
	SessionTimeout time.Duration
	// FailAfter is how long this node may leave heartbeats unanswered before it counts as failed,
	// although its session has not ended. The default is SessionTimeout if that is given, and
	// otherwise [DefaultFailAfter]. A crash is noticed at once, whatever this is set to.
	FailAfter time.Duration
	// DisableFailureDetection means that this node fails only when its session ends, and watches no
	// other node. The same holds on a Transport that lacks [cluster.FeatureHeartbeats].
	DisableFailureDetection bool

	// Handler is the service. With none, the node holds no data; see [broker.Dataless].
	Handler broker.Handler
	// Topics are created if they are missing, which is safe when all nodes start together. One that
	// exists stays as it is. The node does not start if only one of the two is a single-owner topic,
	// or if they differ in their number of shards or their lease.
	Topics []cluster.NewTopic
	// Serves lists the single-owner topics whose shards this node takes. Empty means all.
	Serves []string
	// CatchUp is how long a node without a Handler keeps a live follower out of
	// the ISR.
	CatchUp time.Duration
	// ServiceAddress is where the service takes its own traffic. It reaches peers
	// and clients as [cluster.Broker.ServiceAddress].
	ServiceAddress string
	// StorageID is generated by the service when it first makes its storage, and kept with the data. A
	// broker that returns with a different one has lost its data, and is not elected until it has
	// caught up.
	StorageID cluster.StorageID
	// ClusterID is that of the cluster which the service's data belongs to. If it is
	// given, the node refuses to start on any other store, an empty one included.
	ClusterID string
	// Replicas lists what the service holds at the start, so that it is told to delete the replicas
	// that have moved away meanwhile. It needs ClusterID.
	Replicas []broker.Replica
	// Layout is the layout of a new cluster, if this node is the first to start. If it is given, the
	// node refuses a cluster that has another. Without it the node follows the store, and a new
	// cluster gets [cluster.LayoutKafka].
	Layout cluster.Layout
	// Schema declares the service's settings. Any node may take a change or give a
	// description, so give it to all.
	Schema []cluster.SettingSpec
	// ValidateSettings may refuse settings that fit the schema, before they are
	// stored. Give it to all nodes too.
	ValidateSettings cluster.SettingsValidator

	// TLS is used to listen and to dial. Only peers with a certificate signed by
	// one of its ClientCAs, or else RootCAs, are admitted.
	TLS *tls.Config
	// NodeIdentities may send every request, and AdminIdentities may change topics
	// and settings. Once any is listed, other peers may only ask questions. An
	// identity is a certificate's common name, or one of its DNS or URI names.
	NodeIdentities, AdminIdentities []string
	// AllowPlaintext permits listening beyond loopback without TLS, where anyone who
	// can connect can command the cluster.
	AllowPlaintext bool
	Limits         Limits
	// Transport replaces Kafka's protocol over TCP, and with it the five fields above.
	Transport cluster.Transport

	// NextStore is the store that the cluster may migrate to; see client.Migrate. The node connects to
	// it only when a migration begins. Both stores stay the caller's, to close after the node.
	NextStore *coord.Store

	// Controller tunes this node's work while it is the controller.
	Controller controller.Options
	// Random is the source of randomness for ids and for placement: crypto/rand if nil.
	Random io.Reader
	// Logger is silent if nil. For log/slog, see [LogTo].
	Logger hclog.Logger
}

func (c Config) withDefaults() Config {
	c.FailAfter = min(max(cmp.Or(c.FailAfter, c.SessionTimeout, DefaultFailAfter), minFailAfter), maxFailAfter)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, DefaultSessionTimeout)
	c.ListenerName = strings.ToUpper(cmp.Or(c.ListenerName, cluster.DefaultListener)) // as Kafka does
	if c.Handler == nil {
		c.Handler = broker.Dataless{CatchUp: c.CatchUp}
	}
	if c.Random == nil {
		c.Random = rand.Reader
	}
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	if c.Transport == nil {
		c.Transport = kafkawire.New(kafkawire.Config{
			TLS: c.TLS, NodeIdentities: c.NodeIdentities, AdminIdentities: c.AdminIdentities,
			Limits: kafkawire.Limits(c.Limits), Secrets: schema.SecretsOf(c.Schema), Logger: c.Logger.Named("transport"),
		})
	}
	return c
}

var (
	listenerName = regexp.MustCompile(`^[A-Za-z0-9_-]*$`)
	hostName     = regexp.MustCompile(`^[A-Za-z0-9_.:%-]*$`)
)

func (c Config) validate() error {
	identities := len(c.NodeIdentities)+len(c.AdminIdentities) > 0
	switch {
	case c.ID < AutoID:
		return fmt.Errorf("the id %d is negative", c.ID)
	case c.Role > RoleController:
		return fmt.Errorf("unknown Role %v", c.Role)
	case c.SessionTimeout < 0 || c.CatchUp < 0:
		return errors.New("neither SessionTimeout nor CatchUp can be negative")
	case c.FailAfter != 0 && (c.FailAfter < minFailAfter || c.FailAfter > maxFailAfter):
		return fmt.Errorf("FailAfter is %v, and must be from %v to %v", c.FailAfter, minFailAfter, maxFailAfter)
	case c.Layout.Validate() != nil:
		return c.Layout.Validate()
	case amount.ValidateCapacity(c.Capacity) != nil:
		return amount.ValidateCapacity(c.Capacity)
	case c.LoadLimits.Validate() != nil:
		return fmt.Errorf("LoadLimits: %w", c.LoadLimits.Validate())
	case c.FailAfter != 0 && c.DisableFailureDetection:
		return errors.New("FailAfter is set, but failure detection is disabled")
	case c.CatchUp > 0 && c.Handler != nil:
		return errors.New("CatchUp is only for a node without a Handler")
	case c.Role == RoleController && len(c.Replicas) > 0:
		return errors.New("a node with RoleController holds no Replicas")
	case !listenerName.MatchString(c.ListenerName):
		return fmt.Errorf("the listener name %.40q may only have letters, digits, '_' and '-'", c.ListenerName)
	case c.Transport != nil && (c.TLS != nil || identities || c.Limits != Limits{}):
		return errors.New("TLS, identities and Limits belong to the default transport, but Transport is set")
	case c.TLS == nil && identities:
		return errors.New("NodeIdentities and AdminIdentities need TLS")
	}
	for _, name := range c.Serves {
		if err := cluster.ValidateTopicName(name); err != nil {
			return fmt.Errorf("a name in Serves: %w", err)
		}
	}
	return cmp.Or(validateDeclared(c.Topics), c.validateAddresses(), c.Controller.Validate())
}

func (c Config) validateAddresses() error {
	host, _, err := splitAddress(c.Listen)
	if err != nil {
		return fmt.Errorf("the address to listen on: %w", err)
	}
	ip, _ := netip.ParseAddr(host)
	if c.Transport == nil && c.TLS == nil && !c.AllowPlaintext && host != "localhost" && !ip.IsLoopback() {
		return fmt.Errorf("listening on %s without TLS lets anyone who can connect command the cluster: set up TLS, or allow plaintext", c.Listen)
	}
	if c.Advertise != "" {
		if host, _, err = splitAddress(c.Advertise); err != nil {
			return fmt.Errorf("the address to advertise: %w", err)
		}
		ip, _ = netip.ParseAddr(host)
	}
	if host == "" || ip.IsUnspecified() {
		return fmt.Errorf("peers cannot dial %s: advertise an address that names this host", cmp.Or(c.Advertise, c.Listen))
	}
	return nil
}

func splitAddress(address string) (host string, port int32, err error) {
	host, digits, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(digits, 10, 16)
	if err != nil || portErr != nil || !hostName.MatchString(host) {
		return "", 0, fmt.Errorf("%.80q is not host:port", address)
	}
	return host, int32(number), nil
}

// self describes the node once it is bound.
func (c Config) self(bound string) (cluster.Broker, error) {
	_, boundPort, err := splitAddress(bound)
	if err != nil {
		return cluster.Broker{}, fmt.Errorf("the transport's address: %w", err)
	}
	// A name stays a name, since certificates are issued for it.
	host, port, err := splitAddress(cmp.Or(c.Advertise, c.Listen))
	e := cluster.Endpoint{Listener: c.ListenerName, Protocol: "PLAINTEXT", Host: host, Port: cmp.Or(port, boundPort)}
	if c.TLS != nil {
		e.Protocol = "SSL"
	}
	self := cluster.Broker{
		ID: c.ID, Endpoints: []cluster.Endpoint{e}, Rack: c.Rack, ServiceAddress: c.ServiceAddress,
		Storage: c.StorageID, ControllerOnly: c.Role == RoleController, Capacity: c.Capacity, LoadLimits: maps.Clone(c.LoadLimits),
		Serves: slices.Clone(c.Serves),
	}
	if err == nil && !c.DisableFailureDetection {
		self.FailAfter = c.FailAfter
		self.Process, err = detect.NewProcessID(c.Random)
	}
	return self, err
}

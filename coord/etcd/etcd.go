// Package etcd is the etcd backend of package coord, for etcd 3.4 and later.
//
// # Stored format
//
// A node is one key, whose value is the node's bytes. The key is the parent's
// path, a NUL and the node's name, so that a node's children are one range:
//
//	/orders          is  "/\x00orders"
//	/orders/brokers  is  "/orders\x00brokers"
//
// A node's version is the key's less one, its creation stamp is the key's
// create revision, and its owner is the key's lease. There are two more kinds
// of key. A node's key followed by a NUL holds, in decimal, the number for its
// next sequential child; for "/" that is "/\x00\x00". And each session, which
// is a lease, holds the key ROOT + "/\x01" + the lease's id in 16 hex digits.
// Every transaction compares that key, so that an expired session cannot write
// and a write with an unknown outcome can be made void.
//
// # Running etcd
//
// With authentication on, a role for the root /orders needs read and write
// permission on the prefixes "/orders\x00" and "/orders/", and on the range
// from "/\x00orders" to "/\x00orders\x01".
//
// The limits assume the defaults of --max-txn-ops and --max-request-bytes, or
// more. Turn on --auto-compaction-retention: etcd keeps every revision, and at
// its quota writes fail with [coord.ErrNoSpace], though sessions still open and
// read. Session timeouts are rounded up to whole seconds.
//
// A session uses one member at a time, and moves to another when that one
// fails or stays silent while another answers. List the members themselves:
// etcd's gRPC proxy is not supported, as it renews leases on its own and so
// keeps a dead client's session beyond its timeout.
package etcd

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
	"github.com/regent/regent/internal/hostdial"
)

// Config says where the cluster is and how to get in.
type Config struct {
	// Endpoints are host:port addresses, with or without http:// or https://.
	// The port defaults to 2379.
	Endpoints []string
	// Root is the node under which everything is kept. The default is "/".
	Root string
	// TLS, if set, is used for every connection.
	TLS *tls.Config
	// Username and Password are those of an etcd user.
	Username, Password string
	// Client, if set, takes the place of Endpoints, TLS, Username and Password,
	// and is never closed. Each session dials its own connection with the
	// client's endpoints, options and credentials. A namespace laid over the
	// client is not used: set Root.
	Client *clientv3.Client
	// Logger gets news of broken watches and of moves to another member, at
	// debug level. The default is each session's logger.
	Logger hclog.Logger
}

// String gives the store's URL, which has no credentials.
func (cfg Config) String() string {
	endpoints := cfg.Endpoints
	if cfg.Client != nil {
		endpoints = cfg.Client.Endpoints()
	}
	hosts := make([]string, len(endpoints))
	for i, endpoint := range endpoints {
		_, host := cutScheme(endpoint)
		hosts[i] = host[strings.LastIndexByte(host, '@')+1:]
	}
	return "etcd://" + strings.Join(hosts, ",") + cfg.Root
}

// GoString keeps the password out of %#v.
func (cfg Config) GoString() string { return fmt.Sprintf("etcd.Config(%q)", cfg.String()) }

// Open checks the configuration and returns the store. It does not connect.
func Open(cfg Config) (*coord.Store, error) { return open(cfg, nil) }

func open(cfg Config, resolver *net.Resolver) (*coord.Store, error) {
	switch {
	case cfg.Client != nil && (len(cfg.Endpoints) > 0 || cfg.TLS != nil || cfg.Username != "" || cfg.Password != ""):
		return nil, fmt.Errorf("%w etcd configuration: a client brings its own endpoints, TLS and credentials", coord.ErrInvalid)
	case cfg.Client != nil && cfg.Client.ActiveConnection() == nil:
		return nil, fmt.Errorf("%w etcd configuration: the client has no gRPC connection", coord.ErrInvalid)
	case cfg.Client == nil && len(cfg.Endpoints) == 0:
		return nil, fmt.Errorf("%w etcd configuration: no endpoints", coord.ErrInvalid)
	case (cfg.Username == "") != (cfg.Password == ""):
		return nil, fmt.Errorf("%w etcd credentials: give a user name and a password, or neither", coord.ErrInvalid)
	}
	d := &driver{cfg: cfg, sessions: strings.TrimSuffix(cfg.Root, "/") + "/\x01"}
	d.dialer.Resolver = resolver
	d.cfg.Root, d.cfg.Endpoints, d.cfg.TLS = "", nil, cfg.TLS.Clone()
	for _, endpoint := range cfg.Endpoints {
		addr, err := d.address(endpoint)
		if err != nil {
			return nil, err
		}
		d.cfg.Endpoints = append(d.cfg.Endpoints, addr)
	}
	for _, endpoint := range cfg.Endpoints {
		if scheme, _ := cutScheme(endpoint); scheme == "http" && d.cfg.TLS != nil {
			return nil, fmt.Errorf("%w etcd endpoint %q: it rules out the TLS that is asked for", coord.ErrInvalid, endpoint)
		}
	}
	return coord.NewStoreAt(d, cfg.Root)
}

func cutScheme(endpoint string) (scheme, rest string) {
	endpoint = strings.TrimSpace(endpoint)
	if scheme, rest, ok := strings.Cut(endpoint, "://"); ok {
		return scheme, strings.TrimSuffix(rest, "/")
	}
	return "", endpoint
}

type driver struct {
	cfg      Config
	sessions string // the prefix of their keys
	dialer   hostdial.Dialer
}

// address returns an endpoint's host:port, and turns TLS on for https.
func (d *driver) address(endpoint string) (string, error) {
	if strings.Contains(endpoint, "@") { // not echoed, as it may hold a password
		return "", fmt.Errorf("%w etcd endpoint: an address cannot hold credentials", coord.ErrInvalid)
	}
	scheme, addr := cutScheme(endpoint)
	if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
		addr += ":2379"
	}
	host, port, _ := net.SplitHostPort(addr)
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || host == "" || strings.ContainsAny(host, "/, \t\r\n") ||
		(scheme != "" && scheme != "http" && scheme != "https") {
		return "", fmt.Errorf("%w etcd endpoint %q: want host:port", coord.ErrInvalid, endpoint)
	}
	if scheme == "https" && d.cfg.TLS == nil {
		d.cfg.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	return addr, nil
}

func (d *driver) String() string { return d.cfg.String() }

func (*driver) Close() error { return nil }

func (d *driver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	if d.cfg.Logger != nil {
		cfg.Logger = d.cfg.Logger
	}
	life := driverkit.NewLife()
	newRouter := func(client *clientv3.Client) *router {
		return &router{
			life: life.Context(), client: client, probeKey: []byte(d.sessions), log: cfg.Logger,
			// A heartbeat must find another member well before its session is in doubt.
			headStart: min(max(cfg.Timeout/8, slowCall/4), slowCall),
		}
	}
	client := d.cfg.Client
	if client == nil {
		stop := context.AfterFunc(ctx, life.Close)
		var err error
		client, err = d.newClient(life.Context(), newRouter)
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			life.Close()
			return nil, readError(err)
		}
	}
	c := &conn{life: life, router: newRouter(client), log: cfg.Logger, feeds: feeds{bySpan: map[span]*feed{}}}
	if err := c.open(ctx, d.sessions, cfg.Timeout); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// newClient returns a client that is closed when life ends. It does I/O only
// if it has to log in.
func (d *driver) newClient(life context.Context, newRouter func(*clientv3.Client) *router) (*clientv3.Client, error) {
	cfg := clientv3.Config{
		Context: life, Endpoints: d.cfg.Endpoints, TLS: d.cfg.TLS,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second, // the least that gRPC allows
		DialKeepAliveTimeout: 5 * time.Second,
	}
	if !slices.ContainsFunc(d.cfg.Endpoints, proxied) { // only gRPC's own dialer goes through a proxy
		cfg.DialOptions = append(cfg.DialOptions, grpc.WithContextDialer(d.dialer.Dial))
	}
	anonymous, err := clientFor(life, cfg)
	if err != nil || d.cfg.Username == "" {
		return anonymous, err
	}

	// A client sends its old token along when it logs in again, as after a
	// restart, and etcd 3.4 then refuses for ever. So logins go without one.
	logins := newRouter(anonymous)
	login := func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if _, ok := req.(*pb.AuthenticateRequest); !ok {
			return invoke(ctx, method, req, reply, cc, opts...)
		}
		return logins.do(ctx, slowCall, func(ctx context.Context, m *member) error { return m.cc.Invoke(ctx, method, req, reply) })
	}
	cfg.Username, cfg.Password = d.cfg.Username, d.cfg.Password
	cfg.DialOptions = append(cfg.DialOptions, grpc.WithChainUnaryInterceptor(login))
	return clientFor(life, cfg)
}

// proxied reports whether HTTPS_PROXY applies to an address.
func proxied(addr string) bool {
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: addr}})
	return proxy != nil
}

func clientFor(life context.Context, cfg clientv3.Config) (*clientv3.Client, error) {
	client, err := clientv3.New(cfg)
	if err == nil {
		context.AfterFunc(life, func() { _ = client.Close() })
	}
	return client, err
}

// Package zookeeper is the ZooKeeper backend of package coord.
//
// A node is the znode of the same path under the root, with the same bytes and
// version, so ZooKeeper's own tools and Kafka can share the tree. A creation
// stamp is the znode's czxid. ZooKeeper's own /zookeeper is hidden.
//
// The server grants a session timeout of 2 to 20 of its ticks. Each heartbeat
// is a transaction that changes nothing, because only writes consult a quorum.
// The limits assume the default jute.maxbuffer or more. SASL is not supported,
// and localSessionsEnabled needs localSessionsUpgradingEnabled.
package zookeeper

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/go-zookeeper/zk"
	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/hostdial"
)

// Config says where the ensemble is and how to get in.
type Config struct {
	// Servers are host:port addresses; the port defaults to 2181. Names are
	// resolved anew for each connection, a name's addresses take turns, and
	// one live server is enough.
	Servers []string
	// Root is the znode under which everything is kept. The default is "/".
	Root string
	// TLS, if set, is used for every connection.
	TLS *tls.Config
	// Username and Password are digest credentials. With them, what is
	// created is open only to this user, and to the client certificate if TLS
	// presents one; without, it is open to anyone.
	// ZooKeeper accepts any password: a wrong one shows as [coord.ErrDenied]
	// on protected nodes.
	Username, Password string
	// Logger gets the client's messages, at debug level. The default is each
	// session's logger.
	Logger hclog.Logger
}

// String gives the store's URL, which has no credentials.
func (cfg Config) String() string { return "zk://" + strings.Join(cfg.Servers, ",") + cfg.Root }

// GoString keeps the password out of %#v.
func (cfg Config) GoString() string { return fmt.Sprintf("zookeeper.Config(%q)", cfg.String()) }

// Open checks the configuration and returns the store. It does not connect.
func Open(cfg Config) (*coord.Store, error) { return open(cfg, nil) }

func open(cfg Config, resolver *net.Resolver) (*coord.Store, error) {
	d := &driver{tls: cfg.TLS.Clone(), acl: zk.WorldACL(zk.PermAll), aclBytes: len("worldanyone"), log: cfg.Logger}
	d.dialer.Resolver = resolver
	for _, server := range cfg.Servers {
		addr, err := address(server)
		if err != nil {
			return nil, err
		}
		d.servers = append(d.servers, addr)
	}
	switch {
	case len(d.servers) == 0:
		return nil, fmt.Errorf("%w ZooKeeper configuration: no servers", coord.ErrInvalid)
	case (cfg.Username == "") != (cfg.Password == "") || strings.Contains(cfg.Username, ":"):
		return nil, fmt.Errorf("%w ZooKeeper credentials: give a user name without a colon and a password, or neither", coord.ErrInvalid)
	case hidden(cfg.Root):
		return nil, fmt.Errorf("%w root: %s belongs to ZooKeeper", coord.ErrInvalid, systemNode)
	case cfg.Username != "":
		d.auth = []byte(cfg.Username + ":" + cfg.Password)
		// The server fills in the identity, as only it knows its digestAlg.
		d.acl, d.aclBytes = zk.AuthACL(zk.PermAll), len(digestScheme+cfg.Username+":")+digestBytes
	}
	return coord.NewStoreAt(d, cfg.Root)
}

func address(server string) (string, error) {
	if strings.Contains(server, "@") { // not echoed, as it may hold a password
		return "", fmt.Errorf("%w ZooKeeper server: an address cannot hold credentials", coord.ErrInvalid)
	}
	addr := strings.TrimSpace(server)
	if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
		addr += ":" + strconv.Itoa(zk.DefaultPort)
	}
	host, port, _ := net.SplitHostPort(addr)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" || strings.ContainsAny(host, "/, \t\r\n") {
		return "", fmt.Errorf("%w ZooKeeper server %q: want host:port", coord.ErrInvalid, server)
	}
	return addr, nil
}

const (
	systemNode   = "/zookeeper"
	maxOps       = 500
	digestScheme = "digest"
	digestBytes  = 28 // SHA-1 in base 64; servers that offer longer digests also leave room for them
)

func hidden(path string) bool {
	rest, ok := strings.CutPrefix(path, systemNode)
	return ok && (rest == "" || rest[0] == '/')
}

type driver struct {
	servers  []string
	tls      *tls.Config
	auth     []byte
	acl      []zk.ACL
	aclBytes int // what the ACL adds to a create, once the server has filled it in
	log      hclog.Logger
	dialer   hostdial.Dialer
	// These say that a server was too old for such a request.
	noMultiRead, noRemoveWatches atomic.Bool
}

func (d *driver) String() string { return Config{Servers: d.servers}.String() }

func (*driver) Close() error { return nil }

func (d *driver) Dial(ctx context.Context, cfg coord.SessionConfig) (coord.Conn, error) {
	if d.log != nil {
		cfg.Logger = d.log
	}
	c := &conn{driver: d, watches: newWatches(), abandoned: map[<-chan struct{}]struct{}{}}
	var err error
	if c.link, err = openLink(ctx, d, cfg, c.watches); err != nil {
		return nil, err
	}
	if d.auth != nil {
		if err := c.read(ctx, func() error { return c.link.client.AddAuth(digestScheme, d.auth) }); err != nil {
			c.Close()
			return nil, err
		}
	}
	go c.maintainWatches()
	return c, nil
}

// server is a configured HOST:PORT and, once it has been dialed, the address that this led to.
type server struct{ name, addr string }

// connect dials the server's address or, if it has none, the next address of its name.
func (d *driver) connect(ctx context.Context, to server) (net.Conn, error) {
	sock, err := d.dialer.Dial(ctx, cmp.Or(to.addr, to.name))
	if err != nil || d.tls == nil {
		return sock, err
	}
	cfg := d.tls.Clone()
	if cfg.ServerName == "" {
		cfg.ServerName, _, _ = net.SplitHostPort(to.name)
	}
	secure := tls.Client(sock, cfg)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = sock.Close()
		return nil, explainHangUp(err)
	}
	return secure, nil
}

// explainHangUp adds the likely reasons if the server closed a new connection. It never gives one.
func explainHangUp(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		return err
	}
	return fmt.Errorf("%w; ZooKeeper hangs up while it has no quorum, and when this host already has "+
		"maxClientCnxns connections to it (60 by default)", err)
}

// limits leave room in ZooKeeper's requests of 1 MiB, beyond which it drops
// the connection.
func (d *driver) limits() coord.Limits {
	const framing = 48
	return coord.Limits{
		MaxOps: maxOps, MaxBytes: 1_040_000, MaxValue: 1_000_000,
		OpBytes: framing + d.aclBytes,
	}
}

// Package zookeeper is the ZooKeeper backend of package coord.
//
// A node is the znode of the same path under the root, with the same bytes and
// version, so ZooKeeper's own tools and Kafka can share the tree. A creation
// stamp is the znode's czxid. ZooKeeper's own /zookeeper is hidden.
//
// The server grants a session timeout of 2 to 20 of its ticks. Each heartbeat
// is a transaction that changes nothing, because only writes consult a quorum.
// The limits assume the default jute.maxbuffer or more. SASL is not supported.
package zookeeper

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/coord"
)

// Config says where the ensemble is and how to get in.
type Config struct {
	// Servers are host:port addresses; the port defaults to 2181. Names are
	// resolved anew for each connection, and one live server is enough.
	Servers []string
	// Root is the znode under which everything is kept. The default is "/".
	Root string
	// TLS, if set, is used for every connection.
	TLS *tls.Config
	// Username and Password are digest credentials. With them, what is
	// created is open to this user alone; without, it is open to anyone.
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
func Open(cfg Config) (*coord.Store, error) {
	d := &driver{tls: cfg.TLS.Clone(), acl: zk.WorldACL(zk.PermAll), log: cfg.Logger}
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
		d.acl = zk.DigestACL(zk.PermAll, cfg.Username, cfg.Password)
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

const systemNode = "/zookeeper"

func hidden(path string) bool {
	rest, ok := strings.CutPrefix(path, systemNode)
	return ok && (rest == "" || rest[0] == '/')
}

type driver struct {
	servers []string
	tls     *tls.Config
	auth    []byte
	acl     []zk.ACL
	log     hclog.Logger
	// noMultiRead says that a server has turned one down.
	noMultiRead atomic.Bool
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
		if err := c.read(ctx, func() error { return c.link.client.AddAuth("digest", d.auth) }); err != nil {
			c.Close()
			return nil, err
		}
	}
	go c.rearm()
	return c, nil
}

func (d *driver) connect(ctx context.Context, server string) (net.Conn, error) {
	if d.tls != nil {
		return (&tls.Dialer{Config: d.tls}).DialContext(ctx, "tcp", server)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", server)
}

// limits leave room in ZooKeeper's requests of 1 MiB, beyond which it drops
// the connection.
func (d *driver) limits() coord.Limits {
	const framing = 48
	return coord.Limits{
		MaxOps: 500, MaxBytes: 1_040_000, MaxValue: 1_000_000,
		OpBytes: framing + len(d.acl[0].Scheme) + len(d.acl[0].ID),
	}
}

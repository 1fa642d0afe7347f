package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/regent/regent/internal/dburl"
)

const defaultConnectTimeout = 10 * time.Second

// ignoredParameters are libpq's that pgx does not know, and would send to the
// server. They tune what this driver does by itself.
var ignoredParameters = []string{
	"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout",
	"load_balance_hosts", "sslcompression", "fallback_application_name",
}

// target is a checked [Config].
type target struct {
	// name is the store's URL up to its root, which package coord appends.
	name, root string
	hosts      []host
	config     *pgx.ConnConfig
	// The hooks are those of a borrowed pool, or nil.
	beforeConnect func(context.Context, *pgx.ConnConfig) error
	afterConnect  func(context.Context, *pgx.Conn) error
}

// host is one entry of the URL's list. The name may be a Unix socket's folder.
type host struct {
	name string
	port uint16
}

func (h host) String() string { return net.JoinHostPort(h.name, strconv.Itoa(int(h.port))) }

func (h host) isSocket() bool {
	network, _ := pgconn.NetworkAddress(h.name, h.port)
	return network == "unix"
}

func newTarget(cfg Config) (*target, error) {
	pool, err := poolConfig(cfg)
	if err != nil {
		return nil, err
	}
	t := &target{config: pool.ConnConfig, beforeConnect: pool.BeforeConnect, afterConnect: pool.AfterConnect}
	c := t.config
	inURL := c.RuntimeParams["root"]
	if cfg.Root != "" && inURL != "" && cfg.Root != inURL {
		return nil, errors.New("the URL names another root than Root does")
	}
	t.root = cmp.Or(cfg.Root, inURL)
	c.User, c.Password = cmp.Or(cfg.Username, c.User), cmp.Or(cfg.Password, c.Password)
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, defaultConnectTimeout)
	cleanParameters(c.RuntimeParams)

	var names []string
	for _, way := range ways(c) {
		if h := (host{way.Host, way.Port}); !slices.Contains(t.hosts, h) {
			t.hosts = append(t.hosts, h)
			names = append(names, strings.ReplaceAll(h.String(), "/", "%2F"))
		}
	}
	if cfg.TLS != nil {
		t.requireTLS(cfg.TLS)
	}
	t.name = "postgres://" + strings.Join(names, ",") + "/" + url.PathEscape(cmp.Or(c.Database, c.User))
	if t.root == "/" {
		t.root = ""
	}
	if t.root != "" {
		t.name += "?root="
	}
	return t, nil
}

// poolConfig's errors repeat nothing of the URL, which may hold a password.
func poolConfig(cfg Config) (*pgxpool.Config, error) {
	if cfg.Pool != nil {
		if cfg.URL != "" || cfg.TLS != nil || cfg.Username != "" || cfg.Password != "" {
			return nil, errors.New("a pool brings its own URL, TLS and credentials")
		}
		return cfg.Pool.Config(), nil
	}
	text := strings.TrimSpace(cfg.URL)
	if scheme, _, ok := strings.Cut(text, "://"); ok && !strings.Contains(scheme, "=") {
		if scheme != "postgres" && scheme != "postgresql" {
			return nil, errors.New("the URL must start with postgres:// or postgresql://")
		}
		if _, err := dburl.Parse(text); err != nil {
			return nil, err
		}
	}
	pool, err := pgxpool.ParseConfig(text)
	if bad, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		if bad.ConnString = ""; strings.Contains(bad.Error(), "keyword/value") {
			return nil, errMalformed // pgx would quote the word at which it stopped.
		}
		return nil, fmt.Errorf("the connection string: %s", strings.TrimPrefix(bad.Error(), "cannot parse ``: "))
	}
	if err == nil && hidesURL(pool.ConnConfig) {
		return nil, errMalformed
	}
	return pool, err
}

var (
	errMalformed = errors.New("the connection string is neither a URL that starts with postgres:// nor a list of KEYWORD=VALUE, " +
		"in which a value with spaces needs single quotes")
	parameterName = regexp.MustCompile(`^[\w.]+$`)
)

// hidesURL reports whether pgx has taken a URL, with any password in it, for a name. Names are
// printed, and are sent to a server, which quotes those that it does not know.
func hidesURL(c *pgx.ConnConfig) bool {
	for name := range c.RuntimeParams {
		if !parameterName.MatchString(name) {
			return true
		}
	}
	return slices.ContainsFunc([]string{c.Host, c.Database, c.User}, func(name string) bool { return strings.Contains(name, "://") })
}

func cleanParameters(params map[string]string) {
	params["application_name"] = cmp.Or(params["application_name"], params["fallback_application_name"], "regent")
	delete(params, "root")
	for _, name := range ignoredParameters {
		delete(params, name)
	}
	if params["gssencmode"] != "require" { // which the server then refuses by name
		delete(params, "gssencmode")
	}
}

// ways lists pgx's ways to connect, in order. A host has two if TLS is optional.
func ways(c *pgx.ConnConfig) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}}, c.Fallbacks...)
}

func setWays(c *pgx.ConnConfig, all []*pgconn.FallbackConfig) {
	c.Host, c.Port, c.TLSConfig, c.Fallbacks = all[0].Host, all[0].Port, all[0].TLSConfig, all[1:]
}

func (t *target) requireTLS(base *tls.Config) {
	var all []*pgconn.FallbackConfig
	for _, h := range t.hosts {
		way := &pgconn.FallbackConfig{Host: h.name, Port: h.port}
		if !h.isSocket() {
			way.TLSConfig = base.Clone()
			way.TLSConfig.ServerName = cmp.Or(base.ServerName, h.name)
			if t.config.SSLNegotiation == "direct" {
				way.TLSConfig.NextProtos = []string{"postgresql"}
			}
		}
		all = append(all, way)
	}
	setWays(t.config, all)
}

// configFor returns a configuration that leads to one address of one host.
func (t *target) configFor(ctx context.Context, to route) (*pgx.ConnConfig, error) {
	c := t.config.Copy()
	setWays(c, slices.DeleteFunc(ways(c), func(way *pgconn.FallbackConfig) bool { return host{way.Host, way.Port} != to.host }))
	c.LookupFunc = func(context.Context, string) ([]string, error) { return []string{to.address}, nil }
	if t.beforeConnect != nil {
		if err := t.beforeConnect(ctx, c); err != nil {
			return nil, err
		}
	}
	// The driver finds the primary itself, whatever target_session_attrs says.
	c.ValidateConnect = nil
	// In other modes pgx would write values into the text of a statement, or need
	// a round trip more.
	c.DefaultQueryExecMode, c.StatementCacheCapacity = pgx.QueryExecModeCacheStatement, 64
	return c, nil
}

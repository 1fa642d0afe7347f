package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/dburl"
)

// storeURL is SCHEME://HOST[:PORT][,HOST[:PORT]][/ROOT], or a database's URL.
type storeURL struct {
	scheme   string
	servers  []string
	root     string
	database *dburl.URL // without its root
}

// String shows no credentials, so a database's may not be enough to get in.
func (u storeURL) String() string {
	if u.database != nil {
		return u.rootedDatabase().String()
	}
	return u.scheme + "://" + strings.Join(u.servers, ",") + strings.TrimSuffix(u.root, "/")
}

// secret returns the whole URL, which must not be shown.
func (u storeURL) secret() string {
	if u.database != nil {
		return u.rootedDatabase().Secret()
	}
	return u.String()
}

func (u storeURL) rootedDatabase() dburl.URL {
	rooted := *u.database
	rooted.Root = u.root
	return rooted
}

// parseURL reads a store's URL in the form that goes with its scheme.
func (c Config) parseURL(raw string) (storeURL, error) {
	raw = strings.TrimSpace(raw)
	if scheme, _, ok := strings.Cut(raw, "://"); !ok || c.Databases[strings.ToLower(scheme)] == nil {
		return parseStoreURL(raw)
	}
	database, err := dburl.Parse(raw)
	if err != nil {
		return storeURL{}, fmt.Errorf("the store: %w", err)
	}
	u := storeURL{scheme: database.Scheme, servers: database.Hosts, database: &database}
	root := cmp.Or(database.Root, "/")
	database.Root = ""
	return u.withRoot(root)
}

var (
	schemeForm = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*$`)
	hostForm   = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
)

// parseStoreURL also reads Kafka's zookeeper.connect form, which has no scheme.
// Its errors repeat nothing of a URL that may hold a secret.
func parseStoreURL(raw string) (storeURL, error) {
	if strings.ContainsAny(raw, "@?") {
		return storeURL{}, errors.New("a store URL takes no credentials or options, so no '@' or '?': use --store-user and --store-password-file")
	}
	u := storeURL{scheme: "zk"}
	rest := strings.TrimSpace(raw)
	if scheme, after, ok := strings.Cut(rest, "://"); ok {
		if !schemeForm.MatchString(scheme) {
			return storeURL{}, errors.New("the store URL does not start with a scheme, as in zk://HOST:PORT/ROOT")
		}
		u.scheme, rest = strings.ToLower(scheme), after
	}
	servers, root, _ := strings.Cut(rest, "/")
	for i, server := range strings.Split(servers, ",") {
		server = strings.TrimSpace(server)
		if fault := serverFault(server); fault != "" {
			return storeURL{}, fmt.Errorf("server %d of the store URL %s; the form is SCHEME://HOST:PORT[,HOST:PORT][/ROOT]", i+1, fault)
		}
		u.servers = append(u.servers, server)
	}
	if strings.Contains(root, ",") && strings.Contains(root, ":") {
		return storeURL{}, errors.New("a store URL has its scheme once, first, and its root once, after the last server")
	}
	return u.withRoot("/" + root)
}

func (u storeURL) withRoot(root string) (storeURL, error) {
	if u.root = root; len(root) > len("//") {
		u.root = strings.TrimSuffix(root, "/")
	}
	if strings.TrimSpace(u.root) != u.root {
		return storeURL{}, errors.New("the root of the store URL ends in a space")
	}
	if err := coord.ValidatePath(u.root); err != nil {
		return storeURL{}, fmt.Errorf("the root of the store URL: %w", err)
	}
	return u, nil
}

func serverFault(server string) string {
	host, port, err := net.SplitHostPort(server)
	if err != nil { // perhaps it has no port
		if host, port, err = net.SplitHostPort(server + ":1"); err != nil {
			return "is not HOST:PORT (an IPv6 address goes in brackets)"
		}
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return "has a port that is not a number from 1 to 65535"
	}
	if host == "" {
		return "has no host"
	}
	if _, err := netip.ParseAddr(host); !hostForm.MatchString(strings.NewReplacer(":", "0", "%", "0").Replace(host)) || err != nil && !hostForm.MatchString(host) {
		return "has a host that is neither a name nor an IP address"
	}
	return ""
}

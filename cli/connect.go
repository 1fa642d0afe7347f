package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/text"
)

// storeFlags says where the store is and how to get in.
type storeFlags struct {
	// prefix starts the names of the flags for credentials.
	prefix                  string
	url, user, passwordFile string
	tls                     tlsFlags
	// embedded marks the demo's own store, which takes no password.
	embedded bool
}

func (s *storeFlags) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.url, "store", "", "the store's `URL`: SCHEME://HOST:PORT[,HOST:PORT][/ROOT], or for PostgreSQL postgres://USER@HOST:PORT/DATABASE?root=/ROOT")
	s.addCredentials(f, "store", "the store")
}

func (s *storeFlags) addCredentials(f *pflag.FlagSet, prefix, store string) {
	s.prefix = prefix
	f.StringVar(&s.user, prefix+"-user", "", "the user's `NAME` at "+store)
	f.StringVar(&s.passwordFile, prefix+"-password-file", "", "`FILE` with the password for --"+prefix+"-user (or set "+s.passwordVariable()+")")
	s.tls.addFlags(f, prefix+"-tls", store)
}

// passwordVariable has no flag, since other users can read a process's arguments.
func (s *storeFlags) passwordVariable() string { return envName(s.prefix + "-password") }

func (s *storeFlags) password() (string, error) {
	if s.embedded {
		return "", nil
	}
	password := os.Getenv(s.passwordVariable())
	if s.passwordFile != "" {
		var err error
		if password, err = readSecret(s.passwordFile); err != nil {
			return "", fmt.Errorf("--%s-password-file: %w", s.prefix, err)
		}
	}
	return password, nil
}

// readSecret's errors leave out the path, in case the secret was given in its place.
func readSecret(path string) (string, error) {
	const most = 4096
	f, err := os.Open(path)
	var data []byte
	if err == nil {
		defer func() { _ = f.Close() }()
		data, err = io.ReadAll(io.LimitReader(f, most+1))
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	if err != nil {
		return "", err
	}
	secret := strings.TrimRight(string(text.Decode(data)), "\r\n")
	if secret == "" || len(data) > most || strings.ContainsAny(secret, "\r\n\x00") {
		return "", errors.New("the file must hold one line of text")
	}
	return secret, nil
}

// storeURL parses --store.
func (a *app) storeURL() (storeURL, error) {
	if a.store.url == "" {
		return storeURL{}, usagef("no store is given: use --store or set REGENT_STORE")
	}
	u, err := a.config.parseURL(a.store.url)
	return u, asUsage(err)
}

func (a *app) openStore() (*coord.Store, error) {
	u, err := a.storeURL()
	if err != nil {
		return nil, err
	}
	return a.open(u)
}

func (a *app) open(u storeURL) (*coord.Store, error) { return a.store.openAt(u, a.config, a.logger()) }

// open returns the store at the flags' own URL.
func (s *storeFlags) open(backends Config, log hclog.Logger) (*coord.Store, error) {
	u, err := backends.parseURL(s.url)
	if err != nil {
		return nil, asUsage(err)
	}
	return s.openAt(u, backends, log)
}

func (s *storeFlags) openAt(u storeURL, backends Config, log hclog.Logger) (*coord.Store, error) {
	opener := backends.Stores[u.scheme]
	cfg := StoreConfig{Servers: u.servers, Root: u.root, Username: s.user, Logger: log}
	if u.database != nil {
		opener, cfg.URL = backends.Databases[u.scheme], u.database.Secret()
	}
	if opener == nil {
		schemes := slices.AppendSeq(slices.Collect(maps.Keys(backends.Stores)), maps.Keys(backends.Databases))
		slices.Sort(schemes)
		return nil, usagef("unknown kind of store %.40q: the URL must start with %s://", u.scheme, strings.Join(schemes, ":// or "))
	}
	var err error
	if cfg.Password, err = s.password(); err != nil {
		return nil, err
	}
	if u.database == nil && (cfg.Username == "") != (cfg.Password == "") {
		return nil, usagef("give both --%[1]s-user and a password, in --%[1]s-password-file or %s", s.prefix, s.passwordVariable())
	}
	if cfg.TLS, err = s.tls.load(cfg.Logger, u.servers...); err != nil {
		return nil, err
	}
	return opener(cfg)
}

func (a *app) connect(ctx context.Context, store *coord.Store) (*coord.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, a.connectTimeout())
	defer cancel()
	return store.Connect(ctx, coord.SessionConfig{Logger: a.logger()})
}

// withSession calls work with a session on the store at u, and then closes both.
func (a *app) withSession(ctx context.Context, u storeURL, work func(*coord.Store, *coord.Session) error) error {
	store, err := a.open(u)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	s, err := a.connect(ctx, store)
	if err != nil {
		return err
	}
	return work(store, s)
}

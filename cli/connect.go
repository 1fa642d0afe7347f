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

	"github.com/spf13/pflag"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/text"
)

// passwordVariable has no flag, since other users can read a process's arguments.
const passwordVariable = "REGENT_STORE_PASSWORD"

// storeFlags says where the store is and how to get in.
type storeFlags struct {
	url, user, passwordFile string
	tls                     tlsFlags
	// embedded marks the demo's own store, which takes no password.
	embedded bool
}

func (s *storeFlags) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.url, "store", "", "the store's `URL`: SCHEME://HOST:PORT[,HOST:PORT][/ROOT], or for PostgreSQL postgres://USER@HOST:PORT/DATABASE?root=/ROOT")
	f.StringVar(&s.user, "store-user", "", "the user's `NAME` at the store")
	f.StringVar(&s.passwordFile, "store-password-file", "", "`FILE` with that user's password (or set "+passwordVariable+")")
	s.tls.addFlags(f, "store-tls", "the store")
}

func (s *storeFlags) password() (string, error) {
	if s.embedded {
		return "", nil
	}
	password := os.Getenv(passwordVariable)
	if s.passwordFile != "" {
		var err error
		if password, err = readSecret(s.passwordFile); err != nil {
			return "", fmt.Errorf("--store-password-file: %w", err)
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

func (a *app) open(u storeURL) (*coord.Store, error) {
	opener := a.config.Stores[u.scheme]
	cfg := StoreConfig{Servers: u.servers, Root: u.root, Username: a.store.user, Logger: a.logger()}
	if u.database != nil {
		opener, cfg.URL = a.config.Databases[u.scheme], u.database.Secret()
	}
	if opener == nil {
		schemes := slices.AppendSeq(slices.Collect(maps.Keys(a.config.Stores)), maps.Keys(a.config.Databases))
		slices.Sort(schemes)
		return nil, usagef("unknown kind of store %.40q: the URL must start with %s://", u.scheme, strings.Join(schemes, ":// or "))
	}
	var err error
	if cfg.Password, err = a.store.password(); err != nil {
		return nil, err
	}
	if u.database == nil && (cfg.Username == "") != (cfg.Password == "") {
		return nil, usagef("give both --store-user and a password, in --store-password-file or %s", passwordVariable)
	}
	if cfg.TLS, err = a.store.tls.load(cfg.Logger, u.servers...); err != nil {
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

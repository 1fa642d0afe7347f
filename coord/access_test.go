package coord_test

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/internal/testserver"
)

const password = "hunter2-secret"

// connectError returns the error of a connection that cannot succeed, once an
// attempt has had the time to find out why.
func connectError(t *testing.T, store *coord.Store, why string) error {
	t.Helper()
	var err error
	for wait := 250 * time.Millisecond; wait < patience; wait *= 2 {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		_, err = store.Connect(ctx, coord.SessionConfig{})
		cancel()
		require.ErrorIs(t, err, coord.ErrUnavailable)
		if strings.Contains(err.Error(), why) {
			break
		}
	}
	require.ErrorContains(t, err, why)
	return err
}

func TestUnreachableStoreGivesOneLine(t *testing.T) {
	onRealStores(t, func(t *testing.T, kind testserver.Kind) {
		addrs := []string{testserver.FreeAddr(t), testserver.FreeAddr(t)}
		for _, a := range []access{{Servers: addrs}, {Servers: addrs, Username: "u", Password: password}} {
			err := connectError(t, open(t, kind, a), "connection refused")
			require.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Contains(t, err.Error(), addrs[0]+","+addrs[1])
			assert.NotContains(t, err.Error(), "\n")
			assert.NotContains(t, err.Error(), password)
		}
	})
}

func TestOneLiveServerIsEnough(t *testing.T) {
	onRealStores(t, func(t *testing.T, kind testserver.Kind) {
		server := testserver.Shared(t, kind)
		s := connect(t, open(t, kind, access{Servers: append([]string{testserver.FreeAddr(t)}, server.Addrs()...)}))
		name, err := s.Server(bounded(t))
		require.NoError(t, err)
		assert.Regexp(t, `^((ZooKeeper|etcd) 3\.\d+|PostgreSQL \d+)\.\d+$`, name)
		require.NoError(t, s.Close(bounded(t)))
	})
}

func TestBadConfigurationsAreRefusedWithoutTheirSecrets(t *testing.T) {
	one := []string{"127.0.0.1:1"}
	for name, a := range map[string]access{
		"no servers":     {},
		"empty server":   {Servers: []string{""}},
		"bad port":       {Servers: []string{"127.0.0.1:port"}},
		"root in server": {Servers: []string{"127.0.0.1:1/root"}},
		"user in server": {Servers: []string{"u:" + password + "@127.0.0.1:1"}},
		"relative root":  {Servers: one, Root: "orders"},
		"no user":        {Servers: one, Password: password},
	} {
		_, zkErr := zookeeper.Open(a)
		_, etcdErr := etcd.Open(etcd.Config{Endpoints: a.Servers, Root: a.Root, Password: a.Password})
		for _, err := range []error{zkErr, etcdErr} {
			require.ErrorIs(t, err, coord.ErrInvalid, name)
			assert.NotContains(t, err.Error(), password, name)
		}
	}
	_, err := etcd.Open(etcd.Config{Endpoints: []string{"http://127.0.0.1:1"}, TLS: new(tls.Config)})
	require.ErrorIs(t, err, coord.ErrInvalid)
	for _, cfg := range []any{zookeeper.Config{Password: password}, etcd.Config{Password: password}} {
		assert.NotContains(t, fmt.Sprintf("%v %+v %#v", cfg, cfg, cfg), password)
	}
}

// selfSigned returns one certificate that is its own authority and serves both ends.
func selfSigned(t *testing.T) *testserver.TLS {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	template.Subject.Organization = []string{"test"}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	files := &testserver.TLS{CertFile: save("CERTIFICATE", cert), KeyFile: save("PRIVATE KEY", pkcs8)}
	pair, err := tls.LoadX509KeyPair(files.CertFile, files.KeyFile)
	require.NoError(t, err)
	files.ClientCAFile = files.CertFile
	files.Client = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	files.Client.RootCAs.AddCert(pair.Leaf)
	return files
}

func TestTLS(t *testing.T) {
	onRealStores(t, func(t *testing.T, kind testserver.Kind) {
		files := selfSigned(t)
		server := testserver.Start(t, kind, testserver.Options{TLS: files})
		store := open(t, kind, access{Servers: server.Addrs(), TLS: files.Client})
		s := connect(t, store)
		commit(t, s, coord.CreateEphemeral("/e", nil))
		require.NoError(t, s.Close(bounded(t)))
		assert.False(t, get(t, connect(t, store), "/e").Exists)

		distrustful := open(t, kind, access{Servers: server.Addrs(), TLS: &tls.Config{RootCAs: x509.NewCertPool()}})
		_ = connectError(t, distrustful, "certificate signed by unknown authority")
	})
}

// grantRole gives the user the permissions that package etcd documents.
func grantRole(t *testing.T, addrs []string) {
	client, err := clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop()})
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	ctx := bounded(t)
	must := func(_ any, err error) { require.NoError(t, err) }
	for _, name := range []string{"root", "orders"} {
		must(client.UserAdd(ctx, name, password))
		must(client.RoleAdd(ctx, name))
		must(client.UserGrantRole(ctx, name, name))
	}
	for key, end := range map[string]string{"/orders\x00": "/orders\x01", "/orders/": "/orders0", "/\x00orders": "/\x00orders\x01"} {
		must(client.RoleGrantPermission(ctx, "orders", key, end, clientv3.PermissionType(clientv3.PermReadWrite)))
	}
	must(client.AuthEnable(ctx))
}

func TestCredentialsAreEnforced(t *testing.T) {
	onRealStores(t, func(t *testing.T, kind testserver.Kind) {
		var server *testserver.Server
		if kind == testserver.Etcd { // the default cost takes seconds under -race
			server = testserver.Start(t, kind, testserver.Options{Settings: map[string]string{"bcrypt-cost": "4"}})
			grantRole(t, server.Addrs())
		} else {
			server = testserver.Start(t, kind, testserver.Options{})
		}
		if kind == testserver.Postgres { // the other stranger is the role that needs no password
			require.NoError(t, server.SQL(t.Context(), "CREATE ROLE orders LOGIN PASSWORD '"+password+"'; ALTER DATABASE regent OWNER TO orders"))
		}
		var mu sync.Mutex
		var logged bytes.Buffer
		log := hclog.New(&hclog.LoggerOptions{Output: &logged, Mutex: &mu, Level: hclog.Trace})
		as := func(user, password string) *coord.Store {
			return open(t, kind, access{Servers: server.Addrs(), Root: "/orders", Username: user, Password: password, Logger: log})
		}

		s := connect(t, as("orders", password))
		woken := make(chan struct{}, 100)
		require.NoError(t, s.Watch(t.Context(), "/", coord.WatchChildren, func() { woken <- struct{}{} }))
		commit(t, s, coord.Create("/a", []byte("private")), coord.CreateSequential("/n-", nil))
		receive(t, woken)
		requireWorks(t, win(t, s), s, 1)
		paths := []string{"/a"}
		for i := range 1100 {
			paths = append(paths, fmt.Sprintf("/a/%d", i))
		}
		_, err := s.GetMany(bounded(t), paths)
		require.NoError(t, err)

		for _, stranger := range []*coord.Store{as("", ""), as("orders", password+"x")} {
			other, err := stranger.Connect(bounded(t), coord.SessionConfig{})
			if kind == testserver.ZooKeeper { // it checks at each node
				require.NoError(t, err)
				_, err = other.Commit(bounded(t), coord.Set("/a", nil, coord.AnyVersion))
				require.ErrorIs(t, err, coord.ErrDenied)
				_, err = other.GetMany(bounded(t), paths)
				require.ErrorIs(t, err, coord.ErrDenied)
				_, err = other.Get(bounded(t), "/a")
				require.NoError(t, other.Close(bounded(t)))
			}
			require.ErrorIs(t, err, coord.ErrDenied)
			assert.NotContains(t, err.Error(), password)
		}

		// The credentials are presented again after a reconnect.
		server.Crash()
		require.NoError(t, server.Restart())
		require.NoError(t, s.Settle(bounded(t)))
		assert.Equal(t, "private", string(get(t, s, "/a").Data))

		mu.Lock()
		defer mu.Unlock()
		assert.NotEmpty(t, logged.String())
		assert.NotContains(t, logged.String(), password)
	})
}

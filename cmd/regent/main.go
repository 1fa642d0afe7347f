// Command regent runs and operates a cluster on ZooKeeper, etcd or PostgreSQL.
// Start with "regent demo".
package main

import (
	"context"

	"github.com/regent/regent/cli"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/internal/embedetcd"
)

func main() { cli.Main(config()) }

func config() cli.Config {
	return cli.Config{
		Stores:    map[string]cli.Opener{"zk": openZooKeeper, "etcd": openEtcd},
		Databases: map[string]cli.Opener{"postgres": openPostgres, "postgresql": openPostgres},
		Embed:     embedEtcd,
	}
}

func openZooKeeper(c cli.StoreConfig) (*coord.Store, error) {
	return zookeeper.Open(zookeeper.Config{Servers: c.Servers, Root: c.Root, TLS: c.TLS, Username: c.Username, Password: c.Password, Logger: c.Logger})
}

func openEtcd(c cli.StoreConfig) (*coord.Store, error) {
	return etcd.Open(etcd.Config{Endpoints: c.Servers, Root: c.Root, TLS: c.TLS, Username: c.Username, Password: c.Password, Logger: c.Logger})
}

func openPostgres(c cli.StoreConfig) (*coord.Store, error) {
	return postgres.Open(postgres.Config{URL: c.URL, Root: c.Root, TLS: c.TLS, Username: c.Username, Password: c.Password, Logger: c.Logger})
}

func embedEtcd(ctx context.Context, c cli.EmbeddedConfig) (cli.Embedded, error) {
	cfg := embedetcd.Config{Dir: c.Dir, Listen: c.Listen}
	if c.CertFile != "" {
		cfg.Flags = []string{"--cert-file=" + c.CertFile, "--key-file=" + c.KeyFile, "--client-cert-auth", "--trusted-ca-file=" + c.CAFile}
	}
	server, err := embedetcd.Start(ctx, cfg)
	if err != nil {
		return cli.Embedded{}, err
	}
	return cli.Embedded{URL: "etcd://" + server.Addr(), Done: server.Done(), Stop: server.Close}, nil
}

// Command kv runs one node of the example key-value store, until it is interrupted.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/coord/postgres"
	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/examples/kv"
)

func main() {
	var (
		node regent.Config
		opts kv.Options
	)
	store := flag.String("store", "", "zk://HOST:PORT[,HOST:PORT][/ROOT], the same with etcd://, or postgres://USER@HOST:PORT/DATABASE?root=/ROOT")
	next := flag.String("next-store", "", "the store that the cluster may migrate to, in the same form")
	id := flag.Int("id", -1, "this node's id")
	flag.StringVar(&opts.Dir, "dir", "", "the folder for its data")
	flag.StringVar(&node.ServiceAddress, "http", "127.0.0.1:8081", "the address of its API")
	flag.StringVar(&node.Listen, "listen", "127.0.0.1:0", "the address at which the controller reaches it")
	flag.StringVar(&node.Advertise, "advertise", "", "that address as others dial it, if it differs")
	flag.DurationVar(&node.SessionTimeout, "session-timeout", 0, "how long the store waits for it when it is silent (default 18s)")
	flag.DurationVar(&node.FailAfter, "fail-after", 0, "how long it may be silent before it counts as failed (default: -session-timeout if given, else 3s)")
	flag.StringVar(&node.Rack, "rack", "", "its rack")
	flag.Float64Var(&node.Capacity, "capacity", 1, "its size beside the other nodes")
	flag.IntVar(&opts.Partitions, "partitions", kv.Partitions, "how many partitions hold keys; the same on every node, for ever")
	flag.DurationVar(&opts.MaxLag, "max-lag", 5*time.Second, "how long a follower may hold up requests")
	flag.Parse()
	if node.ID = cluster.BrokerID(*id); *id < 0 || int(node.ID) != *id || *store == "" || opts.Dir == "" || opts.MaxLag < 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: kv -store URL -id N -dir FOLDER [flags]")
		flag.PrintDefaults()
		os.Exit(2)
	}
	node.Controller.Balancer.Mode = cluster.BalancerBalance
	node.Logger = hclog.New(&hclog.LoggerOptions{Name: fmt.Sprint("kv-", *id)})
	if err := run(*store, *next, node, opts); err != nil {
		fmt.Fprintln(os.Stderr, "kv:", err)
		os.Exit(1)
	}
}

func run(url, nextURL string, cfg regent.Config, opts kv.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := openStore(url)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	if nextURL != "" {
		if cfg.NextStore, err = openStore(nextURL); err != nil {
			return err
		}
		defer func() { _ = cfg.NextStore.Close() }()
	}
	listener, err := net.Listen("tcp", cfg.ServiceAddress)
	if err != nil {
		return err
	}
	cfg.ServiceAddress = listener.Addr().String()
	opts.Transport = &http.Transport{MaxIdleConnsPerHost: opts.Partitions}
	service, err := kv.Open(opts, &cfg)
	if err != nil {
		return err
	}
	defer func() { _ = service.Close() }() // every write is on disk already

	server := &http.Server{Handler: service, ReadTimeout: time.Minute}
	defer func() { _ = server.Close() }()
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()

	node, err := regent.Start(ctx, store, cfg)
	if err != nil {
		return err
	}
	select {
	case <-node.Done():
		return node.Err()
	case err = <-served:
	case <-ctx.Done():
	}
	leaving, cancel := context.WithTimeout(context.Background(), 2*cmp.Or(cfg.SessionTimeout, regent.DefaultSessionTimeout))
	defer cancel()
	_, shutdownErr := node.Shutdown(leaving) // hands its partitions over
	return errors.Join(err, shutdownErr)
}

func openStore(url string) (*coord.Store, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	servers, root, _ := strings.Cut(rest, "/")
	switch scheme {
	case "zk":
		return zookeeper.Open(zookeeper.Config{Servers: strings.Split(servers, ","), Root: "/" + root})
	case "etcd":
		return etcd.Open(etcd.Config{Endpoints: strings.Split(servers, ","), Root: "/" + root})
	case "postgres", "postgresql":
		return postgres.Open(postgres.Config{URL: url})
	}
	return nil, errors.New("the store's URL must start with zk://, etcd:// or postgres://")
}

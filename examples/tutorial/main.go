// Command tutorial hands out unique tickets. docs/tutorial.md builds it step by step.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
)

func runNode(ctx context.Context, store *coord.Store, id cluster.BrokerID) error {
	cfg := regent.Config{ID: id, Listen: "127.0.0.1:0"}
	server, err := serve(&cfg)
	if err != nil {
		return err
	}
	defer func() { _ = server.Close() }()
	node, err := regent.Start(ctx, store, cfg)
	if err != nil {
		return err
	}
	fmt.Println("node", id, "serves on", cfg.ServiceAddress)
	select {
	case <-node.Done():
		return node.Err()
	case <-ctx.Done():
		_, err := node.Shutdown(context.Background())
		return err
	}
}

func printTicket(ctx context.Context, store *coord.Store) error {
	c, err := client.Connect(ctx, store, client.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	ticket, err := take(ctx, c, cluster.TopicPartition{Topic: "tickets", Partition: 0})
	if err == nil {
		fmt.Println(ticket)
	}
	return err
}

func main() {
	address := flag.String("etcd", "127.0.0.1:2379", "the store's address")
	id := flag.Int("node", -1, "run the node with this id; without it, take a ticket")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := etcd.Open(etcd.Config{Endpoints: []string{*address}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	if *id >= 0 {
		err = runNode(ctx, store, cluster.BrokerID(*id))
	} else {
		err = printTicket(ctx, store)
	}
	if err != nil {
		log.Fatal(err)
	}
}

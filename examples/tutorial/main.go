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

	"github.com/regent/regent/client"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/shard"
)

func main() {
	address := flag.String("etcd", "127.0.0.1:2379", "the store's address")
	queue := flag.String("take", "", "take a ticket for this queue; without it, run the service")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	store, err := etcd.Open(etcd.Config{Endpoints: []string{*address}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	if *queue == "" {
		err = shard.Run(ctx, store, config, issue)
	} else {
		err = printTicket(ctx, store, *queue)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func printTicket(ctx context.Context, store *coord.Store, queue string) error {
	c, err := client.Connect(ctx, store, client.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	ticket, err := take(ctx, c, queue)
	if err == nil {
		fmt.Println(ticket)
	}
	return err
}

// Command quickstart runs one node, and prints the roles that it is given.
package main

import (
	"context"
	"log"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/coord/etcd"
)

func main() {
	store, err := etcd.Open(etcd.Config{Endpoints: []string{"127.0.0.1:2379"}})
	if err != nil {
		log.Fatal(err)
	}
	service := broker.HandlerFunc(func(_ context.Context, u broker.Update) {
		for _, c := range u.Changes {
			log.Println(c.Kind, c.TopicPartition, "at leader epoch", c.LeaderEpoch)
		}
	})
	node, err := regent.Start(context.Background(), store, regent.Config{ID: 1, Listen: "127.0.0.1:0", Handler: service})
	if err != nil {
		log.Fatal(err)
	}
	log.Println("node 1 has joined")
	<-node.Done()
	log.Fatal(node.Err())
}

package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/regenttest"
)

func Example() {
	ctx := context.Background()
	store := memory.New()
	defer func() { _ = store.Close() }()
	node, err := regent.Start(ctx, store, regent.Config{ID: 1, Listen: "127.0.0.1:0", ServiceAddress: "10.0.0.1:8080"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = node.Close() }()

	c, err := client.Connect(ctx, store, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	if _, err := c.CreateTopic(ctx, cluster.NewTopic{Name: "orders", Partitions: 4}); err != nil {
		log.Fatal(err)
	}
	err = c.OnLeader(ctx, cluster.TopicPartition{Topic: "orders", Partition: 3}, func(_ context.Context, r client.Route) error {
		fmt.Println("send", r.TopicPartition, "to", r.Leader.ServiceAddress)
		return nil // or cluster.ErrNotLeader, if that is the service's answer
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: send orders-3 to 10.0.0.1:8080
}

// Drain a broker, two moves at a time.
func ExampleClient_Reassign() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	nodes, err := regenttest.New(ctx, regenttest.Config{Brokers: 3})
	check(err)
	c := nodes.Client() // or client.Connect
	_, err = c.CreateTopic(ctx, cluster.NewTopic{Name: "orders", Assignment: [][]cluster.BrokerID{{1, 2}, {2, 3}}})
	check(err)

	plan, err := c.GeneratePlan(ctx, client.Goal{Without: []cluster.BrokerID{3}})
	check(err)
	changes, err := c.Reassign(ctx, plan, client.Pace{MaxMoves: 2})
	check(err)
	for _, change := range changes { // client.Undo(changes) is the way back
		fmt.Println(change.TopicPartition, change.From, "to", change.To)
	}
	check(nodes.Close())
	// Output: orders-1 [2 3] to [2 1]
}

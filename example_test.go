package regent_test

import (
	"context"
	"fmt"
	"log"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord/memory"
)

func Example() {
	ctx := context.Background()
	store := memory.New() // or zookeeper.Open, etcd.Open
	defer func() { _ = store.Close() }()

	roles := make(chan broker.Role, 8)
	service := broker.HandlerFunc(func(_ context.Context, u broker.Update) {
		for _, change := range u.Changes {
			roles <- change.Role
		}
	})
	node, err := regent.Start(ctx, store, regent.Config{ID: 1, Listen: "127.0.0.1:0", Handler: service})
	if err != nil {
		log.Fatal(err)
	}

	admin, err := client.Connect(ctx, store, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = admin.Close() }()
	if _, err := admin.CreateTopic(ctx, cluster.NewTopic{Name: "orders", Partitions: 1, ReplicationFactor: 1}); err != nil {
		log.Fatal(err)
	}
	role := <-roles
	fmt.Println(role.Kind, role.TopicPartition, "at leader epoch", role.LeaderEpoch)

	stranded, err := node.Shutdown(ctx)
	fmt.Println("nowhere to go:", stranded, err)
	// Output:
	// lead orders-0 at leader epoch 0
	// nowhere to go: [orders-0] <nil>
}

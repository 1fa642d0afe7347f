package broker_test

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

// A leader acknowledges a write once its follower has fetched it.
func Example() {
	ctx := context.Background()
	store := memory.New()
	defer func() { _ = store.Close() }()

	var nodes []*regent.Node
	changes := map[broker.Kind]chan *broker.Change{broker.Lead: make(chan *broker.Change, 8), broker.Follow: make(chan *broker.Change, 8)}
	service := broker.HandlerFunc(func(_ context.Context, u broker.Update) {
		for _, change := range u.Changes {
			changes[change.Kind] <- change
		}
	})
	for id := range cluster.BrokerID(2) {
		node := must(regent.Start(ctx, store, regent.Config{ID: id, Listen: "127.0.0.1:0", Handler: service}))
		defer func() { _ = node.Close() }()
		nodes = append(nodes, node)
	}
	admin := must(client.Connect(ctx, store, client.Config{}))
	defer func() { _ = admin.Close() }()
	must(admin.CreateTopic(ctx, cluster.NewTopic{
		Name: "orders", Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: [][]cluster.BrokerID{{0, 1}},
	}))

	tracker := must((<-changes[broker.Lead]).Track(broker.TrackerConfig{End: 0}))

	// In a service, the follower makes this call over the network, and copies the
	// entries up to End before it makes the next.
	follow := <-changes[broker.Follow]
	go func() {
		p := broker.Progress{Follower: 1, BrokerEpoch: nodes[1].Epoch(), TopicID: follow.TopicID, LeaderEpoch: follow.LeaderEpoch}
		for {
			position, err := tracker.Fetched(follow.Context(), p)
			if err != nil {
				return
			}
			p.End, p.Round = position.End, position.Round
		}
	}()

	tracker.Appended(3)
	fmt.Println("write:", tracker.WaitAcknowledged(ctx, 3))
	fmt.Println("read up to:", must(tracker.ConfirmRead(ctx)))
	// Output:
	// write: <nil>
	// read up to: 3
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

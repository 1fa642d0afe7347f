package coord_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

func Example() {
	ctx := context.Background()
	session, err := memory.New().Connect(ctx, coord.SessionConfig{}) // or a store from zookeeper.Open or etcd.Open
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = session.Close(ctx) }()

	_, err = session.Commit(ctx, coord.Create("/jobs", nil), coord.Create("/jobs/a", []byte("new")))
	fmt.Println(err)
	_, err = session.Commit(ctx, coord.Set("/jobs/a", []byte("done"), 7))
	fmt.Println(errors.Is(err, coord.ErrBadVersion), err)
	// Output:
	// <nil>
	// true set /jobs/a at version 7: node is at another version
}

// Arm the watch first and read after that, and no change is missed.
func ExampleSession_Watch() {
	ctx := context.Background()
	session, err := memory.New().Connect(ctx, coord.SessionConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = session.Close(ctx) }()

	changed := make(chan struct{}, 1)
	err = session.Watch(ctx, "/ready", coord.WatchNode, func() {
		select {
		case changed <- struct{}{}:
		default: // a wake-up is waiting already
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _, _ = session.Commit(ctx, coord.Create("/ready", []byte("yes"))) }()

	node, err := session.Get(ctx, "/ready")
	for errors.Is(err, coord.ErrNoNode) {
		select {
		case <-changed:
		case <-session.Done(): // which no watch reports
		}
		node, err = session.Get(ctx, "/ready")
	}
	fmt.Println(string(node.Data), err)
	// Output: yes <nil>
}

// An election needs nothing else from Regent.
func ExampleElection() {
	ctx := context.Background()
	session, err := memory.New().Connect(ctx, coord.SessionConfig{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = session.Close(ctx) }()

	election := coord.Election{Claim: "/leader", Counter: coord.Counter{Path: "/epoch", Tokens: "/tokens"}}
	term, err := election.Campaign(ctx, session) // waits until this process wins
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = term.Resign(ctx) }()

	// Work until the term's context ends. Once another has won, the store refuses this write.
	_, err = term.Fence().Commit(term.Context(), session, coord.Create("/plan", []byte("mine")))
	fmt.Println("epoch", term.Fence().Epoch, err)
	// Output: epoch 1 <nil>
}

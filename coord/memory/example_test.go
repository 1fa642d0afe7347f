package memory_test

import (
	"context"
	"fmt"
	"log"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// A test can expire a session to see how its code copes.
func Example() {
	ctx := context.Background()
	server := memory.NewServer()
	session, err := server.Store().Connect(ctx, coord.SessionConfig{})
	if err != nil {
		log.Fatal(err)
	}

	server.Expire(session.ID())
	_, err = session.Commit(ctx, coord.Create("/late", nil))
	fmt.Println(err)
	// Output: session expired
}

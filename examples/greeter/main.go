// Command greeter is a whole sharded service. Each key is greeted by the process that owns it.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/shard"
)

func main() {
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	store, err := etcd.Open(etcd.Config{Endpoints: []string{"127.0.0.1:2379"}})
	if err == nil {
		err = shard.Run(ctx, store, shard.Config{Name: "greeter", Count: 16, HTTP: os.Getenv("ADDRESS")}, func(ctx context.Context, s *shard.Shard) error {
			return s.Serve(ctx, func(w http.ResponseWriter, r *http.Request) {
				fmt.Fprintf(w, "Hello from shard %d at %s, with token %d.\n", s.ID, r.Host, s.Token)
			})
		})
	}
	if err != nil {
		log.Fatal(err)
	}
}

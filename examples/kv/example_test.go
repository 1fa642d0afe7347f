package kv_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/examples/kv"
)

// One node and a client. cmd/kv does the same on a real store.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx, store := context.Background(), memory.New()
	defer func() { check(store.Close()) }()
	dir, err := os.MkdirTemp("", "kv-")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	server := httptest.NewUnstartedServer(nil)
	cfg := regent.Config{ID: 1, Listen: "127.0.0.1:0", ServiceAddress: server.Listener.Addr().String()}
	service, err := kv.Open(kv.Options{Dir: dir}, &cfg)
	check(err)
	defer func() { check(service.Close()) }()
	server.Config.Handler = service
	server.Start()
	defer server.Close()
	node, err := regent.Start(ctx, store, cfg)
	check(err)
	defer func() { check(node.Close()) }()

	admin, err := client.Connect(ctx, store, client.Config{})
	check(err)
	_, err = admin.CreateTopic(ctx, cluster.NewTopic{Name: kv.Topic, Partitions: kv.Partitions})
	check(err)
	keys := kv.Client{Cluster: admin}
	check(keys.Put(ctx, "greeting", []byte("hello")))
	value, err := keys.Get(ctx, "greeting")
	fmt.Println(string(value), err)
	// Output: hello <nil>
}

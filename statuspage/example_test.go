package statuspage_test

import (
	"context"
	"log"
	"net/http"

	"github.com/regent/regent/client"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/statuspage"
)

func Example() {
	store, err := etcd.Open(etcd.Config{Endpoints: []string{"127.0.0.1:2379"}, Root: "/orders"})
	if err != nil {
		log.Fatal(err)
	}
	c, err := client.Connect(context.Background(), store, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	page, err := statuspage.New(c, statuspage.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = page.Close() }()
	http.Handle("/regent/", http.StripPrefix("/regent", page))
	log.Print(http.ListenAndServe("127.0.0.1:8080", nil))
}

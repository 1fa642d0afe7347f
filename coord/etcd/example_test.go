package etcd_test

import (
	"fmt"
	"log"

	"github.com/regent/regent/coord/etcd"
)

func ExampleOpen() {
	store, err := etcd.Open(etcd.Config{Endpoints: []string{"etcd1:2379", "http://etcd2"}, Root: "/orders"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	fmt.Println(store) // nothing is dialed before store.Connect
	// Output: etcd://etcd1:2379,etcd2:2379/orders
}

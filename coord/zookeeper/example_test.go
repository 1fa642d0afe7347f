package zookeeper_test

import (
	"fmt"
	"log"

	"github.com/regent/regent/coord/zookeeper"
)

func ExampleOpen() {
	store, err := zookeeper.Open(zookeeper.Config{Servers: []string{"zk1:2181", "zk2"}, Root: "/orders"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	fmt.Println(store) // nothing is dialed before store.Connect
	// Output: zk://zk1:2181,zk2:2181/orders
}

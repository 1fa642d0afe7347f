package postgres_test

import (
	"fmt"
	"log"

	"github.com/regent/regent/coord/postgres"
)

func ExampleOpen() {
	store, err := postgres.Open(postgres.Config{URL: "postgres://regent@db1:5432,db2:5432/app?root=/orders"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = store.Close() }()
	fmt.Println(store)
	// Output: postgres://db1:5432,db2:5432/app?root=/orders
}

package regenttest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	c, err := regenttest.New(ctx, regenttest.Config{Brokers: 3}) // in a test: regenttest.Start(t, ...)
	check(err)
	_, err = c.Client().CreateTopic(ctx, cluster.NewTopic{Name: "orders", Assignment: [][]cluster.BrokerID{{1, 2, 3}}})
	check(err)

	check(c.Kill(ctx, 1))
	check(c.AwaitSettled(ctx))
	role, _ := c.Node(2).Role(cluster.TopicPartition{Topic: "orders"})
	fmt.Println(role.Kind, role.LeaderEpoch, role.ISR)
	check(c.Close())
	// Output: lead 1 [2 3]
}

package compare_test

import (
	"context"
	"fmt"
	"log"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/compare"
	"github.com/regent/regent/coord/memory"
)

// A study with a workload and a policy of its own.
func Example() {
	store := memory.New() // or zookeeper.Open, etcd.Open, or a backend of yours
	defer func() { _ = store.Close() }()

	twoDie := compare.Workload{Name: "two-die", Sized: true, Run: func(ctx context.Context, t *compare.Trial) error {
		c, err := t.Cluster(ctx)
		if err != nil {
			return err
		}
		repaired := func(_ string, p *cluster.Partition) bool { return p.Leader > 2 }
		return t.TimeUntil(ctx, repaired, func() error { return c.Kill(ctx, 1, 2) }, 1, 2)
	}}
	lowestLeads := compare.Policy{Name: "lowest-leads", Leaders: func(_ cluster.TopicPartition, _ []cluster.BrokerID) []cluster.BrokerID {
		return []cluster.BrokerID{1, 2, 3, 4, 5}
	}}

	report, err := compare.Run(context.Background(), compare.Config{
		Stores:    []compare.Store{{Name: "memory", Store: store}},
		Workloads: []compare.Workload{twoDie}, Policy: lowestLeads, Sizes: []int{20}, Repetitions: 2,
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, r := range report.Results { // or report.WriteTable(os.Stdout)
		fmt.Println(r.Workload, "on", r.Store, "has", len(r.Samples), "samples")
	}
	// Output: two-die on memory has 2 samples
}

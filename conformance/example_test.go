package conformance_test

import (
	"context"
	"fmt"

	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// A backend's test passes such a harness, with all its hooks, to Run.
func ExampleVerify() {
	server := memory.NewServer()
	harness := conformance.Harness{
		Open: func(r conformance.Route) (*coord.Store, error) {
			return server.Store().Wrap(r.Link).Sub(r.Root)
		},
	}
	report, err := conformance.Verify(context.Background(), harness, 4, 17)
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, result := range report.Results {
		if result.Rule == 4 || result.Rule == 17 {
			fmt.Println(result)
		}
	}
	fmt.Println(report.Verdict)
	// Output:
	// rule 4 (Versions), check "versions count writes": passed
	// rule 4 (Versions), check "delete then create": passed
	// rule 17 (Durability), check "writes survive a crash": not run: needs the Crash and Restart hooks
	// rule 17 (Durability), check "writes survive a failover": not run: needs the Failover hook
	// rule 17 (Durability), check "quiet restart": not run: needs the Crash and Restart hooks
	// rule 17 (Durability), check "quiet failover": not run: needs the Failover hook
	// incomplete
}

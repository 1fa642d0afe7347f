//go:build interop

package bench

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/etcd"
	"github.com/regent/regent/coord/zookeeper"
	"github.com/regent/regent/internal/testserver"
)

// A worker is a build of this package that runs jobs on another process's store. Its brokers and
// controllers are those of its own build, which is how two versions take turns in one run.
const workerEnv = "REGENT_BENCH_WORKER"

// workerFiles are compiled into the release's copy of this package, so that both versions do the
// same work. They may use only what that copy has too.
var workerFiles = []string{"worker_test.go", "cycle_test.go", "floor_test.go", "busy_test.go", "costs_test.go", "relay_test.go"}

// job names what a worker can do.
type job string

const (
	fullCycle       job = "cycle"
	deleting        job = "deleting"
	creating        job = "creating"
	creatingByNodes job = "creating-by-nodes"
	distantStore    job = "deletion"
	manySettings    job = "settings"
	oneMoreTopic    job = "listing"
)

// jobs has those that start a cluster of their own each time.
var jobs = map[job]func(testing.TB, place, run){
	deleting:        failOverWhileDeleting,
	creating:        func(t testing.TB, p place, c run) { failOverWhileCreating(t, p, c, (*rig).requestTopics) },
	creatingByNodes: func(t testing.TB, p place, c run) { failOverWhileCreating(t, p, c, (*rig).writeTopics) },
	distantStore:    createAndDeleteFromAfar,
	manySettings:    changeManySettings,
	oneMoreTopic:    createBesideMany,
}

// order asks a worker for one run. The answer is a list of samples.
type order struct {
	Job     job
	Place   place
	Size    int
	Only    []work
	Profile string
}

type sample struct {
	Work  work
	Value float64
}

// place is an empty root on a running store.
type place struct {
	Kind    testserver.Kind
	Servers []string
	Root    string
}

func (p place) open(t testing.TB) (store *coord.Store) {
	var err error
	if p.Kind == testserver.ZooKeeper {
		store, err = zookeeper.Open(zookeeper.Config{Servers: p.Servers, Root: p.Root})
	} else {
		store, err = etcd.Open(etcd.Config{Endpoints: p.Servers, Root: p.Root})
	}
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func (p place) rig(t testing.TB) *rig {
	node := func(id cluster.BrokerID) candidate {
		return &regentNode{t: t, child: child{
			ID: id, Kind: p.Kind, Servers: p.Servers, Root: p.Root, Listen: testserver.FreeAddr(t), Probe: testserver.FreeAddr(t),
		}}
	}
	return newRig(t, p.open(t), node(100), node(101))
}

// This is not in TestMain, because the release has its own.
func init() {
	if os.Getenv(workerEnv) != "" && os.Getenv(childEnv) == "" {
		testing.Main(func(string, string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "worker", F: takeOrders}}, nil, nil)
	}
}

// takeOrders reads standard input until it ends, and answers on the first extra file.
func takeOrders(t *testing.T) {
	orders, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(3, "answers"))
	var cycling *rig // It is kept between cycles, as in the other parts.
	for {
		var o order
		err := orders.Decode(&o)
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(t, err)
		var samples []sample
		c := run{size: o.Size, only: o.Only, profile: o.Profile, record: func(w work, v float64) { samples = append(samples, sample{w, v}) }}
		if o.Job == fullCycle {
			if cycling == nil {
				cycling = o.Place.rig(t)
			}
			cycling.cycle(c)
		} else if !t.Run(string(o.Job), func(t *testing.T) { jobs[o.Job](t, o.Place, c) }) {
			return
		}
		require.NoError(t, answers.Encode(samples))
	}
}

package zookeeper_test

import (
	"testing"

	"github.com/regent/regent/internal/realcluster"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/regenttest"
)

func TestCluster(t *testing.T) {
	backend := realcluster.Backend(testserver.ZooKeeper)
	backend.TCP = true // so that one backend runs everything over the default transport
	regenttest.Run(t, backend)
}

package regenttest

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/regenttest/internal/memnet"
)

// firewall stops the connections that one node opens to another, and leaves those in the
// other direction alone. A [Link] cannot, since it stops the answers too.
type firewall struct {
	memnet.Network
	blocked atomic.Pointer[func(from, to cluster.BrokerID) bool]
	// refuses makes a blocked connection fail at once. Otherwise its packets vanish.
	refuses bool
}

func (f *firewall) block(blocked func(from, to cluster.BrokerID) bool) { f.blocked.Store(&blocked) }

func (f *firewall) configure(cfg *regent.Config) {
	cfg.Listen, cfg.Transport = fmt.Sprintf("node:%d", cfg.ID), guardedTransport{f, cfg.ID}
}

func (f *firewall) pass(ctx context.Context, from, to cluster.BrokerID) error {
	switch blocked := f.blocked.Load(); {
	case blocked == nil || !(*blocked)(from, to):
		return nil
	case f.refuses:
		return syscall.ECONNREFUSED
	}
	<-ctx.Done()
	return ctx.Err()
}

type guardedTransport struct {
	*firewall
	from cluster.BrokerID
}

func (t guardedTransport) Dial(ctx context.Context, address string) (cluster.Conn, error) {
	c := guardedConn{guardedTransport: t}
	_, err := fmt.Sscanf(address, "node:%d", &c.to)
	if err == nil {
		err = t.pass(ctx, t.from, c.to)
	}
	if err == nil {
		c.Conn, err = t.Network.Dial(ctx, address)
	}
	return c, err
}

type guardedConn struct {
	cluster.Conn
	guardedTransport
	to cluster.BrokerID
}

func (c guardedConn) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	if err := c.pass(ctx, c.from, c.to); err != nil {
		return nil, err
	}
	return c.Conn.Call(ctx, req)
}

// behindFirewall runs a test on brokers that each lead a partition. Broker 1 is the controller.
func behindFirewall(t *testing.T, brokers int, f *firewall, play func(scene)) {
	detecting(t, Config{Brokers: brokers, Configure: f.configure, network: &f.Network}, ids{1, 2, 3}, func(s scene) {
		_, err := s.client.CreateTopic(s.Context(), cluster.NewTopic{Name: "b", Partitions: int32(brokers), ReplicationFactor: 3})
		s.ok(err)
		play(s)
	})
}

// leadership returns all that must stop changing.
func (s scene) leadership() (epochs []int32) {
	d := s.description()
	require.NotEqual(s, cluster.NoBroker, d.Controller)
	for _, t := range d.Topics {
		for _, p := range t.Partitions {
			require.NotEqual(s, cluster.NoBroker, p.Leader)
			epochs = append(epochs, int32(p.LeaderEpoch))
		}
	}
	return append(epochs, int32(d.ControllerEpoch))
}

var everyCut = flag.Bool("every-cut", false, "try every pattern of one-way cuts among three nodes and 20 among five, and not a sample")

func TestLeadersAndControllerSettleUnderEveryPatternOfOneWayCuts(t *testing.T) {
	stride := 9 // which has each link whole, silent and refusing
	if *everyCut {
		stride = 1
	}
	for pattern := 0; pattern < 1<<7; pattern += stride {
		f, name := &firewall{refuses: pattern>>6 == 1}, ""
		links := [][2]cluster.BrokerID{{1, 2}, {1, 3}, {2, 1}, {2, 3}, {3, 1}, {3, 2}}
		cut := map[[2]cluster.BrokerID]bool{}
		for i, link := range links {
			if cut[link] = pattern>>i&1 == 1; cut[link] {
				name += fmt.Sprintf("%d>%d,", link[0], link[1])
			}
		}
		t.Run(fmt.Sprint(name, "refused=", f.refuses), func(t *testing.T) {
			behindFirewall(t, 3, f, func(s scene) {
				f.block(func(from, to cluster.BrokerID) bool { return cut[[2]cluster.BrokerID{from, to}] })
				time.Sleep(40 * time.Second)
				settled := s.leadership()
				time.Sleep(40 * time.Second)
				require.Equal(s, settled, s.leadership())
			})
		})
	}
}

// Five nodes have too many patterns to try all, and witnesses that can disagree.
func TestLeadersAndControllerSettleUnderRandomCutsAmongFive(t *testing.T) {
	seeds := uint64(5) // one for each share of links that are cut
	if *everyCut {
		seeds = 20
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, f := rand.New(rand.NewPCG(seed, 0)), &firewall{refuses: seed%2 == 1}
			var cut [6][6]bool
			for from := range cut {
				for to := range cut {
					cut[from][to] = from != to && random.Uint64N(6) <= seed%5
				}
			}
			behindFirewall(t, 5, f, func(s scene) {
				f.block(func(from, to cluster.BrokerID) bool { return cut[from][to] })
				time.Sleep(time.Minute)
				settled := s.leadership()
				time.Sleep(time.Minute)
				require.Equal(s, settled, s.leadership())
			})
		})
	}
}

func TestTwoNodesThatHearNoOthersDeposeNobody(t *testing.T) {
	f := &firewall{}
	behindFirewall(t, 5, f, func(s scene) {
		before := s.leadership()
		f.block(func(from, to cluster.BrokerID) bool { return from > 3 && to <= 3 })
		time.Sleep(pastSession)
		require.Equal(s, before, s.leadership())
	})
}

// To those two it looks as if the three others had crashed, until each has been the controller.
func TestTwoNodesThatAllOthersRefuseEndUpLeavingThemAlone(t *testing.T) {
	f := &firewall{refuses: true}
	behindFirewall(t, 5, f, func(s scene) {
		f.block(func(from, to cluster.BrokerID) bool { return from > 3 && to <= 3 })
		time.Sleep(2 * time.Minute)
		settled := s.leadership()
		require.LessOrEqual(s, s.description().Controller, cluster.BrokerID(3))
		require.Empty(s, s.failures())
		time.Sleep(12 * time.Minute)
		require.Equal(s, settled, s.leadership())
	})
}

func TestAWitnessIsOutvotedByThoseThatReachTheNode(t *testing.T) {
	for _, refuses := range []bool{false, true} {
		f := &firewall{refuses: refuses}
		behindFirewall(t, 5, f, func(s scene) {
			before := s.leadership()
			f.block(func(from, to cluster.BrokerID) bool { return from > 3 && to == 1 })
			time.Sleep(pastSession)
			require.Equal(s, before, s.leadership())
		})
	}
}

func TestAControllerThatCannotReachMostNodesResigns(t *testing.T) {
	f := &firewall{}
	behindFirewall(t, 4, f, func(s scene) {
		f.block(func(from, to cluster.BrokerID) bool { return from == 1 && to > 2 })
		s.after(10*time.Second, 1, 1, 2, 3)
		d := s.description()
		require.NotEqualValues(s, 1, d.Controller)
		require.EqualValues(s, 2, d.ControllerEpoch)
		require.Empty(s, s.failures())
	})
}

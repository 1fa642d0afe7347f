//go:build interop

package bench

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/measure"
	"github.com/regent/regent/internal/testserver"
	"github.com/regent/regent/interop/kafkatest"
)

const (
	kraftVersion = "4.1.1"
	kraftCluster = "cmVnZW50LWJlbmNobWFyaw"
	kraftVictim  = 1
)

// BenchmarkKRaft sets Regent on ZooKeeper against Kafka's newer controller.
func BenchmarkKRaft(b *testing.B) {
	size, zk := sizes(b, "1000000")[0], startServer(b, testserver.ZooKeeper)
	s := newStudy(b, "kraft", fmt.Sprintf("Regent against KRaft in Kafka %s, %s partitions", kraftVersion, measure.Count(size)))
	s.note("Regent: %v, syncing every write. KRaft: one voter, %s", zk, *kafkaJVM)
	s.note("Not like for like: KRaft's store is a log in its own process, so no write crosses a socket, and it has no standby to feed.")
	s.note("Its brokers are stand-ins that fetch that log and keep only leaders and ISRs; Regent's also take up their roles.")
	s.note("Its broker dies by asking to be fenced, which is what the end of a session leads to.")
	all := []entrant{{"Regent", regentRig(b, zk)}, {"KRaft", newKRaft(b, *kafkaJVM)}, {"bare writes", newBare(b, zk.Open(b))}}
	s.warm(size, all...)
	s.measure([]int{size}, cmp.Or(*runCount, 3), run{brief: true}, all...)
	s.Series = slices.DeleteFunc(s.Series, func(x *series) bool { return x.Work != death && x.Work != shutdown })

	s.row("Work", "Regent", "KRaft", "Bare writes", "KRaft ÷ Regent", "Aim")
	for _, w := range []work{death, shutdown} {
		regent, kraft := s.find("Regent", size, w), s.find("KRaft", size, w)
		s.row(titles[w], regent, kraft, s.find("bare writes", size, w), ratio(kraft, regent), verdict("ahead", kraft.over(regent) > 1))
	}
	s.publish()
}

// kraft is one KRaft controller over stand-ins for brokers. Real ones would spend the
// run opening a log for each replica.
type kraft struct {
	t       testing.TB
	process *kafkatest.Process
	conn    *rawConn
	brokers []*follower
}

func newKRaft(t testing.TB, jvm string) *kraft {
	release, addr, dir := kafkatest.Fetch(t, kraftVersion), testserver.FreeAddr(t), t.TempDir()
	properties := filepath.Join(dir, "controller.properties")
	require.NoError(t, os.WriteFile(properties, []byte(strings.Join([]string{
		"process.roles=controller", "node.id=100", "controller.quorum.voters=100@" + addr,
		"listeners=CONTROLLER://" + addr, "controller.listener.names=CONTROLLER",
		"log.dirs=" + filepath.Join(dir, "log"), "auto.leader.rebalance.enable=false",
		// The stand-ins send a heartbeat only when they want something.
		"broker.session.timeout.ms=86400000", "connections.max.idle.ms=86400000",
		// They cannot load a snapshot, so the log must stay whole.
		"metadata.max.retention.bytes=-1",
	}, "\n")), 0o600))
	out, err := release.Tool(t, "kafka.tools.StorageTool", "format", "--cluster-id", kraftCluster, "--config", properties)
	require.NoError(t, err, out)
	k := &kraft{t: t, process: kafkatest.Spawn(t, "KRaft", release.Command(t.Context(), t, strings.Fields(jvm), "WARN", "kafka.Kafka", properties))}
	kafkatest.Await(t, "KRaft listens", func() (err error) {
		k.conn, err = dialRaw(t, addr)
		return err
	})
	for id := range int32(brokerCount) {
		f := startFollower(t, id+1, addr)
		k.brokers = append(k.brokers, f)
		k.join(f)
	}
	return k
}

func ask[R kmsg.Response](k *kraft, req kmsg.Request) R {
	resp, err := k.conn.call(req)
	require.NoError(k.t, err)
	return resp.(R)
}

func (k *kraft) join(f *follower) {
	unused := netip.MustParseAddrPort(testserver.FreeAddr(k.t)) // nothing dials a broker
	req := &kmsg.BrokerRegistrationRequest{
		Version: 4, BrokerID: f.id, ClusterID: kraftCluster, IncarnationID: [16]byte{1, byte(f.id)}, LogDirs: [][16]byte{{2, byte(f.id)}}, PreviousBrokerEpoch: -1,
		Listeners: []kmsg.BrokerRegistrationRequestListener{{Name: "PLAINTEXT", Host: unused.Addr().String(), Port: unused.Port()}},
	}
	for _, feature := range []string{"metadata", "kraft", "group", "transaction", "eligible.leader.replicas", "share", "streams"} {
		req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{Name: feature + ".version", MaxSupportedVersion: 100})
	}
	kafkatest.Await(k.t, "KRaft takes the registration", func() error {
		resp := ask[*kmsg.BrokerRegistrationResponse](k, req)
		f.epoch = resp.BrokerEpoch
		require.Contains(k.t, []int16{0, kerr.NotController.Code}, resp.ErrorCode)
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	kafkatest.Await(k.t, "KRaft lets the broker in", func() error {
		f.mu.Lock()
		err := f.err
		f.mu.Unlock()
		require.NoError(k.t, err)
		if k.heartbeat(f, kmsg.BrokerHeartbeatRequest{}).IsFenced {
			return fmt.Errorf("broker %d is fenced", f.id)
		}
		return nil
	})
}

func (k *kraft) heartbeat(f *follower, req kmsg.BrokerHeartbeatRequest) *kmsg.BrokerHeartbeatResponse {
	req.Version, req.BrokerID, req.BrokerEpoch, req.CurrentMetadataOffset = 1, f.id, f.epoch, f.applied.Load()
	resp := ask[*kmsg.BrokerHeartbeatResponse](k, &req)
	require.NoError(k.t, kerr.ErrorForCode(resp.ErrorCode))
	return resp
}

func (k *kraft) cycle(c run) {
	victim, others := k.brokers[0], k.brokers[1:]
	k.time(c, death, others, func() {
		victim.dead.Store(true)
		k.heartbeat(victim, kmsg.BrokerHeartbeatRequest{WantFence: true})
	}, func() { victim.dead.Store(false) })
	k.time(c, shutdown, k.brokers, func() { k.heartbeat(victim, kmsg.BrokerHeartbeatRequest{WantShutdown: true}) }, func() {})
}

// time makes the topics, times one way of losing the victim, and undoes both.
func (k *kraft) time(c run, w work, witnesses []*follower, trigger, after func()) {
	topics := plan(c.size)
	k.create(topics)
	k.await(k.brokers, tally{partitions: c.size, short: held(c.size)})
	awaitQuiet(k.t, k.process.PID())
	began := time.Now()
	trigger()
	c.record(w, k.await(witnesses, tally{partitions: c.size}).Sub(began).Seconds())
	for _, f := range witnesses {
		require.NoError(k.t, f.check(topics[0].Partitions))
	}
	after()

	for some := range slices.Chunk(topics, 1000) {
		req := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: int32(patience.Milliseconds())}
		for _, t := range some {
			req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &t.Name})
		}
		for _, result := range ask[*kmsg.DeleteTopicsResponse](k, req).Topics {
			require.NoError(k.t, kerr.ErrorForCode(result.ErrorCode))
		}
	}
	k.await(k.brokers, tally{})
	require.NoError(k.t, kerr.ErrorForCode(ask[*kmsg.UnregisterBrokerResponse](k, &kmsg.UnregisterBrokerRequest{BrokerID: kraftVictim}).ErrorCode))
	k.join(k.brokers[0])
	awaitQuiet(k.t, k.process.PID())
}

func (k *kraft) create(topics []cluster.Topic) {
	for some := range slices.Chunk(topics, 9000/topicSize) { // one request may make 10,000 records
		req := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: int32(patience.Milliseconds())}
		for _, t := range some {
			topic := kmsg.CreateTopicsRequestTopic{Topic: t.Name, NumPartitions: -1, ReplicationFactor: -1}
			for _, p := range t.Partitions {
				assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(p.ID)}
				for _, id := range p.Replicas {
					assignment.Replicas = append(assignment.Replicas, int32(id))
				}
				topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
			}
			req.Topics = append(req.Topics, topic)
		}
		for _, result := range ask[*kmsg.CreateTopicsResponse](k, req).Topics {
			require.NoError(k.t, kerr.ErrorForCode(result.ErrorCode))
		}
	}
}

// await returns when the last of the brokers came to the tally. They note that moment
// themselves, so the polling adds nothing to it.
func (k *kraft) await(brokers []*follower, want tally) (last time.Time) {
	for _, f := range brokers {
		kafkatest.Await(k.t, fmt.Sprint("broker ", f.id, " has followed the log"), func() error {
			f.mu.Lock()
			defer f.mu.Unlock()
			require.NoError(k.t, f.err)
			if f.tally != want {
				return fmt.Errorf("it has %+v, not %+v", f.tally, want)
			}
			if f.since.After(last) {
				last = f.since
			}
			return nil
		})
	}
	return last
}

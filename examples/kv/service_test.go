package kv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord/memory"
	"github.com/regent/regent/regenttest"
)

type ids = []cluster.BrokerID

// rig is the service on a test cluster, on virtual time. It is its HTTP network too.
type rig struct {
	*regenttest.Cluster
	Client
	t         *testing.T
	ctx       context.Context
	services  sync.Map // by address
	loseReply atomic.Bool
}

func onCluster(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, dir := &rig{t: t, ctx: t.Context()}, t.TempDir()
		r.Cluster = regenttest.Start(t, regenttest.Config{Brokers: 4, Controllers: 1, Service: func(node *regent.Config) (io.Closer, error) {
			node.ServiceAddress, node.Controller.DisableAutoRebalance = fmt.Sprint("node", node.ID), true
			s, err := Open(Options{Dir: filepath.Join(dir, string(node.StorageID)), Transport: r}, node)
			r.services.Store(node.ServiceAddress, s)
			return s, err
		}})
		r.Client = Client{Cluster: r.Cluster.Client(), Transport: r}
		test(t, r)
	})
}

func (r *rig) service(id cluster.BrokerID) *Service {
	s, _ := r.services.Load(fmt.Sprint("node", id))
	return s.(*Service)
}

func (r *rig) RoundTrip(req *http.Request) (*http.Response, error) {
	s, ok := r.services.Load(req.URL.Host)
	if !ok || req.Context().Err() != nil {
		return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
	}
	w := httptest.NewRecorder()
	s.(*Service).ServeHTTP(w, req)
	if req.Method == http.MethodPut && r.loseReply.Swap(false) {
		return nil, io.ErrUnexpectedEOF
	}
	return w.Result(), nil
}

// ask goes to one node, and returns the status and the body.
func (r *rig) ask(id cluster.BrokerID, method, key, value string) string {
	status, body, err := exchange(r.ctx, r, method, fmt.Sprintf("http://node%d/keys/%s", id, key), []byte(value))
	require.NoError(r.t, err)
	return fmt.Sprintf("%d %s", status, body)
}

func (r *rig) must(errs ...error) {
	r.t.Helper()
	require.NoError(r.t, errors.Join(errs...))
}

func (r *rig) create(replicas ...cluster.BrokerID) cluster.TopicID {
	topic, err := r.Client.Cluster.CreateTopic(r.ctx, cluster.NewTopic{
		Name: Topic, Assignment: []ids{replicas, replicas, replicas, replicas}, Settings: cluster.Settings{cluster.SettingMinISR: "2"},
	})
	r.must(err, r.AwaitSettled(r.ctx))
	return topic.ID
}

// move puts a partition on the replicas, led by the first.
func (r *rig) move(tp cluster.TopicPartition, replicas ...cluster.BrokerID) {
	r.t.Helper()
	_, err := r.Client.Cluster.Reassign(r.ctx, []cluster.Move{{TopicPartition: tp, Replicas: replicas}}, client.Pace{Wait: true})
	r.must(err)
	_, err = r.Client.Cluster.ElectLeaders(r.ctx, cluster.PreferredElection, tp)
	r.must(err)
	synctest.Wait()
}

func (r *rig) files(id cluster.BrokerID) int {
	held, err := r.service(id).held()
	r.must(err)
	return len(held)
}

func TestKeysAndValuesAreAnyBytes(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2, 3)
		for i, key := range []string{"a", "..", ".", "a/b", "a%2Fb", "ü ?#", "\xff\x00", strings.Repeat("k", maxKey)} {
			_, err := r.Get(r.ctx, key)
			require.ErrorIs(t, err, ErrNotFound)
			r.must(r.Put(r.ctx, key, []byte(strings.Repeat("\xfe", i))))
			value, err := r.Get(r.ctx, key)
			r.must(err)
			require.Equal(t, strings.Repeat("\xfe", i), string(value))
		}
		r.must(r.Put(r.ctx, "large", make([]byte, maxValue)), r.Delete(r.ctx, "a"))
		_, err := r.Get(r.ctx, "a")
		require.ErrorIs(t, err, ErrNotFound)
		require.ErrorContains(t, r.Put(r.ctx, "", nil), "empty")
		require.ErrorContains(t, r.Put(r.ctx, strings.Repeat("k", maxKey+1), nil), "at most 1024 bytes")
		for _, id := range (ids{2, 4}) {
			require.Contains(t, r.ask(id, "GET", "a", ""), `307 <a href="http://node1/keys/a">`)
		}
	})
}

func TestTheTopicsOwnSettingIsValidatedAndApplied(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2, 3)
		set := func(value string) error {
			defer synctest.Wait()
			return r.Client.Cluster.ChangeSettings(r.ctx, cluster.SettingsChange{
				Entity: cluster.Entity{Type: cluster.TopicEntity, Name: Topic}, Edits: []cluster.Edit{{Key: SettingMaxValue, Value: value}},
			})
		}
		require.ErrorIs(t, set("lots"), cluster.ErrInvalidSettings)
		r.must(set("3"), r.Put(r.ctx, "k", []byte("abc")))
		require.Contains(t, r.ask(1, "PUT", "k", "abcd"), "413 cannot read a value of at most 3 bytes")
	})
}

func TestAWriteWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2, 3)
		r.loseReply.Store(true)
		require.ErrorIs(t, r.Put(r.ctx, "k", []byte("v")), ErrUnknownOutcome)
		require.EqualValues(t, 1, r.service(1).leaderOf(PartitionOf("k")).tracker.Position().End)
	})
}

func TestWritesStopBelowTheMinimumISR(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2, 3)
		r.must(r.Put(r.ctx, "k", []byte("kept")), r.Kill(r.ctx, 2, 3), r.AwaitSettled(r.ctx))
		require.Contains(t, r.ask(1, "PUT", "k", "refused"), "503 the ISR")
		require.Equal(t, "200 kept", r.ask(1, "GET", "k", ""))
	})
}

func TestADeposedLeaderAnswersNothingAndLosesWhatItTook(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2, 3)
		r.must(r.Put(r.ctx, "k", []byte("old")))
		r.SetLink(regenttest.FirstController, 1, regenttest.Link{Hold: true})
		r.move(PartitionOf("k"), 2, 1, 3)
		require.Equal(t, "204 ", r.ask(2, "PUT", "k", "new"))
		require.Contains(t, r.ask(1, "PUT", "k", "ghost"), "504 ")
		require.Contains(t, r.ask(1, "GET", "k", ""), "503 ")

		r.SetLink(regenttest.FirstController, 1, regenttest.Link{})
		r.must(r.AwaitSettled(r.ctx))
		r.move(PartitionOf("k"), 1, 2, 3)
		require.Equal(t, "200 new", r.ask(1, "GET", "k", ""))
	})
}

func TestOnlyAFollowersOwnLeaderMakesItTruncate(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		id := r.create(1, 2, 3)
		l := r.service(1).leaderOf(PartitionOf("k"))
		ahead := fetchRequest{Progress: broker.Progress{Follower: 2, BrokerEpoch: r.Node(2).Epoch(), TopicID: id, End: 5}}
		resp, err := l.fetch(r.ctx, ahead)
		r.must(err)
		require.NotNil(t, resp.Diverged)
		ahead.LeaderEpoch++
		_, err = l.fetch(r.ctx, ahead)
		require.ErrorIs(t, err, cluster.ErrFencedLeaderEpoch)
	})
}

func TestAMoveCopiesTheDataAndFreesTheDisk(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2)
		for _, value := range []string{strings.Repeat("x", maxValue), "last"} { // more than one fetch
			r.must(r.Put(r.ctx, "k", []byte(value)))
		}
		r.move(PartitionOf("k"), 3, 4)
		r.must(r.AwaitSettled(r.ctx))
		require.Equal(t, "200 last", r.ask(3, "GET", "k", ""))
		require.Equal(t, []int{3, 3, 1, 1}, []int{r.files(1), r.files(2), r.files(3), r.files(4)})
	})
}

func TestTheLastInSyncReplicaDoesNotLeadFromAnEmptyDisk(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2)
		r.must(r.Put(r.ctx, "k", []byte("v")))
		r.must(r.Kill(r.ctx, 2), r.AwaitSettled(r.ctx), r.Kill(r.ctx, 1), r.Wipe(1), r.Start(r.ctx, 1, 2))
		time.Sleep(time.Minute)
		require.Contains(t, r.ask(1, "GET", "k", ""), "503 ")

		_, err := r.Client.Cluster.ElectLeaders(r.ctx, cluster.UncleanElection, PartitionOf("k"))
		r.must(err, r.AwaitSettled(r.ctx))
		require.Equal(t, "200 v", r.ask(2, "GET", "k", ""))
	})
}

func TestATopicMadeAgainStartsEmptyOnANodeThatMissedTheDeletion(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2)
		r.must(r.Put(r.ctx, "k", []byte("v")), r.Kill(r.ctx, 1), r.AwaitSettled(r.ctx))
		old, err := r.Client.Cluster.DeleteTopic(r.ctx, Topic)
		r.must(err)
		_, err = r.Client.Cluster.RemoveBroker(r.ctx, 1)
		r.must(err, r.Client.Cluster.AwaitDeletion(r.ctx, old), r.Start(r.ctx, 1))
		synctest.Wait()
		require.Zero(t, r.files(1))
		r.create(1, 2)
		require.Contains(t, r.ask(1, "GET", "k", ""), "404 ")
	})
}

func TestAReplicaThatTakesAMinuteToLoadDelaysNoOther(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		slow, quick := PartitionOf("slow"), PartitionOf("quick")
		require.NotEqual(t, slow, quick)
		id := r.create(1, 2, 3)
		r.must(r.Put(r.ctx, "slow", []byte("s")), r.Put(r.ctx, "quick", []byte("q")), r.Kill(r.ctx, 1), r.AwaitSettled(r.ctx))

		// Loading waits for the file's lock.
		lock, err := openLog(r.service(1).path(broker.Replica{TopicPartition: slow, TopicID: id}))
		r.must(err)
		start := time.Now()
		time.AfterFunc(time.Minute, func() { _ = lock.db.Close() })
		r.must(r.Start(r.ctx, 1))
		time.Sleep(2 * time.Second)

		r.move(slow, 3, 2, 1) // a newer role for the one that is loading
		r.move(quick, 1, 2, 3)
		require.Equal(t, "200 q", r.ask(1, "GET", "quick", ""))
		r.move(quick, 2, 1, 3)
		require.Equal(t, "204 ", r.ask(2, "PUT", "quick", "r"))
		r.move(quick, 2, 3)
		require.Equal(t, Partitions-1, r.files(1))
		require.Less(t, time.Since(start), 5*time.Second, "it has led, followed and deleted meanwhile")
		require.Equal(t, 1, r.Node(1).Health().OutOfSync)

		r.must(r.AwaitSettled(r.ctx))
		require.GreaterOrEqual(t, time.Since(start), time.Minute)
		r.move(slow, 1, 2, 3)
		require.Equal(t, "200 s", r.ask(1, "GET", "slow", ""))
	})
}

func TestAFolderServesOnlyItsOwnNodeAndCluster(t *testing.T) {
	onCluster(t, func(t *testing.T, r *rig) {
		r.create(1, 2)
		opts := r.service(1).opts
		_, err := Open(opts, &regent.Config{ID: 1})
		require.ErrorContains(t, err, "cannot lock")
		r.must(r.Kill(r.ctx, 1))
		_, err = Open(opts, &regent.Config{ID: 2})
		require.ErrorContains(t, err, "belongs to node 1")

		node := regent.Config{ID: 1, Listen: "127.0.0.1:0", Transport: r.Cluster.Transport()}
		s, err := Open(opts, &node)
		r.must(err)
		elsewhere := memory.New()
		_, err = regent.Start(r.ctx, elsewhere, node)
		require.ErrorContains(t, err, r.Node(2).ClusterID())
		require.Error(t, r.Start(r.ctx, 1), "the folder is in use")
		r.must(s.Close(), elsewhere.Close())

		r.must(os.Remove(filepath.Join(opts.Dir, "identity")))
		require.ErrorContains(t, r.Start(r.ctx, 1), "ClusterID", "replicas of unknown origin")
	})
}

package coord_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/testserver"
)

// inBatches times sending the operations with four transactions in flight.
func inBatches(b *testing.B, ops []coord.Op, size int, send func([]coord.Op) error) time.Duration {
	began := time.Now()
	var group errgroup.Group
	group.SetLimit(4)
	for batch := range slices.Chunk(ops, size) {
		group.Go(func() error { return send(batch) })
	}
	require.NoError(b, group.Wait())
	return time.Since(began)
}

// bareSets returns a function that sends version-checked sets with the store's own client.
func bareSets(b *testing.B, server *testserver.Server) func([]coord.Op) error {
	if server.Kind() == testserver.ZooKeeper {
		client, _, err := zk.Connect(server.Addrs(), 18*time.Second, zk.WithLogger(hclog.NewNullLogger().StandardLogger(nil)))
		require.NoError(b, err)
		b.Cleanup(client.Close)
		return func(ops []coord.Op) error {
			requests := make([]any, len(ops))
			for i, op := range ops {
				requests[i] = &zk.SetDataRequest{Path: op.Path, Data: op.Data, Version: int32(op.Version)}
			}
			_, err := client.Multi(requests...)
			return err
		}
	}
	if server.Kind() == testserver.Postgres {
		return barePostgresSets(b, server)
	}
	client, err := clientv3.New(clientv3.Config{Endpoints: server.Addrs(), Logger: zap.NewNop()})
	require.NoError(b, err)
	b.Cleanup(func() { _ = client.Close() })
	return func(ops []coord.Op) error {
		compares, puts := make([]clientv3.Cmp, len(ops)), make([]clientv3.Op, len(ops))
		for i, op := range ops {
			parent, name := coord.SplitPath(op.Path)
			key := parent + "\x00" + name
			compares[i], puts[i] = clientv3.Compare(clientv3.Version(key), "=", int64(op.Version)+1), clientv3.OpPut(key, string(op.Data))
		}
		resp, err := client.Txn(b.Context()).If(compares...).Then(puts...).Commit()
		if err == nil && !resp.Succeeded {
			return errors.New("refused")
		}
		return err
	}
}

// barePostgresSets takes no writer lock, checks no session and notifies nobody.
func barePostgresSets(b *testing.B, server *testserver.Server) func([]coord.Op) error {
	pool, err := pgxpool.New(b.Context(), testserver.PostgresURL(server.Addrs(), "")+"&enable_seqscan=off&enable_hashjoin=off&enable_mergejoin=off")
	require.NoError(b, err)
	b.Cleanup(pool.Close)
	return func(ops []coord.Op) error {
		keys, values, versions := make([][]byte, len(ops)), make([][]byte, len(ops)), make([]int32, len(ops))
		for i, op := range ops {
			parent, _ := coord.SplitPath(op.Path)
			above, own := sha256.Sum256([]byte(parent)), sha256.Sum256([]byte(op.Path))
			keys[i], values[i], versions[i] = slices.Concat(above[:16], own[:16]), op.Data, int32(op.Version)
		}
		done, err := pool.Exec(b.Context(), `UPDATE regent_nodes n SET data = s.data, version = n.version + 1
			FROM unnest($1::bytea[], $2::bytea[], $3::integer[]) s (key, data, version) WHERE n.key = s.key AND n.version = s.version`, keys, values, versions)
		if err == nil && done.RowsAffected() != int64(len(ops)) {
			return errors.New("refused")
		}
		return err
	}
}

// BenchmarkPartitions creates and reads 50,000 partitions, and then sets 30,000
// states through a session and through the bare client, in turn.
func BenchmarkPartitions(b *testing.B) {
	for _, kind := range testserver.Kinds() {
		b.Run(string(kind), func(b *testing.B) {
			server := testserver.Start(b, kind, testserver.Options{FullJIT: true})
			s := connect(b, open(b, kind, access{Servers: server.Addrs()}))
			send := func(ops []coord.Op) error {
				_, err := s.Commit(b.Context(), ops...)
				return err
			}
			state := []byte(`{"controller_epoch":1,"leader":1,"version":1,"leader_epoch":0,"isr":[1,2,3]}`)
			var creates []coord.Op
			var paths []string
			for topic := range 50 {
				parent := fmt.Sprintf("/brokers/topics/t%d/partitions", topic)
				require.NoError(b, s.EnsurePath(b.Context(), parent))
				for n := range 1000 {
					path := fmt.Sprintf("%s/%d", parent, n)
					creates, paths = append(creates, coord.Create(path, nil), coord.Create(path+"/state", state)), append(paths, path+"/state")
				}
			}
			size := s.Limits().MaxOps &^ 1 // a state stays with its parent
			created := inBatches(b, creates, size, send)
			began := time.Now()
			_, err := s.GetMany(b.Context(), paths)
			require.NoError(b, err)
			read := time.Since(began)

			var took [2]time.Duration
			var version coord.Version
			senders := []func([]coord.Op) error{send, bareSets(b, server)}
			for b.Loop() {
				for i, sender := range senders {
					sets := make([]coord.Op, 30_000)
					for j := range sets {
						sets[j] = coord.Set(paths[j], state, version)
					}
					took[i] += inBatches(b, sets, size, sender)
					version++
				}
			}
			b.ReportMetric(created.Seconds(), "create-s")
			b.ReportMetric(read.Seconds(), "read-s")
			b.ReportMetric(took[0].Seconds()/float64(b.N), "set-s")
			b.ReportMetric(float64(took[0])/float64(took[1]), "set/bare")
		})
	}
}

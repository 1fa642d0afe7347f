// Package kv is a partitioned, replicated key-value store built on Regent, with an
// HTTP API and its data in bbolt. It loses no acknowledged write, and is linearizable.
//
// Read it in this order:
//
//	service.go    takes roles, and keeps the node's identity with its data
//	replicate.go  leads and follows
//	log.go        is one replica's file
//	http.go       is the API
//	client.go     routes to leaders from outside the cluster
//	cmd/kv        is the program, and run.sh starts three of it
//
// It is an example: logs are never compacted, and nothing is authenticated.
package kv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	bolt "go.etcd.io/bbolt"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

const (
	// Topic holds the keys.
	Topic = "kv"
	// Partitions is how many the topic needs, unless [Options] says otherwise.
	Partitions = 4
	// SettingMaxValue is the topic's limit on a value, from 1 byte to the default, 1 MiB.
	SettingMaxValue = "kv.max.value.bytes"

	maxKey, maxValue = 1 << 10, 1 << 20
)

// PartitionOf returns the partition that holds a key, among the default number.
func PartitionOf(key string) cluster.TopicPartition { return PartitionAmong(key, Partitions) }

// PartitionAmong returns the partition that holds a key, among so many.
func PartitionAmong(key string, partitions int) cluster.TopicPartition {
	return cluster.TopicPartition{Topic: Topic, Partition: cluster.PartitionID(int64(crc32.ChecksumIEEE([]byte(key))) % int64(partitions))}
}

// schema declares the service's settings, so that Regent checks and describes them.
func schema() []cluster.SettingSpec {
	return []cluster.SettingSpec{{
		Entity: cluster.TopicEntity, Key: SettingMaxValue, Type: cluster.Int32Setting,
		Default: fmt.Sprint(maxValue), Min: new(1.0), Max: new(float64(maxValue)),
		Description: "A value of more bytes than this is refused.",
	}}
}

// Options describes one node's service.
type Options struct {
	// Dir holds the data. Empty it whole or not at all: only that shows as new storage.
	Dir string
	// Partitions is how many hold keys: the constant of that name if zero. Every node and client
	// must say the same, for ever, since a key stays in its partition even if the topic is expanded.
	Partitions int
	// MaxLag is how long a follower may hold up requests, 10 s by default. A request
	// waits twice as long.
	MaxLag time.Duration
	// Transport reaches other nodes' services: [http.DefaultTransport] if nil.
	Transport http.RoundTripper
}

// Service is the store on one node: a [broker.Handler] and an [http.Handler].
type Service struct {
	http.Handler

	opts     Options
	logger   hclog.Logger
	identity *bolt.DB
	member   atomic.Pointer[broker.Member] // nil until the first update

	mu      sync.Mutex
	logs    map[broker.Replica]*log
	leaders map[cluster.TopicPartition]*leader
}

// Open opens the data, and fills in the service's part of the node's config.
// Close the service after the node.
func Open(opts Options, node *regent.Config) (*Service, error) {
	opts.MaxLag = cmp.Or(opts.MaxLag, 10*time.Second)
	if opts.Partitions = cmp.Or(opts.Partitions, Partitions); opts.Partitions < 0 {
		return nil, errors.New("the number of partitions is negative")
	}
	opts.Transport = cmp.Or(opts.Transport, http.DefaultTransport)
	if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
		return nil, err
	}
	identity, err := openFile(filepath.Join(opts.Dir, "identity"), time.Second)
	if err != nil {
		return nil, fmt.Errorf("cannot lock and read %s: %w", opts.Dir, err)
	}
	s := &Service{
		opts: opts, logger: cmp.Or(node.Logger, hclog.NewNullLogger()), identity: identity,
		logs: map[broker.Replica]*log{}, leaders: map[cluster.TopicPartition]*leader{},
	}
	s.Handler = s.routes()

	owner, ownerErr := s.remember("node", fmt.Sprint(node.ID))
	storage, storageErr := s.remember("storage", rand.Text())
	clusterID, clusterErr := s.remember("cluster", "")
	partitions, partitionsErr := s.remember("partitions", fmt.Sprint(opts.Partitions))
	replicas, err := s.held()
	switch err = cmp.Or(ownerErr, storageErr, clusterErr, partitionsErr, err); {
	case err != nil:
	case owner != fmt.Sprint(node.ID):
		err = fmt.Errorf("%s belongs to node %s", opts.Dir, owner)
	case partitions != fmt.Sprint(opts.Partitions):
		err = fmt.Errorf("the keys in %s are spread over %s partitions", opts.Dir, partitions)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	node.StorageID, node.ClusterID, node.Replicas = cluster.StorageID(storage), clusterID, replicas
	node.Handler, node.Schema = s, schema()
	node.Serves = []string{Topic} // so that it is given no shards of another service
	return s, nil
}

// remember returns what is stored under a name, which is value if nothing was.
func (s *Service) remember(name, value string) (string, error) {
	err := s.identity.Update(func(tx *bolt.Tx) error {
		b, err := tx.CreateBucketIfNotExists([]byte("identity"))
		if err != nil {
			return err
		}
		value = cmp.Or(string(b.Get([]byte(name))), value)
		return b.Put([]byte(name), []byte(value))
	})
	return value, err
}

// path has the topic's id in it, so a topic that is made again starts empty.
func (s *Service) path(r broker.Replica) string {
	return filepath.Join(s.opts.Dir, fmt.Sprintf("%d.%v", r.Partition, r.TopicID))
}

func (s *Service) held() (replicas []broker.Replica, _ error) {
	files, err := os.ReadDir(s.opts.Dir)
	for _, file := range files {
		r := broker.Replica{TopicPartition: cluster.TopicPartition{Topic: Topic}}
		number, id, _ := strings.Cut(file.Name(), ".")
		if _, err := fmt.Sscan(number, &r.Partition); err == nil && r.TopicID.UnmarshalText([]byte(id)) == nil {
			replicas = append(replicas, r)
		}
	}
	return replicas, err
}

// Handle gives each change a goroutine, so that a slow replica delays no other.
func (s *Service) Handle(_ context.Context, u broker.Update) {
	s.member.Store(u.Member)
	for _, c := range u.Changes {
		c.Go(func(ctx context.Context, ready func()) error {
			r := broker.Replica{TopicPartition: c.TopicPartition, TopicID: c.TopicID}
			switch {
			case c.Kind == broker.Stop:
				return nil // the work of the last role has ended, which is all
			case c.Kind == broker.Delete:
				return s.delete(r)
			case c.Topic != Topic:
				return fmt.Errorf("this service holds only the topic %s", Topic)
			}
			l, err := s.load(r)
			if err != nil {
				return err
			}
			tail, err := l.settle(ctx)
			defer s.reportSize(ctx, c.TopicPartition, l)()
			switch {
			case err != nil:
				return err
			case tail.Epoch > c.LeaderEpoch:
				return fmt.Errorf("the log has leader epoch %d, and the role only %d", tail.Epoch, c.LeaderEpoch)
			case c.Kind == broker.Lead:
				return s.lead(ctx, c, l, tail, ready)
			}
			ready()
			return s.follow(ctx, c.Role, l, tail)
		})
	}
}

// reportSize tells the balancer how large a replica is, each second until stop is called.
func (s *Service) reportSize(ctx context.Context, tp cluster.TopicPartition, l *log) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for ctx.Err() == nil {
			_ = s.member.Load().ReportLoad(tp, cluster.Load{"bytes": float64(l.bytes.Load())}, nil) // A size is always valid.
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	})
	return func() { cancel(); reporting.Wait() }
}

func (s *Service) load(r broker.Replica) (*log, error) {
	s.mu.Lock()
	l := s.logs[r]
	s.mu.Unlock()
	if l != nil {
		return l, nil
	}
	// The cluster's id is stored before any of its data.
	if _, err := s.remember("cluster", s.member.Load().ClusterID()); err != nil {
		return nil, err
	}
	l, err := openLog(s.path(r))
	if err == nil {
		s.mu.Lock()
		s.logs[r] = l
		s.mu.Unlock()
	}
	return l, err
}

func (s *Service) delete(r broker.Replica) error {
	s.mu.Lock()
	l := s.logs[r]
	delete(s.logs, r)
	s.mu.Unlock()
	if l != nil {
		_ = l.db.Close() // the file is about to go
	}
	if err := os.Remove(s.path(r)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Close closes the files.
func (s *Service) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, l := range s.logs {
		err = errors.Join(err, l.db.Close())
	}
	return errors.Join(err, s.identity.Close())
}

package shard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
)

// Config describes a sharded service. Name and Count are required.
type Config struct {
	// Name is that of the service's single-owner topic, which is created if it is missing.
	Name string
	// Count is the number of shards. It cannot change, so a process with another is refused. Choose
	// several times the most processes that there will be.
	Count int
	// Lease and ReleaseTimeout are as in [cluster.SingleOwner]. The process that creates the topic
	// fixes both, and one with another Lease is refused.
	Lease, ReleaseTimeout time.Duration

	// HTTP, if set, is the host:port at which the process takes requests; see [Shard.Serve].
	HTTP string
	// Key gives a request's key. The default is its path, without the first slash.
	Key func(*http.Request) string

	// Node is for all else, such as the address that other hosts reach this one at. Here its zero value
	// means an id from the store, a free port on loopback, and logging to [slog.Default]. Its Handler
	// and Serves must be unset.
	Node regent.Config
}

// Service is one running process of a sharded service.
type Service struct {
	*regent.Node
	cfg Config
	run Func
	web *web // nil without Config.HTTP
	// started is closed once Node is set.
	started chan struct{}
	checked atomic.Pointer[checkedTopic]
	aborted atomic.Pointer[error]
}

// checkedTopic is a topic that is as the config says.
type checkedTopic struct {
	id   cluster.TopicID
	kind cluster.SingleOwner
}

// Run starts a process of the service, and runs it until ctx ends or the node stops by itself. It then
// hands the shards over, and waits for each [Func] to return.
func Run(ctx context.Context, store *coord.Store, cfg Config, run Func) error {
	s, err := Start(ctx, store, cfg, run)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-s.Done():
	}
	// The margin is for finding a controller.
	const margin = 30 * time.Second
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), cmp.Or(cfg.ReleaseTimeout, cluster.DefaultReleaseTimeout)+margin)
	defer cancel()
	_, err = s.Shutdown(leaving)
	return errors.Join(s.Err(), err)
}

// Start is [Run] for a program that has more to do. ctx bounds only the start.
func Start(ctx context.Context, store *coord.Store, cfg Config, run Func) (_ *Service, err error) {
	if err := cfg.validate(run); err != nil {
		return nil, fmt.Errorf("shard: %w", err)
	}
	s := &Service{cfg: cfg.withDefaults(), run: run, started: make(chan struct{})}
	node := s.cfg.Node
	node.Handler = broker.HandlerFunc(s.handle)
	if cfg.HTTP != "" {
		if s.web, err = listen(s, &node); err != nil {
			return nil, fmt.Errorf("shard: %w", err)
		}
	}
	if s.Node, err = regent.Start(ctx, store, node); err != nil {
		s.web.close()
		return nil, err
	}
	s.web.serve()
	close(s.started)
	return s, nil
}

func (c Config) validate(run Func) error {
	switch {
	case run == nil:
		return errors.New("no function is given")
	case c.Count < 1 || c.Count > cluster.MaxRequestPartitions:
		return fmt.Errorf("the count is %d, and must be from 1 to %d", c.Count, cluster.MaxRequestPartitions)
	case c.Node.Handler != nil || len(c.Node.Serves) > 0:
		return errors.New("Node.Handler and Node.Serves must be unset")
	case c.Key != nil && c.HTTP == "":
		return errors.New("a Key is given, but no HTTP address")
	}
	return cluster.ValidateTopicName(c.Name)
}

func (c Config) withDefaults() Config {
	node := &c.Node
	node.ID, node.Listen, node.Serves = cmp.Or(node.ID, regent.AutoID), cmp.Or(node.Listen, "127.0.0.1:0"), []string{c.Name}
	node.Topics = append(slices.Clip(node.Topics), cluster.NewTopic{
		Name: c.Name, Partitions: int32(c.Count), SingleOwner: &cluster.SingleOwner{Lease: c.Lease, ReleaseTimeout: c.ReleaseTimeout},
	})
	if node.Logger == nil {
		node.Logger = regent.LogTo(slog.Default())
	}
	return c
}

func (s *Service) handle(ctx context.Context, u broker.Update) {
	broker.Dataless{}.Handle(ctx, u) // The cluster may have replicated topics too.
	for _, c := range u.Changes {
		if c.Topic != s.cfg.Name {
			continue
		}
		// A stop or a delete has no work of its own, and is done when the last work has returned.
		c.Go(func(ctx context.Context, ready func()) error {
			select {
			case <-s.started:
				if ready(); c.Kind == broker.Lead {
					s.own(ctx, c)
				}
			case <-ctx.Done():
			}
			return nil
		})
	}
}

func (s *Service) own(ctx context.Context, c *broker.Change) {
	kind, ok := s.kindOf(ctx, c.TopicID)
	if !ok {
		return
	}
	shard := &Shard{ID: c.Partition, Token: c.LeaderEpoch, service: s, change: c, releaseTimeout: cmp.Or(kind.ReleaseTimeout, cluster.DefaultReleaseTimeout)}
	for pause := new(backoff.Backoff); ; {
		err := s.call(ctx, shard)
		if err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return
		}
		s.cfg.Node.Logger.Error("a shard's function has failed", "shard", c.String(), "error", err)
		if !pause.Wait(ctx) {
			return
		}
	}
}

func (s *Service) call(ctx context.Context, shard *Shard) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	return s.run(ctx, shard)
}

// kindOf reports false if ctx ends before the metadata has the topic. It stops the process if the
// topic has been made anew in another way, since two processes would then own one key.
func (s *Service) kindOf(ctx context.Context, id cluster.TopicID) (_ cluster.SingleOwner, ok bool) {
	for pause := new(backoff.Backoff); ; {
		if checked := s.checked.Load(); checked != nil && checked.id == id {
			return checked.kind, true
		}
		switch topics := s.Metadata(s.cfg.Name).Topics; {
		case len(topics) == 0 || topics[0].ID != id:
			if !pause.Wait(ctx) {
				return cluster.SingleOwner{}, false
			}
		case len(topics[0].Partitions) != s.cfg.Count || topics[0].SingleOwner() == nil || topics[0].SingleOwner().Lease != s.cfg.Lease:
			s.abort(fmt.Errorf("topic %s was made anew, and no longer has %d shards with a lease of %v", s.cfg.Name, s.cfg.Count, s.cfg.Lease))
			return cluster.SingleOwner{}, false
		default:
			s.checked.Store(&checkedTopic{id, *topics[0].SingleOwner()})
		}
	}
}

// abort closes the service on another goroutine, since closing waits for the caller.
func (s *Service) abort(cause error) {
	if s.aborted.CompareAndSwap(nil, &cause) {
		go func() { _ = s.Close() }() // The cause is the error to tell.
	}
}

// Err says why the process stopped by itself, and is nil otherwise.
func (s *Service) Err() error {
	if cause := s.aborted.Load(); cause != nil {
		return *cause
	}
	return s.Node.Err()
}

// Owner returns the process that owns a key's shard, by this node's metadata. It fails with
// [cluster.ErrLeaderNotAvailable] while there is none.
func (s *Service) Owner(key string) (cluster.Broker, error) {
	return s.Leader(cluster.TopicPartition{Topic: s.cfg.Name, Partition: cluster.PartitionForKey(key, s.cfg.Count)})
}

// Shutdown hands the shards over, and waits for as long as ctx allows. It returns those that had
// nowhere to go; see [regent.Node.Shutdown].
func (s *Service) Shutdown(ctx context.Context) (stranded []cluster.TopicPartition, err error) {
	defer s.web.close()
	return s.Node.Shutdown(ctx)
}

// Close stops without a handover; see [regent.Node.Close].
func (s *Service) Close() error {
	defer s.web.close()
	return s.Node.Close()
}

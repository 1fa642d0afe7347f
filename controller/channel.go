package controller

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
)

const (
	// callTimeout bounds one request to a broker, and connecting for it.
	callTimeout = 30 * time.Second
	// maxBuried bounds the deleted topics that a channel remembers. Past it, the
	// complete state takes their place.
	maxBuried = 4096
)

// channel delivers a backlog to one registration of one node, on a goroutine of
// its own, so that a slow node delays nobody else.
type channel struct {
	reign   *reign
	to      cluster.Broker
	address string
	log     hclog.Logger
	close   context.CancelFunc
	closed  <-chan struct{}
	wake    chan struct{}

	mu      sync.Mutex
	pending *backlog
	// offered and delivered count backlogs; progress is closed and replaced each
	// time that a delivery ends.
	offered, delivered uint64
	progress           chan struct{}
	// began is when the delivery in hand started, and trouble why the last failed.
	began   time.Time
	trouble error
	answers answers

	// The rest belongs to the sending goroutine.
	conn    cluster.Conn
	brokers []cluster.Broker
	failed  map[replicaKey]bool
}

// answers is what a broker has said that the loop must act on.
type answers struct {
	// failed has the replicas that have turned failed, or healthy.
	failed map[replicaKey]bool
	// deleted says of each replica asked for whether its deletion is done.
	deleted map[replicaKey]bool
}

func newAnswers() answers {
	return answers{failed: map[replicaKey]bool{}, deleted: map[replicaKey]bool{}}
}

func (r *reign) openChannel(to cluster.Broker) *channel {
	ctx, cancel := context.WithCancel(r.ctx)
	endpoint, _ := to.Endpoint(r.cfg.Self.Endpoints[0].Listener)
	ch := &channel{
		reign: r, to: to, address: endpoint.Address(), log: r.log.With("broker", to.ID),
		close: cancel, closed: ctx.Done(), wake: make(chan struct{}, 1),
		pending: newBacklog(), progress: make(chan struct{}), answers: newAnswers(), failed: map[replicaKey]bool{},
	}
	r.senders.Go(func() { ch.run(ctx) })
	return ch
}

// needsAll reports whether the next offer must be the complete state.
func (ch *channel) needsAll() bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.offered == 0 || len(ch.pending.buried) > maxBuried
}

// offer takes over news, without waiting.
func (ch *channel) offer(news *backlog) {
	if news.empty() {
		return
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.pending.empty() {
		ch.pending = news
	} else {
		ch.pending.absorb(news)
	}
	ch.offered++
	signal(ch.wake)
}

func (ch *channel) run(ctx context.Context) {
	defer ch.disconnect()
	for failures := 0; backOff(ctx, failures) == nil; {
		select {
		case <-ch.wake:
		case <-ctx.Done():
			return
		}
		ch.mu.Lock()
		work, upTo := ch.pending, ch.offered
		ch.pending, ch.began = newBacklog(), time.Now()
		ch.mu.Unlock()

		err := ch.deliver(ctx, work)
		ch.delivery(work, upTo, err)
		if err == nil {
			failures = 0
			continue
		}
		// Brokers register before they serve, so the first failures are no news.
		if failures++; failures%60 == 5 && ctx.Err() == nil {
			ch.log.Warn("cannot update a broker; trying again", "address", ch.address, "error", err)
		}
	}
}

// delivery records how an attempt ended, and puts back what it left undelivered.
func (ch *channel) delivery(left *backlog, upTo uint64, err error) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if err == nil {
		ch.delivered = upTo
	} else {
		left.absorb(ch.pending)
		ch.pending = left
		signal(ch.wake)
	}
	if errors.Is(err, cluster.ErrStaleControllerEpoch) != errors.Is(ch.trouble, cluster.ErrStaleControllerEpoch) {
		ch.reign.events.post(evAnswers)
	}
	ch.began, ch.trouble = time.Time{}, err
	close(ch.progress)
	ch.progress = make(chan struct{})
}

// deliver sends b, emptying it as it goes. Deletes go first, so that none can
// hit a later replica, and metadata before roles, so that a follower knows its
// leader's address.
func (ch *channel) deliver(ctx context.Context, b *backlog) error {
	control := cluster.Control{Controller: ch.reign.cfg.Self.ID, ControllerEpoch: ch.reign.epoch(), BrokerEpoch: ch.to.Epoch}
	if b.brokers != nil {
		ch.brokers = b.brokers
	}
	if err := ch.sendStops(ctx, control, b); err != nil {
		return err
	}
	// Buried topics go apart: Kafka's brokers confuse two topics of one name.
	if len(b.buried) > 0 {
		if _, err := send(ctx, ch, &cluster.UpdateMetadataRequest{Control: control, Brokers: ch.brokers, Topics: byName(b.buried)}); err != nil {
			return err
		}
		clear(b.buried)
		b.brokers = nil
	}
	if len(b.metadata) > 0 || b.allMetadata || b.brokers != nil {
		req := &cluster.UpdateMetadataRequest{Control: control, Complete: b.allMetadata, Brokers: ch.brokers, Topics: byName(b.metadata)}
		if _, err := send(ctx, ch, req); err != nil {
			return err
		}
		clear(b.metadata)
		b.brokers, b.allMetadata = nil, false
	}
	if len(b.roles) == 0 && !b.allRoles {
		return nil
	}
	req := &cluster.LeaderAndISRRequest{Control: control, Complete: b.allRoles, Topics: byName(b.roles)}
	resp, err := send(ctx, ch, req)
	if err == nil {
		ch.noteFailures(req.Topics, resp.Refused)
	}
	return err
}

func (ch *channel) sendStops(ctx context.Context, control cluster.Control, b *backlog) error {
	for len(b.stops) > 0 {
		// An answer names topics only by name, so each request has a name once.
		ids := map[string]cluster.TopicID{}
		req := &cluster.StopReplicaRequest{Control: control}
		for _, s := range slices.SortedFunc(maps.Values(b.stops), func(a, b cluster.ReplicaStop) int { return a.Compare(b.TopicPartition) }) {
			if id, ok := ids[s.Topic]; !ok || id == s.TopicID {
				ids[s.Topic], req.Replicas = s.TopicID, append(req.Replicas, s)
			}
		}
		resp, err := send(ctx, ch, req)
		if err != nil {
			return err
		}
		refused := refusedWith(resp.Refused, func(error) bool { return true })
		ch.answer(func(a answers) {
			for _, s := range req.Replicas {
				key := replicaKey{s.TopicID, s.Partition}
				delete(b.stops, key)
				if s.Delete && ch.failed[key] {
					delete(ch.failed, key)
					a.failed[key] = false // a later move may bring the replica back
				}
				if s.Delete {
					a.deleted[key] = !refused[s.TopicPartition]
				}
			}
		})
	}
	return nil
}

// noteFailures passes on which of the replicas just sent have failed or recovered.
func (ch *channel) noteFailures(sent []cluster.Topic, results []cluster.PartitionResult) {
	failed := refusedWith(results, func(err error) bool { return errors.Is(err, cluster.ErrStorage) })
	if len(failed) == 0 && len(ch.failed) == 0 {
		return
	}
	ch.answer(func(a answers) {
		for _, t := range sent {
			for i := range t.Partitions {
				key := replicaKey{t.ID, t.Partitions[i].ID}
				switch now := failed[cluster.TopicPartition{Topic: t.Name, Partition: key.partition}]; {
				case now && !ch.failed[key]:
					ch.failed[key], a.failed[key] = true, true
				case !now && ch.failed[key]:
					delete(ch.failed, key)
					a.failed[key] = false
				}
			}
		}
	})
}

func refusedWith(results []cluster.PartitionResult, match func(error) bool) map[cluster.TopicPartition]bool {
	refused := map[cluster.TopicPartition]bool{}
	for _, result := range results {
		if result.Err != nil && match(result.Err) {
			refused[result.TopicPartition] = true
		}
	}
	return refused
}

func (ch *channel) answer(add func(answers)) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if add(ch.answers); len(ch.answers.failed)+len(ch.answers.deleted) > 0 {
		ch.reign.events.post(evAnswers)
	}
}

func (ch *channel) takeAnswers() answers {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	taken := ch.answers
	ch.answers = newAnswers()
	return taken
}

// outranked reports whether the node has seen a higher controller epoch.
func (ch *channel) outranked() bool {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return errors.Is(ch.trouble, cluster.ErrStaleControllerEpoch)
}

// awaitDelivery waits until the node has all that was offered so far. It gives
// up on a node that is failing, or has sat on one delivery for patience.
func (ch *channel) awaitDelivery(ctx context.Context, patience time.Duration) {
	ch.mu.Lock()
	upTo := ch.offered
	ch.mu.Unlock()
	for {
		ch.mu.Lock()
		done, progress, left := ch.delivered >= upTo || ch.trouble != nil, ch.progress, patience
		if !ch.began.IsZero() {
			left -= time.Since(ch.began)
		}
		ch.mu.Unlock()
		if done {
			return
		}
		select {
		case <-progress:
			continue
		case <-time.After(left):
		case <-ch.closed:
		case <-ctx.Done():
		}
		return
	}
}

// send makes one request. Any failure ends the connection, because a broker
// heeds only its newest: a request that timed out cannot land after its repeat.
func send[R cluster.Response](ctx context.Context, ch *channel, req cluster.RequestFor[R]) (resp R, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for reused := ch.conn != nil; ; reused = false {
		if ch.conn == nil {
			conn, err := ch.reign.cfg.Transport.Dial(ctx, ch.address)
			if err != nil {
				return resp, err
			}
			ch.conn = conn
		}
		if resp, err = cluster.Call(ctx, ch.conn, req); err == nil {
			return resp, nil
		}
		ch.disconnect()
		// The other side closes idle connections, which is no reason to wait.
		if !reused || ctx.Err() != nil {
			return resp, err
		}
	}
}

func (ch *channel) disconnect() {
	if ch.conn != nil {
		_ = ch.conn.Close() // nothing more is expected of it
		ch.conn = nil
	}
}

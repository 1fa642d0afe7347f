package publish

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/delta"
	"github.com/regent/regent/internal/meta"
)

const (
	// callTimeout bounds one request to a node, and connecting for it.
	callTimeout = 30 * time.Second
	// largestChunk is how many partitions a request lists at most, until the node refuses
	// one. It is above what one topic can have, so that none is split without need.
	largestChunk = delta.MaxSize
)

// sender turns parcels into requests to one node. It belongs to that channel's goroutine.
type sender struct {
	cfg     *Config
	to      core.Recipient
	address string
	conn    cluster.Conn
	// answered is called after each request that the node has taken.
	answered func()
	// chunks says that the node can put a request together from chunks, of chunkSize partitions.
	chunks    bool
	chunkSize int
	// deltas is set if the node takes those.
	deltas *deltaSender
	// failed has the replicas that the node has reported as failed.
	failed map[replicaKey]bool
}

type replicaKey struct {
	topic     cluster.TopicID
	partition cluster.PartitionID
}

func newSender(cfg *Config, to core.Recipient, known *brokerList, answered func()) *sender {
	endpoint, _ := to.Endpoint(cfg.Self.Endpoints[0].Listener)
	transport, ok := cfg.Transport.(cluster.FeatureTransport)
	s := &sender{
		cfg: cfg, to: to, address: endpoint.Address(), answered: answered, failed: map[replicaKey]bool{},
		chunks: ok && transport.Carries(cluster.FeatureChunks) && to.Has(cluster.FeatureChunks), chunkSize: largestChunk,
	}
	if s.chunks && transport.Carries(cluster.FeatureDeltas) && to.Has(cluster.FeatureDeltas) {
		s.deltas = &deltaSender{sender: s, known: known}
	}
	return s
}

// deliver sends a parcel, and takes out of it what need not be sent again after a failure.
func (s *sender) deliver(ctx context.Context, p *parcel) error {
	for {
		reused, chunkSize := s.conn != nil, s.chunkSize
		err := s.sendAll(ctx, p)
		// A node closes idle connections, and refuses chunks past its limits. Neither is a
		// reason to wait. The parcel starts again, since chunks go with their connection.
		retry := reused && !errors.Is(err, context.DeadlineExceeded) || s.chunkSize < chunkSize
		if err == nil || !retry || ctx.Err() != nil {
			return err
		}
	}
}

// sendAll sends metadata before roles, so that a follower knows its leader's address.
func (s *sender) sendAll(ctx context.Context, p *parcel) error {
	control := cluster.Control{Controller: s.cfg.Self.ID, ControllerEpoch: p.epoch, BrokerEpoch: s.to.Epoch}
	steps := []func(context.Context, cluster.Control, *parcel) error{s.sendStops, s.sendTombstones, s.sendMetadata, s.sendRoles}
	if s.deltas != nil {
		steps = append(steps[:1], s.deltas.send)
	} else {
		slices.SortFunc(p.entries, func(a, b *entry) int { return cmp.Compare(a.name, b.name) })
	}
	for _, send := range steps {
		if err := send(ctx, control, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) sendStops(ctx context.Context, control cluster.Control, p *parcel) error {
	for {
		waiting := 0
		for _, e := range p.entries {
			waiting += len(e.stops)
		}
		if waiting == 0 {
			return nil
		}
		// An answer names a topic only by its name, so a request has one topic of each name.
		req := &cluster.StopReplicaRequest{Control: control, Replicas: make([]cluster.ReplicaStop, 0, min(waiting, s.chunkSize))}
		taken := make([]int, len(p.entries))
		for i, e := range p.entries {
			for _, stop := range e.stops {
				if stop.TopicID != e.stops[0].TopicID || len(req.Replicas) == s.chunkSize {
					break
				}
				req.Replicas, taken[i] = append(req.Replicas, stop), taken[i]+1
			}
		}
		resp, err := send(ctx, s, req, len(req.Replicas))
		if err != nil {
			return err
		}
		for i, e := range p.entries {
			e.stops = e.stops[taken[i]:]
		}
		s.reportDeletions(req.Replicas, resp.Refused)
	}
}

// sendTombstones sends them apart from other metadata, and one for each name at a time, since
// Kafka's brokers confuse two topics of one name.
func (s *sender) sendTombstones(ctx context.Context, control cluster.Control, p *parcel) error {
	for {
		var topics []topicPart
		for _, e := range p.entries {
			if len(e.tombstones) > 0 {
				topics = append(topics, topicPart{name: e.name, id: e.tombstones[0].id, partitions: e.tombstones[0].partitions})
			}
		}
		if len(topics) == 0 {
			return nil
		}
		err := s.sendInChunks(topics, false, removed, func(chunk []cluster.Topic, size int, more bool) error {
			_, err := send(ctx, s, &cluster.UpdateMetadataRequest{Control: control, More: more, Brokers: p.brokers.all, Topics: chunk}, size)
			return err
		})
		if err != nil {
			return err
		}
		for _, e := range p.entries {
			e.tombstones = e.tombstones[min(1, len(e.tombstones)):]
		}
		p.newBrokers = false
	}
}

func (s *sender) sendMetadata(ctx context.Context, control cluster.Control, p *parcel) error {
	var topics []topicPart
	complete := p.complete
	for _, e := range p.entries {
		t := topicPart{name: e.name, id: e.id, partitions: e.metadata}
		// A node without chunks cannot be told to keep what it has of something that is
		// quarantined. But it keeps all that an update leaves out, unless that is complete.
		if unknown := func(p *meta.Partition) bool { return !p.HasState() }; !s.chunks && e.listed && (len(t.partitions) == 0 || slices.ContainsFunc(t.partitions, unknown)) {
			t.partitions, complete = slices.DeleteFunc(slices.Clone(t.partitions), unknown), false
		}
		if len(t.partitions) > 0 || e.listed && s.chunks {
			t.unpacked = e.shared.unpack(t.partitions, p.brokers)
			topics = append(topics, t)
		}
	}
	if len(topics) == 0 && !p.newBrokers && !p.complete {
		return nil
	}
	err := s.sendInChunks(topics, complete, p.brokers.unpack, func(chunk []cluster.Topic, size int, more bool) error {
		_, err := send(ctx, s, &cluster.UpdateMetadataRequest{Control: control, Complete: complete, More: more, Brokers: p.brokers.all, Topics: chunk}, size)
		return err
	})
	if err != nil || p.complete { // A complete state is sent again whole if its roles fail.
		return err
	}
	for _, e := range p.entries {
		e.metadata, e.listed = nil, false
	}
	p.newBrokers = false
	return nil
}

func (s *sender) sendRoles(ctx context.Context, control cluster.Control, p *parcel) error {
	var topics []topicPart
	for _, e := range p.entries {
		if len(e.roles) > 0 {
			topics = append(topics, topicPart{name: e.name, id: e.id, partitions: e.roles})
		}
	}
	if len(topics) == 0 && (!p.complete || s.to.ControllerOnly) {
		return nil
	}
	var refused []cluster.PartitionResult
	err := s.sendInChunks(topics, p.complete, p.brokers.unpack, func(chunk []cluster.Topic, size int, more bool) error {
		resp, err := send(ctx, s, &cluster.LeaderAndISRRequest{Control: control, Complete: p.complete, More: more, Topics: chunk}, size)
		if err == nil {
			refused = append(refused, resp.Refused...)
		}
		return err
	})
	if err == nil {
		s.reportFailures(p.entries, refused)
	}
	return err
}

// topicPart is the partitions of a topic that a request is about.
type topicPart struct {
	name       string
	id         cluster.TopicID
	partitions []*meta.Partition
	// unpacked has the same partitions, if they have been unpacked already.
	unpacked []cluster.Partition
}

// cut takes the first n partitions out of t.
func (t *topicPart) cut(n int, unpack func([]*meta.Partition) []cluster.Partition) cluster.Topic {
	first := cluster.Topic{Name: t.name, ID: t.id}
	if t.unpacked == nil {
		first.Partitions = unpack(t.partitions[:n])
	} else {
		first.Partitions, t.unpacked = t.unpacked[:n:n], t.unpacked[n:]
	}
	t.partitions = t.partitions[n:]
	return first
}

// sendInChunks calls send at least once. It ends a chunk between two topics where it can. A node
// that cannot put chunks together takes each as a request of its own, so it gets a complete state whole.
func (s *sender) sendInChunks(topics []topicPart, complete bool, unpack func([]*meta.Partition) []cluster.Partition, send func(chunk []cluster.Topic, size int, more bool) error) error {
	topics = slices.Clone(topics)
	for {
		var chunk []cluster.Topic
		size := 0
		for len(topics) > 0 {
			t := &topics[0]
			n := len(t.partitions)
			if (s.chunks || !complete) && size+n > s.chunkSize {
				if n = s.chunkSize; size > 0 {
					break
				}
			}
			if chunk, size = append(chunk, t.cut(n, unpack)), size+n; len(t.partitions) == 0 {
				topics = topics[1:]
			}
		}
		if err := send(chunk, size, s.chunks && len(topics) > 0); err != nil || len(topics) == 0 {
			return err
		}
	}
}

// reportDeletions passes on which of the deletes just sent are done.
func (s *sender) reportDeletions(sent []cluster.ReplicaStop, results []cluster.PartitionResult) {
	refused := refusedWith(results, func(error) bool { return true })
	var changes []core.ReplicaStatus
	for _, stop := range sent {
		if !stop.Delete {
			continue
		}
		status := core.ReplicaStatus{Topic: stop.TopicID, Partition: stop.Partition}
		if key := (replicaKey{stop.TopicID, stop.Partition}); s.failed[key] {
			delete(s.failed, key)
			status.Condition = core.Recovered // A later move may bring the replica back.
			changes = append(changes, status)
		}
		if status.Condition = core.Deleted; refused[stop.TopicPartition] {
			status.Condition = core.NotDeleted
		}
		changes = append(changes, status)
	}
	s.report(changes)
}

// reportFailures passes on which of the replicas just sent have failed or recovered.
func (s *sender) reportFailures(sent []*entry, results []cluster.PartitionResult) {
	failed := refusedWith(results, func(err error) bool { return errors.Is(err, cluster.ErrStorage) })
	if len(failed) == 0 && len(s.failed) == 0 {
		return
	}
	var changes []core.ReplicaStatus
	for _, t := range sent {
		for _, p := range t.roles {
			switch key, now := (replicaKey{t.id, p.ID}), failed[cluster.TopicPartition{Topic: t.name, Partition: p.ID}]; {
			case now && !s.failed[key]:
				s.failed[key], changes = true, append(changes, core.ReplicaStatus{Topic: t.id, Partition: p.ID, Condition: core.Failed})
			case !now && s.failed[key]:
				delete(s.failed, key)
				changes = append(changes, core.ReplicaStatus{Topic: t.id, Partition: p.ID, Condition: core.Recovered})
			}
		}
	}
	s.report(changes)
}

func (s *sender) report(changes []core.ReplicaStatus) {
	if len(changes) > 0 {
		s.cfg.Report(core.ReplicaReport{Channel: s.to.Channel, Replicas: changes})
	}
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

// send makes one request, of size partitions. Any failure ends the connection, because a node
// heeds only its newest: a request that timed out cannot land after its repeat.
func send[R cluster.Response](ctx context.Context, s *sender, req cluster.RequestFor[R], size int) (resp R, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if s.conn == nil {
		conn, err := s.cfg.Transport.Dial(ctx, s.address)
		if err != nil {
			return resp, err
		}
		s.conn = conn
	}
	if resp, err = cluster.Call(ctx, s.conn, req); err == nil {
		s.answered()
		return resp, nil
	}
	if errors.Is(err, cluster.ErrInvalidRequest) && size > 1 {
		s.chunkSize = min(s.chunkSize, size/2) // The request may be past one of the node's limits.
	}
	s.disconnect()
	return resp, err
}

func (s *sender) disconnect() {
	if s.conn != nil {
		_ = s.conn.Close() // Nothing more is expected of it.
		s.conn = nil
	}
}

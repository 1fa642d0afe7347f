package broker

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/regent/regent/cluster"
)

// TrackerConfig describes a log at the moment that its broker begins to lead.
// Positions are the service's own, such as counts of entries, and never negative.
type TrackerConfig struct {
	// End is the position after the last entry, where this leader's epoch starts.
	End int64
	// Watermark is the highest watermark that the replica has heard of. Zero is
	// always safe.
	Watermark int64
	// MaxLag is how long a follower may be behind or silent before it leaves the
	// ISR, and so how long it can hold up writes and reads. The default is 30 s.
	MaxLag time.Duration
	// MinISR applies where [cluster.SettingMinISR] is not set. The default is 1.
	MinISR int
}

// Progress is what a follower says with each fetch. The follower first cuts off
// what its log has beyond the part that agrees with the leader's, and sends no
// Progress for a leader epoch once it has begun to act on a newer one.
type Progress struct {
	Follower cluster.BrokerID `json:"follower"`
	// BrokerEpoch is the follower's [Member.Epoch].
	BrokerEpoch cluster.BrokerEpoch `json:"broker_epoch"`
	// TopicID and LeaderEpoch are those of the follower's role.
	TopicID     cluster.TopicID     `json:"topic_id"`
	LeaderEpoch cluster.LeaderEpoch `json:"leader_epoch"`
	// End is the position up to which the follower's log is durable.
	End int64 `json:"end"`
	// Round repeats that of the last [Position] that the follower got in this role.
	Round uint64 `json:"round"`
}

// Position is what a leader says with each answer to a fetch.
type Position struct {
	// End is the end of the leader's log.
	End int64 `json:"end"`
	// Watermark is the position up to which every in-sync replica has the log.
	Watermark int64 `json:"watermark"`
	// Round is for the follower to repeat, which confirms reads.
	Round uint64 `json:"round"`
}

// Tracker runs one leadership of a replicated log, from what followers fetch. It
// removes followers that lag from the ISR, adds those that have caught up, and
// keeps the high watermark over the stored ISR and any proposed one.
//
// A write is: [Tracker.Writable], append durably, [Tracker.Appended], and
// [Tracker.WaitAcknowledged]. A read is: [Tracker.ConfirmRead], then look at the
// log up to the watermark that it returns. A fetch is: [Tracker.Check], see that
// the follower's log is a part of the leader's, [Tracker.Fetched], and send the
// entries up to the Position's End.
//
// A Tracker is safe for concurrent use, and waits for no lock that control traffic
// or another partition holds. Once its role's context has ended, its calls fail with
// the cause, such as [ErrReplaced].
type Tracker struct {
	// These are fixed. Only the methods of [isrPolicy] may look into replica, or take
	// anything but immutable values from replicas.
	replicas    *replicaSet
	replica     *replica
	name        Replica
	leaderEpoch cluster.LeaderEpoch
	ctx         context.Context
	cfg         TrackerConfig

	// isr is how the rest of the broker tells the tracker of changes without its lock.
	isr published[trackedISR]
	// requested is set while the tracker's request for a review has not been taken.
	requested atomic.Bool

	mu        sync.Mutex
	position  Position
	followers map[cluster.BrokerID]*follower
	moved     condition
	// minISR holds for as long as the settings are at settingsVersion.
	minISR          int
	settingsVersion uint64
}

// follower is what the leader knows of one other replica.
type follower struct {
	epoch    cluster.BrokerEpoch
	end      int64 // -1 before its first fetch
	round    uint64
	caughtUp time.Time // the last moment whose whole log it is known to have
	fetched  time.Time
	target   int64 // the leader's end at that fetch
}

// Track starts a [Tracker] for a change that says to lead, once the log is loaded
// and recovered: it clears Recovering. It can be called once.
func (c *Change) Track(cfg TrackerConfig) (*Tracker, error) {
	defer c.lock().Unlock()
	ctx := c.context()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case c.replica == nil || c.replica.kind != Lead:
		return nil, cluster.ErrNotLeader.Errorf("the role in %v is to %v", c.TopicPartition, c.Kind)
	case c.replica.policy != nil:
		return nil, cluster.ErrInvalidRequest.Errorf("the ISR of %v is tracked already", c.TopicPartition)
	case cfg.Watermark < 0 || cfg.Watermark > cfg.End || cfg.MaxLag < 0 || cfg.MinISR < 0:
		return nil, cluster.ErrInvalidRequest.Errorf("tracker config %+v has a negative value, or a Watermark beyond End", cfg)
	}
	cfg.MaxLag, cfg.MinISR = cmp.Or(cfg.MaxLag, 30*time.Second), max(cfg.MinISR, 1)
	s, r := c.dispatcher.replicas, c.replica
	t := &Tracker{
		replicas: s, replica: r, name: Replica{r.name(), r.id}, leaderEpoch: r.state.leaderEpoch, ctx: ctx, cfg: cfg,
		position:  Position{End: cfg.End, Watermark: cfg.Watermark, Round: s.rounds.Add(1)},
		followers: map[cluster.BrokerID]*follower{},
	}
	for _, id := range r.state.list(replicaList) {
		if id != s.self.ID {
			t.followers[id] = &follower{epoch: cluster.UnknownBrokerEpoch, end: -1, caughtUp: time.Now()}
		}
	}
	r.policy = t
	t.changed(r)
	return t, nil
}

// Position returns the log's end and watermark.
func (t *Tracker) Position() Position {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.advance(t.isr.load())
	return t.position
}

// Writable waits until the watermark has reached the end of the inherited log.
// It fails with [cluster.ErrNotEnoughReplicas] if the ISR is below its minimum.
func (t *Tracker) Writable(ctx context.Context) error {
	return t.WaitAcknowledged(ctx, t.cfg.End)
}

// Appended says that the leader's log is durable up to end.
func (t *Tracker) Appended(end int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil || end <= t.position.End {
		return
	}
	t.position.End = end
	t.moved.broadcast()
}

// WaitAcknowledged returns nil once every member of the stored ISR, and of any
// proposed one, has the log up to end, and the ISR has its minimum size. After an
// error the write is not acknowledged, though it may still be kept.
func (t *Tracker) WaitAcknowledged(ctx context.Context, end int64) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var refusal error
	err := t.await(ctx, func(isr trackedISR) bool {
		refusal = t.tooFew(isr)
		return t.position.Watermark >= end || refusal != nil
	})
	return cmp.Or(err, refusal)
}

func (t *Tracker) tooFew(isr trackedISR) error {
	settings := t.replicas.settings
	if version := settings.version.Load(); t.minISR == 0 || version != t.settingsVersion {
		t.minISR, t.settingsVersion = settings.minISR(t.name.Topic, t.cfg.MinISR), version
	}
	if len(isr.stored) < t.minISR {
		return cluster.ErrNotEnoughReplicas.Errorf("the ISR of %v has %d of the %d replicas that a write needs", t.name.TopicPartition, len(isr.stored), t.minISR)
	}
	return nil
}

// ConfirmRead waits until every replica that could have been elected has shown,
// since the call began, that it still follows this leader. The log up to the
// watermark that it returns holds every write acknowledged before the call, by
// any leader. Concurrent calls share a round trip.
func (t *Tracker) ConfirmRead(ctx context.Context) (watermark int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	round := t.replicas.rounds.Add(1)
	t.position.Round = round
	t.moved.broadcast()
	err = t.await(ctx, func(isr trackedISR) bool {
		for id, f := range t.followers {
			if f.round < round && isr.counts(id) {
				return false
			}
		}
		return t.position.Watermark >= t.cfg.End
	})
	if err != nil {
		return 0, err
	}
	return t.position.Watermark, nil
}

// Check refuses a follower of another topic or leader epoch, or of an earlier
// registration, and records nothing. Call it before comparing logs: a follower
// that truncates on the word of a deposed leader loses acknowledged writes.
func (t *Tracker) Check(p Progress) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.check(p)
}

// Fetched records a follower's progress. If there are neither entries nor a new
// round for it, it waits for some, up to a quarter of MaxLag; the follower then
// fetches again at once. It refuses what [Tracker.Check] does, and a follower
// whose log is longer than the leader's.
func (t *Tracker) Fetched(ctx context.Context, p Progress) (Position, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.record(p); err != nil {
		return Position{}, err
	}
	if !t.isAheadOf(p) {
		poll, cancel := context.WithTimeout(ctx, t.cfg.MaxLag/4)
		defer cancel()
		_ = t.await(poll, func(trackedISR) bool { return t.isAheadOf(p) }) // the end of a poll is no error
	}
	if err := cmp.Or(context.Cause(t.ctx), ctx.Err()); err != nil {
		return Position{}, err
	}
	return t.position, nil
}

func (t *Tracker) isAheadOf(p Progress) bool {
	return t.position.End > p.End || t.position.Round != p.Round
}

func (t *Tracker) check(p Progress) error {
	tp, f := t.name.TopicPartition, t.followers[p.Follower]
	switch {
	case t.ctx.Err() != nil:
		return context.Cause(t.ctx)
	case p.TopicID != t.name.TopicID:
		return cluster.ErrInconsistentTopicID.Errorf("%v has topic id %v, not %v", tp, t.name.TopicID, p.TopicID)
	case p.LeaderEpoch != t.leaderEpoch:
		return cluster.ErrFencedLeaderEpoch.Errorf("this leader of %v is at leader epoch %d, not %d", tp, t.leaderEpoch, p.LeaderEpoch)
	case f == nil:
		return cluster.ErrInvalidRequest.Errorf("broker %d is no follower of %v", p.Follower, tp)
	case p.BrokerEpoch < f.epoch:
		return cluster.ErrStaleBrokerEpoch.Errorf("broker %d has fetched with epoch %d, which is above %d", p.Follower, f.epoch, p.BrokerEpoch)
	}
	return nil
}

func (t *Tracker) record(p Progress) error {
	if err := t.check(p); err != nil {
		return err
	}
	tp, f := t.name.TopicPartition, t.followers[p.Follower]
	if p.End < 0 || p.End > t.position.End {
		return cluster.ErrInvalidRequest.Errorf("position %d is outside the log of %v, which ends at %d", p.End, tp, t.position.End)
	}
	now := time.Now()
	if p.End == t.position.End {
		f.caughtUp = now
	} else if p.End >= f.target {
		f.caughtUp = later(f.caughtUp, f.fetched) // under steady writes it is always a fetch behind
	}
	f.epoch, f.end, f.fetched, f.target = p.BrokerEpoch, p.End, now, t.position.End
	if p.Round <= t.position.Round {
		f.round = max(f.round, p.Round)
	}
	isr := t.isr.load()
	t.advance(isr)
	t.moved.broadcast()
	if t.mayJoin(isr, p.Follower, now) {
		t.replicas.reviews.request(t)
	}
	return nil
}

// await waits until holds is true of the ISR and the watermark that goes with it. It
// needs t.mu held, and fails once ctx or the role has ended.
func (t *Tracker) await(ctx context.Context, holds func(trackedISR) bool) error {
	for {
		isr, replaced := t.isr.watch()
		t.advance(isr)
		held := holds(isr)
		switch {
		case t.ctx.Err() != nil:
			return context.Cause(t.ctx)
		case held:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		}
		moved := t.moved.changed()
		t.mu.Unlock()
		select {
		case <-moved:
		case <-replaced:
		case <-ctx.Done():
		case <-t.ctx.Done():
		}
		t.mu.Lock()
	}
}

// advance raises the watermark as far as the ISR lets it go. It needs t.mu held, and
// an ISR that was loaded under it, because a follower joins under that lock.
func (t *Tracker) advance(isr trackedISR) {
	least := t.position.End
	for id, f := range t.followers {
		if isr.counts(id) {
			least = min(least, f.end)
		}
	}
	t.position.Watermark = max(t.position.Watermark, least)
}

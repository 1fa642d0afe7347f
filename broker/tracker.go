package broker

import (
	"cmp"
	"context"
	"slices"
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
// A Tracker is safe for concurrent use. Once its role's context has ended, its
// calls fail with the cause, such as [ErrReplaced].
type Tracker struct {
	m       *Member
	replica *replica
	ctx     context.Context
	cfg     TrackerConfig

	// Member.mu guards the rest.
	position  Position
	followers map[cluster.BrokerID]*follower
	moved     condition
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
	m := c.m
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx := c.context()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case c.replica == nil || c.replica.kind != Lead:
		return nil, cluster.ErrNotLeader.Errorf("the role in %v is to %v", c.TopicPartition, c.Kind)
	case c.replica.keeper != nil:
		return nil, cluster.ErrInvalidRequest.Errorf("the ISR of %v is tracked already", c.TopicPartition)
	case cfg.Watermark < 0 || cfg.Watermark > cfg.End || cfg.MaxLag < 0 || cfg.MinISR < 0:
		return nil, cluster.ErrInvalidRequest.Errorf("tracker config %+v has a negative value, or a Watermark beyond End", cfg)
	}
	cfg.MaxLag, cfg.MinISR = cmp.Or(cfg.MaxLag, 30*time.Second), max(cfg.MinISR, 1)
	m.round++
	t := &Tracker{
		m: m, replica: c.replica, ctx: ctx, cfg: cfg,
		position:  Position{End: cfg.End, Watermark: cfg.Watermark, Round: m.round},
		followers: map[cluster.BrokerID]*follower{},
	}
	for _, id := range c.replica.state.list(replicaList) {
		if id != m.self.ID {
			t.followers[id] = &follower{epoch: cluster.UnknownBrokerEpoch, end: -1, caughtUp: time.Now()}
		}
	}
	c.replica.keeper = t
	t.changed(c.replica)
	return t, nil
}

// Position returns the log's end and watermark.
func (t *Tracker) Position() Position {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	return t.position
}

// Writable waits until the watermark has reached the end of the inherited log.
// It fails with [cluster.ErrNotEnoughReplicas] if the ISR is below its minimum.
func (t *Tracker) Writable(ctx context.Context) error {
	return t.WaitAcknowledged(ctx, t.cfg.End)
}

// Appended says that the leader's log is durable up to end.
func (t *Tracker) Appended(end int64) {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	if t.ctx.Err() != nil || end <= t.position.End {
		return
	}
	t.position.End = end
	t.advance()
}

// WaitAcknowledged returns nil once every member of the stored ISR, and of any
// proposed one, has the log up to end, and the ISR has its minimum size. After an
// error the write is not acknowledged, though it may still be kept.
func (t *Tracker) WaitAcknowledged(ctx context.Context, end int64) error {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	if err := t.await(ctx, func() bool { return t.position.Watermark >= end || t.tooFew() != nil }); err != nil {
		return err
	}
	return t.tooFew()
}

func (t *Tracker) tooFew() error {
	have, need := len(t.replica.state.list(isrList)), t.m.minISR(t.replica.topic.name, t.cfg.MinISR)
	if have < need {
		return cluster.ErrNotEnoughReplicas.Errorf("the ISR of %v has %d of the %d replicas that a write needs", t.replica.name(), have, need)
	}
	return nil
}

// ConfirmRead waits until every replica that could have been elected has shown,
// since the call began, that it still follows this leader. The log up to the
// watermark that it returns holds every write acknowledged before the call, by
// any leader. Concurrent calls share a round trip.
func (t *Tracker) ConfirmRead(ctx context.Context) (watermark int64, err error) {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	t.m.round++
	round := t.m.round
	t.position.Round = round
	t.moved.broadcast()
	err = t.await(ctx, func() bool {
		for id, f := range t.followers {
			if f.round < round && t.counts(id) {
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
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	return t.check(p)
}

// Fetched records a follower's progress. If there are neither entries nor a new
// round for it, it waits for some, up to a quarter of MaxLag; the follower then
// fetches again at once. It refuses what [Tracker.Check] does, and a follower
// whose log is longer than the leader's.
func (t *Tracker) Fetched(ctx context.Context, p Progress) (Position, error) {
	t.m.mu.Lock()
	defer t.m.mu.Unlock()
	if err := t.record(p); err != nil {
		return Position{}, err
	}
	poll, cancel := context.WithTimeout(ctx, t.cfg.MaxLag/4)
	defer cancel()
	_ = t.await(poll, func() bool { return t.position.End > p.End || t.position.Round != p.Round })
	if err := cmp.Or(context.Cause(t.ctx), ctx.Err()); err != nil {
		return Position{}, err
	}
	return t.position, nil
}

func (t *Tracker) check(p Progress) error {
	r, f := t.replica, t.followers[p.Follower]
	switch {
	case t.ctx.Err() != nil:
		return context.Cause(t.ctx)
	case p.TopicID != r.id:
		return cluster.ErrInconsistentTopicID.Errorf("%v has topic id %v, not %v", r.name(), r.id, p.TopicID)
	case p.LeaderEpoch != r.state.leaderEpoch:
		return cluster.ErrFencedLeaderEpoch.Errorf("this leader of %v is at leader epoch %d, not %d", r.name(), r.state.leaderEpoch, p.LeaderEpoch)
	case f == nil:
		return cluster.ErrInvalidRequest.Errorf("broker %d is no follower of %v", p.Follower, r.name())
	case p.BrokerEpoch < f.epoch:
		return cluster.ErrStaleBrokerEpoch.Errorf("broker %d has fetched with epoch %d, which is above %d", p.Follower, f.epoch, p.BrokerEpoch)
	}
	return nil
}

func (t *Tracker) record(p Progress) error {
	if err := t.check(p); err != nil {
		return err
	}
	r, f := t.replica, t.followers[p.Follower]
	if p.End < 0 || p.End > t.position.End {
		return cluster.ErrInvalidRequest.Errorf("position %d is outside the log of %v, which ends at %d", p.End, r.name(), t.position.End)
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
	t.advance()
	if t.mayJoin(p.Follower, now) {
		t.m.schedule(r, now)
	}
	return nil
}

// await needs Member.mu held. holds is only asked while the role lasts.
func (t *Tracker) await(ctx context.Context, holds func() bool) error {
	held := t.moved.await(ctx, &t.m.mu, t.ctx.Done(), func() bool { return t.ctx.Err() != nil || holds() })
	if t.ctx.Err() != nil || held {
		return context.Cause(t.ctx)
	}
	return ctx.Err()
}

// counts reports whether the store may hold an ISR with this follower.
func (t *Tracker) counts(id cluster.BrokerID) bool {
	r := t.replica
	return slices.Contains(r.state.list(isrList), id) ||
		r.proposal != nil && slices.ContainsFunc(r.proposal.isr, func(m cluster.ISRMember) bool { return m.ID == id })
}

// advance raises the watermark as far as it can go, and wakes all who wait.
func (t *Tracker) advance() {
	least := t.position.End
	for id, f := range t.followers {
		if t.counts(id) {
			least = min(least, f.end)
		}
	}
	t.position.Watermark = max(t.position.Watermark, least)
	t.moved.broadcast()
}

// mayJoin demands the start of the epoch as well as the watermark, because a new
// leader's watermark can be below what its predecessor acknowledged.
func (t *Tracker) mayJoin(id cluster.BrokerID, now time.Time) bool {
	f := t.followers[id]
	if t.counts(id) || f.end < max(t.position.Watermark, t.cfg.End) || now.Sub(f.caughtUp) >= t.cfg.MaxLag {
		return false
	}
	b, ok := t.m.joinable(t.replica, id)
	return ok && (b.Epoch == f.epoch || b.Epoch == cluster.UnknownBrokerEpoch)
}

func (t *Tracker) changed(r *replica) {
	t.advance()
	t.m.schedule(r, time.Now())
}

func (t *Tracker) review(r *replica, now time.Time) {
	stored := r.state.list(isrList)
	isr := slices.DeleteFunc(members(stored), func(member cluster.ISRMember) bool {
		f := t.followers[member.ID]
		if f == nil {
			return false
		}
		lagging := f.caughtUp.Add(t.cfg.MaxLag)
		if now.Before(lagging) {
			t.m.schedule(r, lagging)
		}
		return !now.Before(lagging)
	})
	if len(isr) < len(stored) || r.state.recovering {
		t.m.propose(r, isr)
		return
	}
	for _, id := range r.state.list(replicaList) {
		if id != t.m.self.ID && t.mayJoin(id, now) {
			isr = append(isr, cluster.ISRMember{ID: id, Epoch: t.followers[id].epoch})
		}
	}
	if len(isr) > len(stored) {
		t.m.propose(r, isr)
	}
}

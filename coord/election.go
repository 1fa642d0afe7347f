package coord

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
)

// Verdict is what an [Election] makes of the bytes of a claim.
type Verdict int

const (
	// Sound means that the claim stands, provided that it is ephemeral and
	// has not been overwritten.
	Sound Verdict = iota
	// Unsound means that candidates remove the claim and run.
	Unsound
	// Foreign means that the claim belongs to some other system. It is left
	// alone and reported, even if it is persistent or overwritten.
	Foreign
)

// Election picks one holder of a claim at a time. Winning is one transaction
// that creates the ephemeral claim and advances the counter.
type Election struct {
	// Claim is the path of the winner's node.
	Claim   string
	Counter Counter
	// Data, if set, returns the bytes of this candidate's claim.
	Data func() []byte
	// Judge, if set, weighs the bytes of another's claim. By default any are sound.
	Judge func(claim []byte) Verdict
	// Report, if set, is told what keeps the election from being held, such as
	// a foreign claim, a counter that holds garbage or a store whose calls have
	// been failing for a few seconds, and nil when that has cleared.
	// [Election.Campaign] calls it on each change.
	Report func(error)
	// Logger is silent by default.
	Logger hclog.Logger
}

// Campaign waits until the session wins. It fails only if the election's paths
// are invalid, or when ctx or the session ends; ctx also bounds the term.
//
// A claim that an earlier term of this session left behind is removed and run
// for again, so a session must not campaign twice at once.
func (e Election) Campaign(ctx context.Context, s *Session) (*Term, error) {
	if err := checkOps([]Op{Create(e.Claim, nil), Create(e.Counter.Path, nil), Create(e.Counter.Tokens, nil)}, s.Limits()); err != nil {
		return nil, fmt.Errorf("election needs three different paths: %w", err)
	}
	if e.Logger == nil {
		e.Logger = hclog.NewNullLogger()
	}
	c := &candidate{Election: e, s: s, changed: newSignal()}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	detach := context.AfterFunc(s.ctx, func() { c.cancel(s.Err()) })
	context.AfterFunc(c.ctx, func() { detach() })

	for pause := new(backoff.Backoff); ctx.Err() == nil && s.Err() == nil; {
		term, err := c.round()
		switch {
		case term != nil:
			go term.monitor()
			return term, nil
		case err == nil:
			pause.Reset()
			c.failingSince = time.Time{}
		case ctx.Err() == nil && s.Err() == nil:
			if errs.IsAny(err, ErrUnavailable, ErrUnknownOutcome) {
				c.interrupted(err)
			} else {
				c.report(err)
			}
			pause.Wait(c.ctx)
		}
	}
	if c.outageReported && e.Report != nil { // the next campaign would not know to clear it
		e.Report(nil)
	}
	err := s.withEnd(ctx.Err())
	c.cancel(err)
	if c.bid != nil && s.Err() == nil {
		go c.withdraw(*c.bid)
	}
	return nil, fmt.Errorf("campaign for %s: %w", e.Claim, err)
}

// candidate is one call of Campaign.
type candidate struct {
	Election
	s       *Session
	ctx     context.Context // of the campaign, and then of the term
	cancel  context.CancelCauseFunc
	changed signal

	watching int    // how many of the two watches are armed
	bid      *Fence // of a transaction that has or may have won
	unsure   bool   // whether a write has yet to be settled
	reported string

	failingSince   time.Time // of the current series of rounds that the store did not answer
	outageReported bool
}

// interrupted takes note of a round that the store did not answer. A series of those is reported
// once it has outlasted an ordinary change of the store's leader.
func (c *candidate) interrupted(err error) {
	const longestSilence = 5 * time.Second
	c.Logger.Debug("election interrupted", "error", err)
	if c.failingSince.IsZero() {
		c.failingSince = time.Now()
	}
	if !c.outageReported && time.Since(c.failingSince) >= min(c.s.Timeout()/2, longestSilence) {
		c.report(fmt.Errorf("the election keeps failing: %w", err))
		c.outageReported = true
	}
}

// scene is the election's nodes. The counter was read first: if it has not
// moved since, nobody has won since the claim was read.
type scene struct {
	reading
	claim Node
}

func (c *candidate) look(ctx context.Context) (scene, error) {
	r, err := c.Counter.read(ctx, c.s)
	if err != nil {
		return scene{}, err
	}
	claim, err := c.s.GetMany(ctx, []string{c.Claim})
	if err != nil {
		return scene{}, err
	}
	return scene{r, claim[0]}, nil
}

// holds reports whether the claim is as this session wrote it.
func (c *candidate) holds(claim Node) bool {
	return claim.Owner == c.s.ID() && claim.Version == 0
}

// round looks at the store and takes one step, or waits for a change.
func (c *candidate) round() (*Term, error) {
	for paths := []string{c.Claim, c.Counter.Path}; c.watching < len(paths); c.watching++ {
		if err := c.s.Watch(c.ctx, paths[c.watching], WatchNode, c.changed.raise); err != nil {
			return nil, err
		}
	}
	if c.unsure {
		if err := c.s.read(c.ctx, c.s.conn.Settle); err != nil { // once, so that Campaign sees each failure
			return nil, err
		}
		c.unsure = false
	}
	now, err := c.look(c.ctx)
	if err != nil {
		return nil, err
	}
	if c.bid != nil && c.holds(now.claim) && now.shows(*c.bid) {
		c.report(nil)
		return newTerm(c, *c.bid, now), nil
	}
	if now.claim.Owner != c.s.ID() {
		c.bid = nil
	}

	verdict := c.judge(now.claim)
	_, garbage := now.latest()
	switch {
	case verdict == Sound:
		c.report(nil)
	case verdict == Foreign:
		c.report(fmt.Errorf("%s is held by another system and is left alone: %.200q", c.Claim, now.claim.Data))
	case garbage != nil:
		c.report(garbage)
	case now.claim.Exists:
		return nil, c.step(c.unseat(now))
	default:
		return nil, c.step(c.run(now))
	}
	c.changed.wait(c.ctx)
	return nil, nil
}

// judge counts a missing claim as unsound.
func (c *candidate) judge(claim Node) Verdict {
	if !claim.Exists {
		return Unsound
	}
	verdict := Sound
	if c.Judge != nil {
		verdict = c.Judge(claim.Data)
	}
	if verdict != Foreign && (claim.Owner == 0 || claim.Owner == c.s.ID() || claim.Version != 0) {
		return Unsound
	}
	return verdict
}

// step digests the outcome of a write. Losing a race is no error.
func (c *candidate) step(err error) error {
	c.unsure = errors.Is(err, ErrUnknownOutcome)
	if lostRace(err) {
		return nil
	}
	return err
}

func lostRace(err error) bool {
	return errs.IsAny(err, ErrFenced, ErrExists, ErrNoNode, ErrBadVersion)
}

func (c *candidate) run(now scene) error {
	if err := ensureParent(c.ctx, c.s, c.Claim); err != nil {
		return err
	}
	var data []byte
	if c.Data != nil {
		data = c.Data()
	}
	fence, _, err := now.advance(c.ctx, c.s, 0, CreateEphemeral(c.Claim, data))
	if err == nil || errors.Is(err, ErrUnknownOutcome) {
		c.bid = &fence
	}
	if value, _ := now.value(); err == nil && fence.Epoch != value+1 {
		c.Logger.Warn("epoch counter was missing or too low; moved it above the last epoch",
			"path", c.Counter.Path, "found", value, "epoch", fence.Epoch)
	}
	return err
}

func (c *candidate) unseat(now scene) error {
	err := c.remove(c.ctx, now)
	if err == nil && !c.holds(now.claim) {
		c.Logger.Warn("removed an invalid claim", "path", c.Claim, "claim", hclog.Quote(fmt.Sprintf("%.200s", now.claim.Data)))
	}
	return err
}

// remove deletes the claim that was read, and never one that has been won since.
func (c *candidate) remove(ctx context.Context, now scene) error {
	guards := []Op{Check(now.Path, now.node.Version)}
	if !now.node.Exists {
		// Only a create can check for absence. Kafka starts its counter at 0 too.
		if err := ensureParent(ctx, c.s, now.Path); err != nil {
			return err
		}
		guards[0] = Create(now.Path, formatEpoch(0))
	}
	if now.parent.Exists {
		guards = append(guards, Check(now.Tokens, now.parent.Version))
	}
	_, err := commitGuarded(ctx, c.s, guards, []Op{Delete(c.Claim, now.claim.Version)})
	return err
}

// giveUp removes the claim for as long as mine says that it should go.
func (c *candidate) giveUp(ctx context.Context, mine func(scene) bool) error {
	return c.s.retry(ctx, func() error {
		for {
			now, err := c.look(ctx)
			if err != nil || !c.holds(now.claim) || !mine(now) {
				return err
			}
			if err := c.remove(ctx, now); !lostRace(err) {
				return err
			}
		}
	})
}

// withdraw frees a claim that was won as the campaign was called off, which
// nobody would act on. It ends with the session at the latest.
func (c *candidate) withdraw(bid Fence) {
	ctx := c.s.ctx
	err := c.s.Settle(ctx)
	if err == nil {
		err = c.giveUp(ctx, func(now scene) bool { return len(now.tokens) == 0 || now.tokens[0] <= bid.Epoch })
	}
	if err != nil && ctx.Err() == nil {
		c.Logger.Warn("cannot withdraw from the election", "path", c.Claim, "error", err)
	}
}

func (c *candidate) report(obstacle error) {
	text := ""
	if obstacle != nil {
		text = obstacle.Error()
	}
	if text == c.reported {
		return
	}
	c.reported, c.outageReported = text, false
	if obstacle != nil {
		c.Logger.Error("election is blocked", "error", obstacle)
	} else {
		c.Logger.Info("election is no longer blocked")
	}
	if c.Report != nil {
		c.Report(obstacle)
	}
}

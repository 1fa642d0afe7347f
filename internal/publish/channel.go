package publish

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/core"
)

const (
	// parcelSize is about how many partitions one delivery takes. An urgent update waits for
	// one delivery at most.
	parcelSize = 4096
	// stallAfter is how long a node may take nothing before that is reported. Brokers register
	// before they serve, so the first failures are no news.
	stallAfter = 2 * time.Second
	// Every node hears of every change, so a stream of small ones costs more the more nodes there
	// are. After a delivery, a channel therefore lets mere metadata gather for pausePerNode for
	// each node. A pause below shortestPause would merge too little to be worth its timer.
	pausePerNode, shortestPause, longestPause = 100 * time.Microsecond, 2 * time.Millisecond, 100 * time.Millisecond
)

// channel delivers a backlog to one registration of one node.
type channel struct {
	cfg    *Config
	to     core.Recipient
	ctx    context.Context
	close  context.CancelFunc
	wake   chan struct{}
	sender *sender

	mu      sync.Mutex
	backlog backlog
	// pause is how long metadata gathers after a delivery, and pausing says that it does so now.
	pause   time.Duration
	pausing bool
	// delivered is the number of the last update that the node has had in full, with all
	// before it. progress is closed and replaced whenever a delivery ends.
	delivered int
	progress  chan struct{}
	// began is when the delivery in hand started, and failure why the last one failed.
	began   time.Time
	failure error
	// stall runs from the first request that is not answered until one is. reported is the
	// health that the core was last told.
	stall    *time.Timer
	reported core.ChannelHealth
}

func newChannel(ctx context.Context, cancel context.CancelFunc, cfg *Config, to core.Recipient, known *brokerList) *channel {
	ch := &channel{cfg: cfg, to: to, ctx: ctx, close: cancel, wake: make(chan struct{}, 1), progress: make(chan struct{})}
	ch.sender = newSender(cfg, to, known, ch.stillAnswering)
	return ch
}

// offer changes the backlog, without waiting for the node.
func (ch *channel) offer(pause time.Duration, change func(*backlog)) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.backlog.updates++
	change(&ch.backlog)
	ch.pause = pause
	ch.signal()
}

// hurry ends any pause, and returns the number of the latest update.
func (ch *channel) hurry() int {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.backlog.sendNow = !ch.backlog.empty()
	ch.signal()
	return ch.backlog.updates
}

// signal wakes the goroutine if it has something to send now. It needs ch.mu held.
func (ch *channel) signal() {
	if ch.ready() {
		select {
		case ch.wake <- struct{}{}:
		default:
		}
	}
}

func (ch *channel) ready() bool {
	return !ch.backlog.empty() && (!ch.pausing || ch.backlog.sendNow || ch.backlog.complete)
}

// beginPause returns what ends the pause, or nil if there is to be none.
func (ch *channel) beginPause() <-chan time.Time {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.pausing = ch.sender.deltas != nil && ch.pause >= shortestPause; !ch.pausing {
		return nil
	}
	return time.After(ch.pause)
}

func (ch *channel) endPause() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.pausing = false
}

func (ch *channel) run() {
	defer ch.sender.disconnect()
	defer ch.stopStallTimer()
	var retry backoff.Backoff
	var pauseOver <-chan time.Time
	for ch.ctx.Err() == nil {
		p := ch.takeParcel()
		if p == nil {
			select {
			case <-ch.wake:
			case <-pauseOver:
				ch.endPause()
			case <-ch.ctx.Done():
			}
			continue
		}
		err := ch.sender.deliver(ch.ctx, p)
		if ch.finish(p, err); err == nil {
			retry.Reset()
			pauseOver = ch.beginPause()
		} else {
			ch.endPause()
			retry.Wait(ch.ctx)
		}
	}
}

func (ch *channel) takeParcel() *parcel {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !ch.ready() {
		return nil
	}
	if ch.began = time.Now(); ch.stall == nil {
		var timer *time.Timer
		timer = time.AfterFunc(stallAfter, func() {
			ch.mu.Lock()
			defer ch.mu.Unlock()
			if ch.stall == timer {
				ch.reportStall()
			}
		})
		ch.stall = timer
	}
	return ch.backlog.take(parcelSize)
}

// stillAnswering notes that the node has taken a chunk, so that a long delivery is no stall.
func (ch *channel) stillAnswering() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.failure == nil {
		ch.stall.Reset(stallAfter)
	}
}

func (ch *channel) stopStallTimer() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.stall != nil {
		ch.stall.Stop()
		ch.stall = nil
	}
}

// finish records how a delivery ended, and puts back what it has left undelivered.
func (ch *channel) finish(p *parcel, err error) {
	if err == nil {
		ch.stopStallTimer()
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.began, ch.failure = time.Time{}, err
	switch {
	case err != nil:
		if ch.backlog.putBack(p); ch.reported.Trouble != nil {
			ch.reportStall()
		}
	case ch.reported.Trouble != nil:
		ch.cfg.Logger.Info("a node takes updates again", "broker", ch.to.ID)
		ch.reported = core.ChannelHealth{Channel: ch.to.Channel}
		ch.cfg.Report(ch.reported)
	}
	if err == nil {
		ch.delivered = max(ch.delivered, p.upTo)
	}
	close(ch.progress)
	ch.progress = make(chan struct{})
}

// reportStall needs ch.mu held.
func (ch *channel) reportStall() {
	health := core.ChannelHealth{Channel: ch.to.Channel, Overflowed: ch.backlog.tombstones > maxTombstones}
	if health.Trouble = fmt.Errorf("%s has not answered for %v", ch.sender.address, stallAfter); ch.failure != nil {
		health.Trouble = fmt.Errorf("%s: %w", ch.sender.address, ch.failure)
	}
	if ch.reported.Trouble == nil && ch.ctx.Err() == nil {
		ch.cfg.Logger.Warn("cannot update a node; trying again", "broker", ch.to.ID, "error", health.Trouble)
	}
	// The text of a network error can differ each time, so only a new kind of trouble is news.
	if was := ch.reported.Trouble; was == nil || health.Overflowed || cluster.CodeOf(was) != cluster.CodeOf(health.Trouble) {
		ch.reported = health
		ch.cfg.Report(health)
	}
}

// awaitDelivery waits until the node has had the update with the wanted number. It gives up on a node
// that is failing, or that has taken longer than timeout since the wait or its delivery began.
func (ch *channel) awaitDelivery(ctx context.Context, wanted int, began time.Time, timeout time.Duration) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if !ch.began.IsZero() && ch.began.Before(began) {
		began = ch.began
	}
	ctx, cancel := context.WithDeadline(ctx, began.Add(timeout))
	defer cancel()
	idle := func() bool { return ch.began.IsZero() && ch.backlog.empty() }
	for ch.delivered < wanted && !idle() && ch.failure == nil && ctx.Err() == nil && ch.ctx.Err() == nil {
		progress := ch.progress
		ch.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		case <-ch.ctx.Done():
		}
		ch.mu.Lock()
	}
}

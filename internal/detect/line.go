package detect

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
)

// line sends heartbeats to one process, over one connection after another.
type line struct {
	d       *Detector
	address string
	process cluster.ProcessID
	// limit is how long the process may take to answer.
	limit time.Duration
	// beats holds the latest outcome that has not been taken.
	beats chan beat
	stop  context.CancelFunc
	done  chan struct{}
	// trouble is the latest error since the last answer. It belongs to await's caller.
	trouble error
}

// beat is the outcome of one heartbeat. A broken connection alone gives no finding.
type beat struct {
	finding cluster.Finding
	err     error
}

func (d *Detector) open(ctx context.Context, address string, process cluster.ProcessID, limit time.Duration) *line {
	l := &line{d: d, address: address, process: process, limit: limit, beats: make(chan beat, 1), done: make(chan struct{})}
	ctx, l.stop = context.WithCancel(ctx)
	go l.run(ctx)
	return l
}

func (l *line) close() {
	l.stop()
	<-l.done
}

// hold is how long a heartbeat stays open, which is also the time between two.
func (l *line) hold() time.Duration { return min(l.limit/6, time.Second) }

func (l *line) run(ctx context.Context) {
	defer close(l.done)
	pause := backoff.Backoff{Max: l.hold()}
	for ctx.Err() == nil {
		began := time.Now()
		answered, last := l.converse(ctx)
		l.post(last)
		// The end of a connection that has served is looked into at once.
		if answered && time.Since(began) > l.hold() {
			pause.Reset()
		} else {
			pause.Wait(ctx)
		}
	}
}

// converse sends heartbeats on one connection, and returns the outcome that ended it.
func (l *line) converse(ctx context.Context) (answered bool, last beat) {
	dialing, cancel := context.WithTimeout(ctx, l.limit/2)
	conn, err := l.d.transport.Dial(dialing, l.address)
	if cancel(); errors.Is(err, syscall.ECONNREFUSED) {
		return false, beat{cluster.Crashed, errors.New("the connection was refused")}
	} else if err != nil {
		return false, beat{err: err}
	}
	defer func() { _ = conn.Close() }() // Nothing more is expected of it.
	for req := new(cluster.HeartbeatRequest); ; req, answered = (&cluster.HeartbeatRequest{Hold: l.hold()}), true {
		calling, cancel := context.WithTimeout(ctx, l.limit)
		resp, err := cluster.Call(calling, conn, req)
		switch cancel(); {
		case err != nil:
			return answered, beat{err: err}
		case resp.Process != l.process:
			return false, beat{cluster.Crashed, errors.New("another process answered")}
		}
		l.post(beat{finding: cluster.Answers})
	}
}

// post replaces an outcome that has not been taken, unless that says more.
func (l *line) post(b beat) {
	select {
	case older := <-l.beats:
		if b.finding == "" && older.finding != "" {
			b = older
		}
	default:
	}
	l.beats <- b
}

// ticks is into how many parts a wait is cut, to notice a pause of this process.
const ticks = 6

// await returns the next finding, or Silent if there is none within d. It returns none if
// ctx ends, or if this process was paused or starved meanwhile, which shows as a timer that
// is late. The silence may then have been its own.
func (l *line) await(ctx context.Context, d time.Duration) cluster.Finding {
	tick := d / ticks
	for range ticks {
		began := time.Now()
		for due := l.d.after(tick); due != nil; {
			select {
			case <-ctx.Done():
				return ""
			case <-due:
				due = nil
			case b := <-l.beats:
				if l.trouble = b.err; b.finding != "" {
					return b.finding
				}
			}
		}
		if time.Since(began) > 2*tick {
			return ""
		}
	}
	return cluster.Silent
}

// hasAnswered reports whether an answer has come that await has not returned.
func (l *line) hasAnswered() bool {
	select {
	case b := <-l.beats:
		return b.finding == cluster.Answers
	default:
		return false
	}
}

// evidence puts into words what await has just returned.
func (l *line) evidence(found cluster.Finding) string {
	switch {
	case found == cluster.Crashed:
		return l.trouble.Error()
	case l.trouble == nil || errors.Is(l.trouble, context.DeadlineExceeded):
		return fmt.Sprintf("no answer for %v", l.limit)
	}
	return fmt.Sprintf("no answer for %v: %.200v", l.limit, l.trouble)
}

package kv

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

// ErrUnknownOutcome means that a write was not acknowledged, and yet may take
// effect, now or later. After any other error it never will.
var ErrUnknownOutcome = errors.New("the write may or may not take effect")

// leader is one leadership of one partition. It may have been deposed without
// having heard, so all that it answers goes through the tracker.
type leader struct {
	change  *broker.Change
	role    context.Context
	log     *log
	tracker *broker.Tracker
}

func (s *Service) lead(role context.Context, c *broker.Change, l *log, tail mark, ready func()) error {
	tracker, err := c.Track(broker.TrackerConfig{End: tail.End, MaxLag: s.opts.MaxLag})
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.leaders[c.TopicPartition] = &leader{change: c, role: role, log: l, tracker: tracker}
	s.mu.Unlock()
	ready()

	<-role.Done()
	s.mu.Lock()
	delete(s.leaders, c.TopicPartition)
	s.mu.Unlock()
	return nil
}

func (s *Service) leaderOf(tp cluster.TopicPartition) *leader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.leaders[tp]
}

func (l *leader) write(ctx context.Context, e entry) error {
	if err := l.tracker.Writable(ctx); err != nil {
		return err
	}
	e.Epoch = l.change.LeaderEpoch
	tail, err := l.log.append(l.role, e)
	if err == nil {
		l.tracker.Appended(tail.End)
		err = l.tracker.WaitAcknowledged(ctx, tail.End)
	} else {
		l.change.Fail(err) // which does nothing if the error is that the role has ended
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return nil
}

func (l *leader) read(ctx context.Context, key []byte) (entry, error) {
	watermark, err := l.tracker.ConfirmRead(ctx)
	if err != nil {
		return entry{}, err
	}
	e, err := l.log.get(key, watermark)
	return e, errors.Join(err, context.Cause(l.role)) // a later role may have truncated the log
}

type fetchRequest struct {
	cluster.TopicPartition
	broker.Progress
	// LastEpoch is that of the entry before End.
	LastEpoch cluster.LeaderEpoch `json:"last_epoch"`
}

type fetchResponse struct {
	// Diverged, if set, is what the follower must truncate by.
	Diverged *mark   `json:"diverged"`
	Entries  []entry `json:"entries"`
	Round    uint64  `json:"round"`
}

func (l *leader) fetch(ctx context.Context, req fetchRequest) (resp fetchResponse, err error) {
	// Only the follower's own leader may make it truncate.
	if err := l.tracker.Check(req.Progress); err != nil {
		return resp, err
	}
	// Its position counts only once its log is known to be a part of this one.
	ours, diverged, err := l.log.diverges(mark{End: req.End, Epoch: req.LastEpoch})
	if err != nil {
		return resp, err
	}
	if diverged {
		return fetchResponse{Diverged: &ours}, context.Cause(l.role)
	}
	now, err := l.tracker.Fetched(ctx, req.Progress)
	if err != nil {
		return resp, err
	}
	batch, err := l.log.read(req.End, now.End)
	return fetchResponse{Entries: batch, Round: now.Round}, errors.Join(err, context.Cause(l.role))
}

// The pause after a failed fetch starts short, since a follower often hears of its role a moment
// before the new leader does, and every write waits for it.
const firstPause, longestPause = 2 * time.Millisecond, 100 * time.Millisecond

// follow copies from the role's leader until the role ends. From then on it neither
// writes nor fetches, which is what fences that leader.
func (s *Service) follow(ctx context.Context, role broker.Role, l *log, tail mark) error {
	member := s.member.Load()
	var round uint64
	pause := firstPause
	for role.Leader != cluster.NoBroker && ctx.Err() == nil {
		resp, err := s.fetchFrom(ctx, role.Leader, fetchRequest{
			TopicPartition: role.TopicPartition,
			LastEpoch:      tail.Epoch,
			Progress: broker.Progress{
				Follower: member.ID(), BrokerEpoch: member.Epoch(),
				TopicID: role.TopicID, LeaderEpoch: role.LeaderEpoch, End: tail.End, Round: round,
			},
		})
		if err != nil {
			s.logger.Debug("a fetch failed", "partition", role.TopicPartition, "error", err)
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
			pause = min(2*pause, longestPause)
			continue
		}
		pause = firstPause
		if round = resp.Round; resp.Diverged != nil {
			from := tail.End
			tail, err = l.truncate(ctx, *resp.Diverged)
			s.logger.Info("truncated a log", "partition", role.TopicPartition, "from", from, "to", tail.End)
		} else if len(resp.Entries) > 0 {
			tail, err = l.append(ctx, resp.Entries...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) fetchFrom(ctx context.Context, id cluster.BrokerID, req fetchRequest) (resp fetchResponse, err error) {
	peer, live := s.member.Load().Broker(id)
	if !live {
		return resp, cluster.ErrLeaderNotAvailable
	}
	body, err := json.Marshal(req)
	if err != nil {
		return resp, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*s.opts.MaxLag)
	defer cancel()
	status, body, err := exchange(ctx, s.opts.Transport, http.MethodPost, "http://"+peer.ServiceAddress+"/fetch", body)
	if err != nil {
		return resp, err
	}
	if status != http.StatusOK {
		return resp, fmt.Errorf("node %d answered %d: %q", id, status, body)
	}
	err = json.Unmarshal(body, &resp)
	return resp, err
}

// exchange makes one request, and follows no redirect.
func exchange(ctx context.Context, via http.RoundTripper, method, url string, body []byte) (status int, answer []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	resp, err := via.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err = io.ReadAll(resp.Body)
	return resp.StatusCode, answer, err
}

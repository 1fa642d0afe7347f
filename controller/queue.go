package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// eventKind names an event in logs and figures.
type eventKind string

const (
	evTakeover       eventKind = "takeover"
	evBrokers        eventKind = "broker_change"
	evTopicList      eventKind = "topic_list"
	evTopics         eventKind = "topic_change"
	evMarkers        eventKind = "topic_deletion"
	evRetryDeletions eventKind = "deletion_retry"
	evPlan           eventKind = "reassignment_plan"
	evMoves          eventKind = "reassignment"
	evPreferred      eventKind = "preferred_election"
	evRebalance      eventKind = "auto_rebalance"
	evRejoin         eventKind = "rejoin_rebalance"
	evISRNotices     eventKind = "isr_notice"
	evLogDirNotices  eventKind = "log_dir_notice"
	evSettings       eventKind = "settings_change"
	evReport         eventKind = "report"
	evAnswers        eventKind = "broker_answer"
	evRequest        eventKind = "request"
)

// event is one turn of the loop. Without a call it only says "look again", so
// one in the queue stands for any number.
type event struct {
	kind   eventKind
	queued time.Time
	call   *call
}

// queue hands events to the loop in arrival order. It holds at most one of each
// kind, and a bounded number of calls.
type queue struct {
	maxCalls int
	ready    chan struct{}

	mu      sync.Mutex
	events  []event
	waiting map[eventKind]bool
	calls   int
	// topics names the topics that evTopics is about.
	topics map[string]struct{}
	alarms map[eventKind]*alarm
}

type alarm struct {
	timer *time.Timer
	due   time.Time
}

func newQueue(maxCalls int) *queue {
	return &queue{
		maxCalls: maxCalls,
		ready:    make(chan struct{}, 1),
		waiting:  map[eventKind]bool{},
		topics:   map[string]struct{}{},
		alarms:   map[eventKind]*alarm{},
	}
}

func (q *queue) push(e event) {
	e.queued = time.Now()
	q.events = append(q.events, e)
	signal(q.ready)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// post queues an event of the kind, unless one is waiting.
func (q *queue) post(kind eventKind) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.waiting[kind] {
		q.waiting[kind] = true
		q.push(event{kind: kind})
	}
}

func (q *queue) postTopic(name string) {
	q.mu.Lock()
	q.topics[name] = struct{}{}
	q.mu.Unlock()
	q.post(evTopics)
}

func (q *queue) takeTopics() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	names := slices.Sorted(maps.Keys(q.topics))
	q.topics = map[string]struct{}{}
	return names
}

// postCall queues a request, and reports false if too many are waiting.
func (q *queue) postCall(c *call) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.calls >= q.maxCalls {
		return false
	}
	q.calls++
	q.push(event{kind: evRequest, call: c})
	return true
}

// postAfter posts the kind within delay. Only the loop calls it.
func (q *queue) postAfter(kind eventKind, delay time.Duration) {
	now := time.Now()
	due := now.Add(delay)
	if a := q.alarms[kind]; a != nil && a.due.After(now) {
		if !a.due.After(due) {
			return
		}
		a.timer.Stop()
	}
	q.alarms[kind] = &alarm{due: due, timer: time.AfterFunc(delay, func() { q.post(kind) })}
}

func (q *queue) stopAlarms() {
	for _, a := range q.alarms {
		a.timer.Stop()
	}
}

// next waits for the oldest event.
func (q *queue) next(ctx context.Context) (event, error) {
	for ctx.Err() == nil {
		if e, ok := q.pop(); ok {
			return e, nil
		}
		select {
		case <-q.ready:
		case <-ctx.Done():
		}
	}
	return event{}, context.Cause(ctx)
}

func (q *queue) pop() (event, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.events) == 0 {
		return event{}, false
	}
	e := q.events[0]
	q.events[0] = event{}
	q.events = q.events[1:]
	if e.call != nil {
		q.calls--
	}
	delete(q.waiting, e.kind)
	return e, true
}

func (q *queue) size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.events)
}

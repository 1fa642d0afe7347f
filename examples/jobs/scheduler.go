package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/regent/regent/shard"
)

const (
	maxID, maxInput = 200, 4 << 10
	maxWaiting      = 10_000
)

// scheduler runs the jobs of one shard, one at a time. As the only owner, it can keep their queue in memory.
type scheduler struct {
	table *table
	// fail ends this run after a write that may or may not have been made. The next run reads the table again.
	fail  context.CancelCauseFunc
	added chan struct{}

	mu      sync.Mutex
	waiting []job // the earliest first
}

// schedule is the shard's function. When ctx ends, it finishes the job and the requests that are under way.
func schedule(ctx context.Context, pool *pgxpool.Pool, s *shard.Shard, work time.Duration) error {
	table, waiting, err := claim(ctx, pool, s)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	q := &scheduler{table: table, fail: fail, added: make(chan struct{}, 1), waiting: waiting}
	var worker sync.WaitGroup
	worker.Go(func() {
		for j, ok := q.next(ctx); ok; j, ok = q.next(ctx) {
			time.Sleep(work) // A real job would do something.
			if err := table.finish(j, strings.ToUpper(j.Input)); err != nil {
				fail(err)
			}
		}
	})
	fail(s.Serve(ctx, q.serveHTTP))
	worker.Wait()
	return context.Cause(ctx)
}

// next waits for a job to come due, and reports false once ctx has ended.
func (q *scheduler) next(ctx context.Context) (job, bool) {
	for ctx.Err() == nil {
		var due <-chan time.Time
		q.mu.Lock()
		if len(q.waiting) > 0 {
			if j := q.waiting[0]; time.Until(j.Due) <= 0 {
				q.waiting = q.waiting[1:]
				q.mu.Unlock()
				return j, true
			}
			due = time.After(time.Until(q.waiting[0].Due))
		}
		q.mu.Unlock()
		select {
		case <-due:
		case <-q.added:
		case <-ctx.Done():
		}
	}
	return job{}, false
}

func (q *scheduler) enqueue(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	at, _ := slices.BinarySearchFunc(q.waiting, j, func(a, b job) int { return a.Due.Compare(b.Due) })
	q.waiting = slices.Insert(q.waiting, at, j)
	select {
	case q.added <- struct{}{}:
	default:
	}
}

func (q *scheduler) isFull() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) >= maxWaiting
}

// isText reports whether PostgreSQL can store s as text.
func isText(s string, limit int) bool {
	return len(s) <= limit && utf8.ValidString(s) && !strings.Contains(s, "\x00")
}

func (q *scheduler) serveHTTP(w http.ResponseWriter, r *http.Request) {
	switch id := strings.TrimPrefix(r.URL.Path, "/"); {
	case id == "" || !isText(id, maxID):
		http.Error(w, fmt.Sprintf("a job's id is text of 1 to %d bytes", maxID), http.StatusBadRequest)
	case r.Method == http.MethodPut:
		q.put(w, r, id)
	case r.Method == http.MethodGet:
		q.get(w, r, id)
	default:
		http.Error(w, "use PUT to submit a job, and GET for its result", http.StatusMethodNotAllowed)
	}
}

// put is safe to repeat: a second job of the same id changes nothing.
func (q *scheduler) put(w http.ResponseWriter, r *http.Request, id string) {
	input, err := io.ReadAll(io.LimitReader(r.Body, maxInput+1))
	var delay time.Duration
	if text := r.URL.Query().Get("delay"); err == nil && text != "" {
		delay, err = time.ParseDuration(text)
	}
	switch {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case !isText(string(input), maxInput):
		http.Error(w, fmt.Sprintf("a job's input is text of up to %d bytes", maxInput), http.StatusBadRequest)
	case q.isFull():
		http.Error(w, "too many jobs are waiting", http.StatusTooManyRequests)
	default:
		j := job{id, string(input), time.Now().Add(delay)}
		if isNew, err := q.table.add(j); err != nil {
			q.fail(err)
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		} else if isNew {
			q.enqueue(j)
		}
		w.WriteHeader(http.StatusAccepted)
	}
}

func (q *scheduler) get(w http.ResponseWriter, r *http.Request, id string) {
	switch output, err := q.table.result(r.Context(), id); {
	case errors.Is(err, pgx.ErrNoRows):
		http.Error(w, "there is no such job", http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case output == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		fmt.Fprintln(w, *output)
	}
}

package client

import (
	"context"
	"errors"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/metastore"
)

// Stage is one part of a long call, and how far it has come; see [Client.WithProgress].
type Stage struct {
	// Name is for people, as in "reading partitions". Its words may change between releases.
	Name        string
	Done, Total int
}

// WithProgress returns a view of the client whose calls tell report how far their
// bulk reads and writes of the store have come. Each stage is reported first with
// Done at 0. The view shares the client's session, so closing either closes both.
func (c *Client) WithProgress(report func(Stage)) *Client {
	view, job := *c, *c.job
	job.Progress = func(doing string, done, total int) { report(Stage{doing, done, total}) }
	view.job = &job
	return &view
}

// begin starts a piece of work on the store.
func (c *Client) begin(ctx context.Context) (*metastore.Job, error) {
	return c.store.Begin(ctx, *c.job)
}

// inJob runs work as one job, and once more from its start if the cluster has migrated meanwhile. A
// client has only one next store, so that cannot happen twice.
func inJob[T any](ctx context.Context, c *Client, work func(*metastore.Job) (T, error)) (result T, err error) {
	for range 2 {
		var job *metastore.Job
		if job, err = c.begin(ctx); err == nil {
			result, err = work(job)
		}
		if !errors.Is(err, metastore.ErrJobMoved) {
			break
		}
	}
	return result, err
}

// liveNodes returns the registered brokers and controller-only nodes.
func (c *Client) liveNodes(ctx context.Context) ([]metastore.StoredBroker, error) {
	return inJob(ctx, c, func(job *metastore.Job) ([]metastore.StoredBroker, error) {
		return job.LiveNodes(ctx)
	})
}

func (c *Client) nodeAddresses(ctx context.Context) ([]string, error) {
	nodes, err := c.liveNodes(ctx)
	return addresses(plainBrokers(nodes), c.cfg.ListenerName), err
}

func plainBrokers(stored []metastore.StoredBroker) []cluster.Broker {
	brokers := make([]cluster.Broker, len(stored))
	for i, b := range stored {
		brokers[i] = b.Broker
	}
	return brokers
}

func addresses(nodes []cluster.Broker, listener string) (all []string) {
	for _, b := range nodes {
		if e, ok := b.Endpoint(listener); ok {
			all = append(all, e.Address())
		}
	}
	return all
}

// catchUp makes the next reads show what a node has just written. Without it, a
// server of an ensemble may answer from before the change.
func (c *Client) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	s, err := c.store.Session(ctx)
	if err == nil {
		err = s.Refresh(ctx)
	}
	if err != nil {
		c.cfg.Logger.Debug("reads may lag behind the change", "error", err)
	}
}

// longestPause bounds the time between two attempts, or two looks at the store.
const longestPause = 500 * time.Millisecond

func newBackoff() *backoff.Backoff { return &backoff.Backoff{Max: longestPause} }

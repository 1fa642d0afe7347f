package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/metastore"
)

const (
	// probeTimeout bounds a step for which there is an alternative, such as another node.
	probeTimeout = 2 * time.Second
	// claimPoll is how often a waiting call checks that its controller is still the active one.
	claimPoll = 500 * time.Millisecond
	// maxHangUps in a row mean a mismatch, such as of TLS. A crash causes one.
	maxHangUps = 5
)

// lastMoment is how much sooner than its client a node may find a request's time up.
const lastMoment = 100 * time.Millisecond

// dialError marks a failure before anything was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// callAt sends one request on a connection of its own.
func callAt[R cluster.Response](ctx context.Context, via cluster.Transport, address string, req cluster.RequestFor[R]) (none R, err error) {
	conn, err := dial(ctx, via, address)
	if err != nil {
		return none, err
	}
	defer func() { _ = conn.Close() }()
	return cluster.Call(ctx, conn, req)
}

func dial(ctx context.Context, via cluster.Transport, address string) (cluster.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
	defer cancel()
	conn, err := via.Dial(ctx, address)
	if err != nil {
		return nil, dialError{err}
	}
	return conn, nil
}

// target is the controller as the store names it.
type target struct {
	id      cluster.BrokerID
	address string
}

func (c *Client) findController(ctx context.Context) (target, error) {
	return inJob(ctx, c, func(job *metastore.Job) (target, error) {
		b, err := job.FindController(ctx)
		if err != nil {
			return target{}, err
		}
		endpoint, ok := b.Endpoint(c.cfg.ListenerName)
		if !ok {
			return target{}, cluster.ErrNotController
		}
		return target{b.ID, endpoint.Address()}, nil
	})
}

// ask sends req to the controller, and to its successors, until one answers.
// repeated reports that an earlier attempt may have been carried out, so that
// the answer may be about its effect.
func ask[R cluster.Response](ctx context.Context, c *Client, req cluster.RequestFor[R]) (resp R, repeated bool, err error) {
	bounded, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	var (
		pause   = newBackoff()
		hope    = time.Now() // This is when a controller last seemed near.
		hangUps int
		last    error
	)
	for {
		to, err := c.findController(bounded)
		switch {
		case err != nil && bounded.Err() != nil && refused(last):
			return resp, repeated, gaveUp(ctx, last, repeated)
		case errors.Is(err, cluster.ErrNotController):
			last = cluster.ErrNotController.Errorf("the cluster at %s has no controller: start a node that may be one", c.job.StoreName)
		case err != nil:
			return resp, repeated, gaveUp(ctx, err, repeated)
		default:
			resp, err = callWhileActive(bounded, c, to, req)
			if err == nil {
				err = temporaryRefusal(resp)
			}
			if err == nil {
				c.catchUp(bounded)
				return resp, repeated, nil
			}
			if refused(err) && !temporary(err) {
				return resp, repeated, err
			}
			c.cfg.Logger.Debug("no answer from the controller", "controller", to.id, "address", to.address, "error", err)
			// The attempt that runs out of time says less than an answer before it.
			if deadline, _ := bounded.Deadline(); time.Until(deadline) > lastMoment || !refused(last) {
				last = fmt.Errorf("controller %d at %s: %w", to.id, to.address, err)
			}
			sent := !errors.As(err, new(dialError))
			repeated = repeated || sent
			if !hungUp(err) {
				hangUps = 0
			} else if hangUps++; hangUps == maxHangUps {
				return resp, repeated, fmt.Errorf("%w (it keeps closing the connection: check the TLS settings)", last)
			}
			if sent || c.successorAnswers(bounded, to) {
				hope = time.Now()
			} else {
				last = cluster.ErrNotController.Errorf("no node of the cluster at %s answers: %v", c.job.StoreName, last)
			}
		}
		if time.Since(hope) >= c.cfg.ElectionWait || !pause.Wait(bounded) {
			return resp, repeated, gaveUp(ctx, last, repeated)
		}
	}
}

func gaveUp(ctx context.Context, cause error, sent bool) error {
	if ctx.Err() != nil && !errors.Is(cause, ctx.Err()) {
		cause = fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
	if sent && !errors.Is(cause, cluster.ErrTimedOut) {
		return fmt.Errorf("%w; %w", cause, cluster.ErrTimedOut)
	}
	return cause
}

// callWhileActive gives up on a controller once the store names another, because one
// that is paused accepts connections and never answers.
func callWhileActive[R cluster.Response](ctx context.Context, c *Client, to target, req cluster.RequestFor[R]) (R, error) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	defer func() { cancel(); <-done }()
	go func() {
		defer close(done)
		for backoff.Sleep(ctx, claimPoll) {
			if now, err := c.findController(ctx); errors.Is(err, cluster.ErrNotController) || err == nil && now != to {
				cancel()
			}
		}
	}()
	return callAt(ctx, c.cfg.Transport, to.address, req)
}

// successorAnswers reports whether any other node is there to take over.
func (c *Client) successorAnswers(ctx context.Context, from target) bool {
	nodes, _ := c.nodeAddresses(ctx)
	return slices.ContainsFunc(nodes, func(address string) bool {
		if address == from.address {
			return false
		}
		conn, err := dial(ctx, c.cfg.Transport, address)
		if err == nil {
			_ = conn.Close()
		}
		return err == nil || hungUp(err)
	})
}

// askAnyNode sends a request that is safe to repeat to each registered node in
// turn, until one answers.
func askAnyNode[R cluster.Response](ctx context.Context, c *Client, req cluster.RequestFor[R]) (resp R, err error) {
	bounded, cancel := context.WithTimeout(ctx, c.cfg.Timeout)
	defer cancel()
	sent, hope := false, time.Now()
	for pause := newBackoff(); ; {
		nodes, err := c.nodeAddresses(bounded)
		if err != nil {
			return resp, gaveUp(ctx, err, sent)
		}
		last := cluster.ErrBrokerNotAvailable.Errorf("no node of the cluster at %s is running", c.job.StoreName)
		for _, address := range nodes {
			attempt, cancel := context.WithTimeout(bounded, c.cfg.Timeout/3)
			resp, err = callAt(attempt, c.cfg.Transport, address, req)
			cancel()
			if err == nil {
				err = temporaryRefusal(resp)
			}
			if err == nil {
				c.catchUp(bounded)
				return resp, nil
			}
			if refused(err) && !temporary(err) {
				return resp, err
			}
			last = fmt.Errorf("the node at %s: %w", address, err)
			sent = sent || !errors.As(err, new(dialError))
			if temporary(err) {
				hope = time.Now()
			}
		}
		if time.Since(hope) >= c.cfg.ElectionWait || !pause.Wait(bounded) {
			return resp, gaveUp(ctx, last, sent)
		}
	}
}

// refused reports whether err is a node's answer.
func refused(err error) bool { return errors.As(err, new(cluster.Code)) }

// temporary reports whether a refusal is about the moment and not the request.
func temporary(err error) bool {
	return errs.IsAny(err, cluster.ErrNotController, cluster.ErrTimedOut, cluster.ErrBusy)
}

// temporaryRefusal finds such a refusal among the results, where Kafka's protocol
// puts it for most requests.
func temporaryRefusal(resp cluster.Response) error {
	switch resp := resp.(type) {
	case *cluster.TopicsResponse:
		return firstTemporary(resp.Results, func(r cluster.TopicResult) error { return r.Err })
	case *cluster.PartitionsResponse:
		return firstTemporary(resp.Results, func(r cluster.PartitionResult) error { return r.Err })
	case *cluster.SettingsResponse:
		return firstTemporary(resp.Results, func(r cluster.SettingsResult) error { return r.Err })
	}
	return nil
}

func firstTemporary[T any](results []T, errOf func(T) error) error {
	for _, r := range results {
		if err := errOf(r); temporary(err) {
			return err
		}
	}
	return nil
}

// hungUp reports whether the peer was there and would not talk.
func hungUp(err error) bool {
	var op *net.OpError
	return errs.IsAny(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE) ||
		errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) ||
		errors.As(err, &op) && op.Op == "remote error"
}

// only returns the one result of a request about one thing.
func only[T any](results []T) (none T, err error) {
	if len(results) != 1 {
		return none, fmt.Errorf("the node gave %d results for one request", len(results))
	}
	return results[0], nil
}

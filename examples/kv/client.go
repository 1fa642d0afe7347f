package kv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// ErrNotFound means that a key has no value.
var ErrNotFound = errors.New("no such key")

// Client sends each request to its key's leader, and follows leader changes.
type Client struct {
	Cluster *client.Client
	// Partitions is as in [Options].
	Partitions int
	// Transport is [http.DefaultTransport] if nil.
	Transport http.RoundTripper
}

// Get returns a key's value, or [ErrNotFound].
func (c Client) Get(ctx context.Context, key string) ([]byte, error) {
	return c.do(ctx, http.MethodGet, key, nil)
}

// Put sets a key's value. See [ErrUnknownOutcome].
func (c Client) Put(ctx context.Context, key string, value []byte) error {
	_, err := c.do(ctx, http.MethodPut, key, value)
	return err
}

// Delete removes a key's value. See [ErrUnknownOutcome].
func (c Client) Delete(ctx context.Context, key string) error {
	_, err := c.do(ctx, http.MethodDelete, key, nil)
	return err
}

func (c Client) do(ctx context.Context, method, key string, value []byte) (answer []byte, err error) {
	if key == "" {
		return nil, errors.New("the key is empty")
	}
	path := "/keys/" + strings.ReplaceAll(url.PathEscape(key), ".", "%2E") // ".." is a key too
	missing := false
	err = c.Cluster.OnLeader(ctx, PartitionAmong(key, cmp.Or(c.Partitions, Partitions)), func(ctx context.Context, route client.Route) error {
		status, body, err := exchange(ctx, cmp.Or(c.Transport, http.DefaultTransport), method, "http://"+route.Leader.ServiceAddress+path, value)
		var failed *net.OpError
		// ErrNotSent and ErrNotLeader have the request made again. A write that may have been taken
		// must not be, since it could then undo a later one.
		switch {
		case errors.As(err, &failed) && failed.Op == "dial":
			return fmt.Errorf("%w: %w", client.ErrNotSent, err)
		case err != nil && method == http.MethodGet:
			return cluster.ErrNotLeader.Errorf("%v", err)
		case err != nil:
			return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		case status == http.StatusTemporaryRedirect || status == http.StatusServiceUnavailable:
			return cluster.ErrNotLeader.Errorf("node %d answered %d: %q", route.Leader.ID, status, body)
		case status == http.StatusGatewayTimeout:
			return ErrUnknownOutcome
		case status == http.StatusNotFound && method == http.MethodGet:
			missing = true // not an error yet, which would drop a good route
		case status >= 300:
			return fmt.Errorf("node %d answered %d: %q", route.Leader.ID, status, body)
		}
		answer = body
		return nil
	})
	if missing {
		return nil, ErrNotFound
	}
	return answer, err
}

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// web gives up on a process that is paused, and leaves finding the owner to the client's routes.
var web = http.Client{Timeout: 3 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// submit returns once the job is stored. Since a repeat does no harm, it asks for one after any
// failure but a refusal.
func submit(ctx context.Context, c *client.Client, id, input string, delay time.Duration) error {
	return c.OnKey(ctx, topic, id, func(ctx context.Context, route client.Route) error {
		to := url.URL{Scheme: "http", Host: route.Leader.ServiceAddress, Path: "/" + id, RawQuery: url.Values{"delay": {delay.String()}}.Encode()}
		req, err := http.NewRequestWithContext(ctx, http.MethodPut, to.String(), strings.NewReader(input))
		if err != nil {
			return err
		}
		resp, err := web.Do(req)
		if err != nil {
			return cluster.ErrNotLeader.Errorf("%v", err)
		}
		defer func() { _ = resp.Body.Close() }()
		why, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<10)) // The status says enough.
		switch resp.StatusCode {
		case http.StatusAccepted:
			return nil
		case http.StatusTemporaryRedirect, http.StatusServiceUnavailable:
			return cluster.ErrNotLeader.Errorf("%s", resp.Status)
		}
		return fmt.Errorf("the job was refused: %s", strings.TrimSpace(string(why)))
	})
}

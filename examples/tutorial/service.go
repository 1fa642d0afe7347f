package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/shard"
)

var config = shard.Config{Name: "tickets", Count: 8, HTTP: "127.0.0.1:0"}

func issue(ctx context.Context, s *shard.Shard) error {
	var issued atomic.Int64
	err := s.Serve(ctx, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "%d.%d.%d", s.ID, s.Token, issued.Add(1))
	})
	log.Printf("shard %d has issued %d tickets with token %d", s.ID, issued.Load(), s.Token)
	return err
}

func take(ctx context.Context, c *client.Client, queue string) (ticket string, err error) {
	web := http.Client{Timeout: 5 * time.Second}
	err = c.OnKey(ctx, config.Name, queue, func(_ context.Context, route client.Route) error {
		resp, err := web.Post("http://"+route.Leader.ServiceAddress+"/"+url.PathEscape(queue), "", nil)
		if err != nil {
			return cluster.ErrNotLeader.Errorf("%v", err)
		}
		defer func() { _ = resp.Body.Close() }()
		body, err := io.ReadAll(resp.Body)
		if err != nil || resp.StatusCode != http.StatusOK {
			return cluster.ErrNotLeader.Errorf("node %d gave no ticket", route.Leader.ID)
		}
		ticket = string(body)
		return nil
	})
	return ticket, err
}

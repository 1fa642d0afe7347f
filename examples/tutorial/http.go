package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/regent/regent"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	tp := cluster.TopicPartition{Topic: r.FormValue("topic")}
	if _, err := fmt.Sscan(r.FormValue("partition"), &tp.Partition); err != nil {
		http.Error(w, "the partition is not a number", http.StatusBadRequest)
	} else if ticket, err := s.issue(tp); err != nil {
		http.Error(w, err.Error(), http.StatusMisdirectedRequest)
	} else {
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(w, ticket)
	}
}

func serve(node *regent.Config) (io.Closer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	node.ServiceAddress = listener.Addr().String()
	server := &http.Server{Handler: newService(node), ReadTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // until the server is closed
	return server, nil
}

func take(ctx context.Context, c *client.Client, tp cluster.TopicPartition) (ticket string, err error) {
	web := http.Client{Timeout: 5 * time.Second}
	err = c.OnLeader(ctx, tp, func(_ context.Context, route client.Route) error {
		resp, err := web.Post(fmt.Sprintf("http://%s/?topic=%s&partition=%d", route.Leader.ServiceAddress, tp.Topic, tp.Partition), "", nil)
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

// Etcdserver runs the embedded etcd for package testserver. It is a program of its own so that test
// binaries need not link the server, and so that the race detector does not slow it.
//
// Its argument is an [embedetcd.Config] as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/regent/regent/internal/embedetcd"
)

func main() {
	fmt.Fprintln(os.Stderr, "etcd ended:", serve(os.Args[1:]))
	os.Exit(1)
}

func serve(args []string) error {
	if len(args) != 1 {
		return errors.New("the one argument is the configuration, as JSON")
	}
	cfg := embedetcd.Config{Log: os.Stderr}
	if err := json.Unmarshal([]byte(args[0]), &cfg); err != nil {
		return err
	}
	server, err := embedetcd.Start(context.Background(), cfg)
	if err != nil {
		return err
	}
	<-server.Done()
	return errors.New("the server stopped")
}

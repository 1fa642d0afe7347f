package cli_test

import (
	"context"
	"os"

	"github.com/regent/regent/cli"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// A backend's author gets every command for their store from a main like this.
func ExampleMain() {
	cli.Main(cli.Config{Stores: map[string]cli.Opener{
		"mem": func(c cli.StoreConfig) (*coord.Store, error) { return memory.New().Sub(c.Root) },
	}})
}

func ExampleRun() {
	store := memory.New()
	cfg := cli.Config{Stores: map[string]cli.Opener{
		"mem": func(c cli.StoreConfig) (*coord.Store, error) { return store.Sub(c.Root) },
	}}
	for _, args := range [][]string{{"store", "set", "/greeting", "hello"}, {"store", "get", "/greeting"}} {
		cli.Run(context.Background(), cfg, append(args, "--store", "mem://local/demo"), os.Stdin, os.Stdout, os.Stderr)
	}
	// Output:
	// Created /greeting: 5 bytes, version 0.
	// hello
}

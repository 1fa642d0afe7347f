package memory_test

import (
	"context"
	"os"
	"testing"

	memory "example.com/outside"

	"github.com/regent/regent/cli"
	"github.com/regent/regent/conformance"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/regenttest"
)

func TestConformance(t *testing.T) {
	server := memory.NewServer()
	conformance.Run(t, conformance.Harness{
		Open: func(r conformance.Route) (*coord.Store, error) { return server.Store().Wrap(r.Link).Sub(r.Root) },
		Expire: func(_ context.Context, id coord.SessionID) error {
			server.Expire(id)
			return nil
		},
		AllowIncomplete: true,
	})
}

func TestCluster(t *testing.T) {
	regenttest.Run(t, regenttest.Backend{
		Open: func(*testing.T) *coord.Store { return memory.New() },
		Server: func(*testing.T) regenttest.Server {
			s := memory.NewServer()
			return regenttest.Server{Store: s.Store(), Stop: s.Stop, Start: s.Start, Freeze: s.Freeze, Thaw: s.Thaw}
		},
		Virtual: true,
	})
}

func TestCommandLine(t *testing.T) {
	opts := cli.Config{Stores: map[string]cli.Opener{
		"my": func(c cli.StoreConfig) (*coord.Store, error) { return memory.New().Sub(c.Root) },
	}}
	if code := cli.Run(t.Context(), opts, []string{"store", "ls", "--store", "my://local"}, os.Stdin, os.Stdout, os.Stderr); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

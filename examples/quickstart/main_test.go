//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/examples/internal/program"
	"github.com/regent/regent/internal/testserver"
)

func TestItIsShort(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	require.LessOrEqual(t, strings.Count(string(source), "\n"), 30)
}

func TestTheStoreIsOneLineAndOneImport(t *testing.T) {
	for kind, edits := range map[testserver.Kind][]program.Edit{
		testserver.Etcd: nil,
		testserver.ZooKeeper: {
			{File: "main.go", Old: "coord/etcd", New: "coord/zookeeper"},
			{File: "main.go", Old: "etcd.Open(etcd.Config{Endpoints:", New: "zookeeper.Open(zookeeper.Config{Servers:"},
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			server := testserver.Shared(t, kind)
			root := server.FreshRoot()
			ours := program.Edit{File: "main.go", Old: `"127.0.0.1:2379"}`, New: fmt.Sprintf("%q}, Root: %q", server.Addrs()[0], root)}
			node := program.Start(t, exec.Command(program.Build(t, ".", append(edits, ours)...)), syscall.SIGKILL)
			node.AwaitOutput("node 1 has joined")

			admin, err := client.Connect(t.Context(), server.OpenAt(t, root), client.Config{Timeout: program.Patience, ElectionWait: program.Patience})
			require.NoError(t, err)
			defer func() { _ = admin.Close() }()
			_, err = admin.CreateTopic(t.Context(), cluster.NewTopic{Name: "orders", Partitions: 2})
			require.NoError(t, err)
			node.AwaitOutput("lead orders-1 at leader epoch 0")
		})
	}
}

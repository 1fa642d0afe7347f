package testserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"

	"github.com/regent/regent/internal/faultproxy"
)

// networkChildEnv makes a copy of this binary carry the traffic between a server's members. In the
// test's own process, replication would wait its turn among all the test's goroutines, and a busy
// test would cost the store its quorum.
const networkChildEnv = "REGENT_TESTSERVER_NETWORK"

func init() {
	if kind := os.Getenv(networkChildEnv); kind != "" {
		if err := serveNetwork(Kind(kind)); !errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr, "the network between the members ended:", err)
		}
		os.Exit(1)
	}
}

// peer is what the network's process knows of a member.
type peer struct{ Dir, Client, Peer, Election string }

// rejoinAll is the command that ends all isolation. Any other is the index of a member to isolate.
const rejoinAll = -1

// serveNetwork reads the members, answers with the proxies' addresses by sender and receiver, and
// then echoes each command once it is in force. It ends with its input.
func serveNetwork(kind Kind) error {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var peers []peer
	if err := in.Decode(&peers); err != nil {
		return err
	}
	proxies, addrs := map[[2]int]*faultproxy.Proxy{}, make([][][]string, len(peers))
	for from := range peers {
		addrs[from] = make([][]string, len(peers))
		for to := range peers {
			if to == from {
				continue
			}
			routes, err := kind.flavour().peerRoutes(peers[from], peers[to])
			if err != nil {
				return err
			}
			proxy := faultproxy.On(routes...)
			proxies[[2]int{from, to}], addrs[from][to] = proxy, proxy.Addrs()
		}
	}
	for answer := any(addrs); ; {
		var command int
		if err := errors.Join(out.Encode(answer), in.Decode(&command)); err != nil {
			return err
		}
		for ends, proxy := range proxies {
			switch command {
			case rejoinAll:
				proxy.Heal()
			case ends[0], ends[1]:
				proxy.Blackhole()
			}
		}
		answer = command
	}
}

func dialer(network, addr string) func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, addr) }
}

// network is the test's end of the pipes to the network's process. Server.mu guards it.
type network struct {
	to   *json.Encoder
	from *json.Decoder
}

func (n *network) ask(request, answer any) error {
	if err := n.to.Encode(request); err != nil {
		return err
	}
	return n.from.Decode(answer)
}

func (s *Server) startNetwork() error {
	if !s.opts.Partitionable {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), networkChildEnv+"="+string(s.kind)), os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.cleanup = append(s.cleanup, func() {
		_ = in.Close()
		_ = cmd.Wait()
	})
	s.network = &network{json.NewEncoder(in), json.NewDecoder(out)}

	var peers []peer
	for _, m := range s.members {
		peers = append(peers, peer{m.dir, m.client, m.peer, m.election})
	}
	var addrs [][][]string
	if err := s.network.ask(peers, &addrs); err != nil {
		return fmt.Errorf("start the network between the members: %w", err)
	}
	for i, m := range s.members {
		m.proxies = addrs[i]
	}
	return nil
}

// Isolate makes all traffic between one member and the others vanish, while clients can still
// reach it. It does not wait for any member to notice.
func (s *Server) Isolate(index int) error {
	if !s.opts.Partitionable {
		return errors.New("isolating a member needs Options.Partitionable")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[index].isolated = true
	return s.network.ask(index, new(int))
}

// Rejoin ends all isolation. [Server.Leader] then waits for those members too.
func (s *Server) Rejoin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		m.isolated = false
	}
	if s.network != nil {
		_ = s.network.ask(rejoinAll, new(int)) // without that process, the wait for a leader fails
	}
}

package testserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"github.com/regent/regent/internal/embedetcd"
	"github.com/regent/regent/internal/faultproxy"
)

// etcdChildEnv carries the configuration to a copy of this binary that is to be an etcd server.
const etcdChildEnv = "REGENT_TESTSERVER_ETCD"

// The child takes over before main, so that test binaries need no code of their own for it.
func init() {
	if config := os.Getenv(etcdChildEnv); config != "" {
		fmt.Fprintln(os.Stderr, "etcd ended:", serveEtcd(config))
		os.Exit(1)
	}
}

func serveEtcd(config string) error {
	var cfg embedetcd.Config
	if err := json.Unmarshal([]byte(config), &cfg); err != nil {
		return err
	}
	cfg.Log = os.Stderr
	server, err := embedetcd.Start(context.Background(), cfg)
	if err != nil {
		return err
	}
	<-server.Done()
	return errExited
}

// removeEtcdChild is never called. Holding it keeps the folder until this process ends.
var removeEtcdChild func() //nolint:unused // the garbage collector would close its pipe

// buildEtcdChild compiles this package's tests, which makes a binary with the init above.
var buildEtcdChild = sync.OnceValues(func() (string, error) {
	dir, remove, err := tempDir("regent-etcd-child-")
	if err != nil {
		return "", err
	}
	removeEtcdChild = remove
	binary, pkg := filepath.Join(dir, "etcd"), reflect.TypeFor[Server]().PkgPath()
	return binary, runToEnd(exec.Command("go", "test", "-c", "-race=false", "-vet=off", "-ldflags=-s -w", "-o", binary, pkg))
})

type etcdFlavour struct{}

func (etcdFlavour) command(s *Server, m *member) (*exec.Cmd, error) {
	cfg := embedetcd.Config{Dir: filepath.Join(m.dir, "data"), Listen: m.client, Member: m.index}
	if len(s.members) > 1 || s.opts.EtcdBinary != "" {
		for _, peer := range s.members {
			cfg.Peers = append(cfg.Peers, etcdPeerURL(s, peer))
		}
	}
	if t := s.opts.TLS; t != nil {
		cfg.Flags = append(cfg.Flags, "--cert-file="+t.CertFile, "--key-file="+t.KeyFile)
		if t.ClientCAFile != "" {
			cfg.Flags = append(cfg.Flags, "--client-cert-auth", "--trusted-ca-file="+t.ClientCAFile)
		}
	}
	for flag, value := range s.opts.Settings {
		cfg.Flags = append(cfg.Flags, "--"+flag+"="+value)
	}
	if s.opts.EtcdBinary != "" {
		binary, err := filepath.Abs(s.opts.EtcdBinary)
		if err != nil {
			return nil, err
		}
		client, peer := etcdURL(s, m), etcdPeerURL(s, m)
		return exec.Command(binary, append([]string{
			"--name=" + embedetcd.MemberName(m.index), "--data-dir=" + cfg.Dir,
			"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer,
			"--initial-cluster=" + embedetcd.InitialCluster(cfg.Peers),
			"--logger=zap", "--log-level=warn",
		}, cfg.Flags...)...), nil
	}
	child := os.Executable
	if s.opts.EtcdWithoutRace {
		child = buildEtcdChild
	}
	binary, err := child()
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(cfg)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(binary)
	cmd.Env = append(os.Environ(), etcdChildEnv+"="+string(config))
	return cmd, nil
}

func etcdURL(s *Server, m *member) string {
	if s.opts.TLS != nil {
		return "https://" + m.client
	}
	return "http://" + m.client
}

// etcdPeerURL is the same for all members, as etcd demands. A "unix" URL names a socket file in the
// working folder, and so can still lead each member to a proxy of its own.
func etcdPeerURL(s *Server, m *member) string {
	if s.opts.Partitionable {
		return "unix://" + m.peer
	}
	return "http://" + m.peer
}

func (etcdFlavour) peerRoutes(from, to peer) ([]faultproxy.Route, error) {
	l, err := net.Listen("unix", filepath.Join(from.Dir, to.Peer))
	if err != nil {
		return nil, err
	}
	return []faultproxy.Route{{Listener: l, Dial: dialer("unix", filepath.Join(to.Dir, to.Peer))}}, nil
}

var etcdVersion = regexp.MustCompile(`server_version="([^"]+)"`)

func (etcdFlavour) probe(ctx context.Context, s *Server, m *member) (status, error) {
	// A full quota is no reason to call the server down.
	if _, err := etcdGet(ctx, s, m, "/health?exclude=NOSPACE"); err != nil {
		return status{}, err
	}
	metrics, err := etcdGet(ctx, s, m, "/metrics")
	if err != nil {
		return status{}, err
	}
	st := status{leader: strings.Contains(metrics, "\netcd_server_is_leader 1")}
	if found := etcdVersion.FindStringSubmatch(metrics); found != nil {
		st.version = found[1]
	}
	return st, nil
}

func etcdGet(ctx context.Context, s *Server, m *member, path string) (string, error) {
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	if s.opts.TLS != nil {
		transport.TLSClientConfig = s.opts.TLS.Client
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, etcdURL(s, m)+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, body)
	}
	return string(body), err
}

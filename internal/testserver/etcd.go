package testserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"sync"

	"github.com/regent/regent/internal/faultproxy"
)

// etcdConfig has the fields of embedetcd.Config, whose import would link the server into each test.
type etcdConfig struct {
	Dir, Listen  string
	Peers, Flags []string
	Member       int
}

// etcdServer returns the path of the program in the folder etcdserver.
var etcdServer = sync.OnceValues(func() (string, error) {
	dir, err := lastingDir("regent-etcdserver-")
	if err != nil {
		return "", err
	}
	binary, pkg := filepath.Join(dir, "etcd"), reflect.TypeFor[Server]().PkgPath()+"/etcdserver"
	// Unlike go build, go run keeps the linked program in the build cache. This copies it from there.
	build := exec.Command("go", "run", "-race=false", "-exec", "cp", pkg, binary)
	if _, source, _, _ := runtime.Caller(0); filepath.IsAbs(source) { // a test binary may run outside the module
		build.Dir = filepath.Dir(source)
	}
	return binary, runToEnd(build)
})

type etcdFlavour struct{}

func (etcdFlavour) command(s *Server, m *member) (*exec.Cmd, error) {
	cfg := etcdConfig{Dir: filepath.Join(m.dir, "data"), Listen: m.client, Member: m.index}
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
		var members []string
		for i, url := range cfg.Peers {
			members = append(members, fmt.Sprintf("member%d=%s", i, url))
		}
		client, peer := etcdURL(s, m), etcdPeerURL(s, m)
		return exec.Command(binary, append([]string{
			fmt.Sprint("--name=member", m.index), "--data-dir=" + cfg.Dir,
			"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer,
			"--initial-cluster=" + strings.Join(members, ","),
			"--logger=zap", "--log-level=warn",
		}, cfg.Flags...)...), nil
	}
	binary, err := etcdServer()
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(cfg)
	return exec.Command(binary, string(config)), err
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

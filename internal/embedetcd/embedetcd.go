// Package embedetcd runs a real etcd server inside this process, on a durable folder.
package embedetcd

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// DefaultListen is etcd's usual client port, on loopback.
const DefaultListen = "127.0.0.1:2379"

// stopGrace is how long open requests get when the server stops. Watches and lease
// streams never end by themselves, so etcd's own grace of 7 s would always be used up.
const stopGrace = 200 * time.Millisecond

// Config describes one server.
type Config struct {
	// Dir holds the data. It is made if missing, and is locked while the server runs.
	Dir string
	// Listen is the HOST:PORT for clients; port 0 picks a free one. Empty means DefaultListen.
	Listen string
	// Peers are the peer URLs of a cluster's members, and Member is this server's index
	// among them. Without Peers the server stands alone and opens no peer port. With them it
	// needs a process of its own, as it reads etcd's package variables at any time.
	Peers  []string
	Member int
	// Flags are further etcd flags, such as "--quota-backend-bytes=1000000". A certificate turns on TLS.
	Flags []string
	// Log receives etcd's warnings. Nil discards them.
	Log io.Writer
}

// Server is a running etcd.
type Server struct {
	etcd      *embed.Etcd
	lock      io.Closer
	stop      context.CancelFunc
	compactor sync.WaitGroup
	once      sync.Once
}

// Start returns once the server answers requests. ctx bounds only the starting.
// It is safe for concurrent use.
func Start(ctx context.Context, c Config) (*Server, error) {
	cfg, err := c.etcdConfig()
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(c.Dir)
	if err != nil {
		return nil, err
	}
	e, err := startEtcd(cfg)
	if err != nil {
		_ = lock.Close()
		var op *net.OpError
		if errors.As(err, &op) && op.Op == "listen" {
			return nil, fmt.Errorf("cannot listen on %v: %w", op.Addr, cmp.Or(errors.Unwrap(op.Err), op.Err))
		}
		return nil, fmt.Errorf("cannot start etcd in %s: %w", c.Dir, err)
	}
	running, stop := context.WithCancel(context.Background())
	s := &Server{etcd: e, lock: lock, stop: stop}
	select {
	case <-e.Server.ReadyNotify():
	case <-e.Server.StopNotify():
		s.Close()
		return nil, fmt.Errorf("etcd in %s stopped while starting", c.Dir)
	case <-ctx.Done():
		s.Close()
		return nil, fmt.Errorf("starting etcd: %w", context.Cause(ctx))
	}
	s.compactor.Go(func() { compact(running, e.Server) })
	return s, nil
}

// Addr is the HOST:PORT on which the server takes clients.
func (s *Server) Addr() string { return s.etcd.Clients[0].Addr().String() }

// Done is closed when the server has stopped, by Close or by itself.
func (s *Server) Done() <-chan struct{} { return s.etcd.Server.StopNotify() }

// Close stops the server and frees its port and folder. The data stays.
func (s *Server) Close() {
	s.once.Do(func() {
		s.stop()
		s.compactor.Wait()
		// Stopping the state machine first ends the streams that Close would wait for.
		hurry := time.AfterFunc(stopGrace, s.etcd.Server.Stop)
		defer hurry.Stop()
		s.etcd.Close()
		_ = s.lock.Close()
	})
}

// startEtcd turns the panic with which etcd greets a damaged folder into an error.
func startEtcd(cfg *embed.Config) (e *embed.Etcd, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	// etcd opens its database on another goroutine, where no panic can be caught.
	db, err := bbolt.Open(datadir.ToBackendFileName(cfg.Dir), 0o600, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	switch {
	case err == nil:
		_ = db.Close()
	case errors.Is(err, bbolterrors.ErrTimeout):
		return nil, errors.New("the folder is in use by another server")
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	etcdGlobals.RLock()
	defer etcdGlobals.RUnlock()
	return embed.StartEtcd(cfg)
}

// lockDir comes first because etcd waits for ever, in silence, for a folder that is in use.
func lockDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w", err)
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("data folder %s is in use by another server", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w", err)
	}
	return lock, nil
}

func (c Config) etcdConfig() (*embed.Config, error) {
	if c.Dir == "" {
		return nil, errors.New("etcd needs a data folder")
	}
	listen, err := net.ResolveTCPAddr("tcp", cmp.Or(c.Listen, DefaultListen))
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w", c.Listen, err)
	}
	if listen.IP == nil {
		listen.IP = net.IPv4zero
	}

	cfg, flags := newEtcdConfig()
	cfg.Dir = c.Dir
	cfg.EnableGRPCGateway = false
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(logger(c.Log))
	// The log since the last snapshot is kept in memory, and one entry can be a megabyte.
	cfg.SnapshotCount, cfg.SnapshotCatchUpEntries = 1000, 100

	peers, member := c.Peers, c.Member
	if len(peers) == 0 {
		// Nobody dials this address. With no peer to hear from, a short election only speeds up the start.
		peers, member = []string{"http://127.0.0.1:0"}, 0
		cfg.TickMs, cfg.ElectionMs = 50, 250
	}
	if member < 0 || member >= len(peers) {
		return nil, fmt.Errorf("member %d is not among the %d peers", member, len(peers))
	}
	own, err := url.Parse(peers[member])
	if err != nil {
		return nil, err
	}
	cfg.Name = memberName(member)
	cfg.InitialCluster = initialCluster(peers)
	cfg.AdvertisePeerUrls = []url.URL{*own}
	cfg.ListenPeerUrls = nil
	if len(c.Peers) > 0 {
		cfg.ListenPeerUrls = cfg.AdvertisePeerUrls
	}

	if err := flags.Parse(c.Flags); err != nil {
		return nil, fmt.Errorf("etcd flags: %w", err)
	}
	client := url.URL{Scheme: "http", Host: listen.String()}
	if !cfg.ClientTLSInfo.Empty() {
		client.Scheme = "https"
	}
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = []url.URL{client}, []url.URL{client}
	return cfg, nil
}

// etcdGlobals guards two timeouts of etcd's peer transport. They are package variables,
// which defining etcd's flags writes, and which a start with peers reads.
var etcdGlobals sync.RWMutex

func newEtcdConfig() (*embed.Config, *flag.FlagSet) {
	cfg := embed.NewConfig()
	flags := flag.NewFlagSet("etcd", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	etcdGlobals.Lock()
	defer etcdGlobals.Unlock()
	cfg.AddFlags(flags)
	return cfg, flags
}

// memberName is the etcd name of the member with this index.
func memberName(index int) string { return fmt.Sprintf("member%d", index) }

// initialCluster is etcd's --initial-cluster value for these peer URLs.
func initialCluster(peers []string) string {
	members := make([]string, len(peers))
	for i, peer := range peers {
		members[i] = memberName(i) + "=" + peer
	}
	return strings.Join(members, ",")
}

func logger(w io.Writer) *zap.Logger {
	core := zapcore.NewNopCore()
	if w != nil {
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		core = zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(w)), zap.WarnLevel)
	}
	// By default a fatal entry exits the process, which a silent log would leave unexplained.
	return zap.New(core, zap.WithFatalHook(zapcore.WriteThenPanic))
}

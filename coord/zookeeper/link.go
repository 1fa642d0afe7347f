package zookeeper

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/coord"
)

// reconnectWait is how long a call waits for a connection before it fails.
const reconnectWait = time.Second

var errDropped = fmt.Errorf("%w: the connection was closed", coord.ErrUnavailable)

// link holds a client of the library to a single session. Left alone, the
// client would open another after an expiry. The link is the client's host
// provider, dialer and logger.
type link struct {
	driver   *driver
	log      hclog.Logger
	watches  *watches
	patience time.Duration // with one server's connection, handshake or heartbeat

	client  *zk.Conn
	started chan struct{} // closed once client is set
	life    context.Context
	end     context.CancelCauseFunc // with ErrExpired or errDropped
	refused chan error              // gets the last error when all servers have failed
	replies atomic.Uint64           // counts what the servers have sent

	// Only the client's connecting goroutine uses these.
	servers  []string
	attempts int
	failures int // in a row
	quit     sync.Once
	// shunned counts the handshakes refused since shunnedAt by servers that hold the session.
	shunned   int
	shunnedAt time.Time

	mu      sync.Mutex
	grant   grant
	server  server // the last that answered a handshake
	sock    net.Conn
	up      chan struct{} // closed while the session is connected
	isUp    bool
	lastErr error
	closing int // calls of revoke under way
}

func openLink(ctx context.Context, d *driver, cfg coord.SessionConfig, w *watches) (*link, error) {
	l := &link{
		driver: d, log: cfg.Logger, watches: w,
		patience: min(max(cfg.Timeout/3, time.Second), 5*time.Second),
		started:  make(chan struct{}), refused: make(chan error, 1), up: make(chan struct{}),
		lastErr: errors.New("the connection was lost"),
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	up := l.up

	timeout := min(max(cfg.Timeout, time.Millisecond), math.MaxInt32*time.Millisecond)
	client, _, err := zk.Connect(d.servers, timeout, zk.WithHostProvider(l), zk.WithDialer(l.dial),
		zk.WithEventCallback(l.event), zk.WithLogger(l), zk.WithLogInfo(false))
	if err != nil {
		l.end(errDropped)
		return nil, err
	}
	l.client = client
	close(l.started)

	select {
	case <-up:
		return l, nil
	case err = <-l.refused:
	case <-l.life.Done():
		err = errors.New("the server would not open a session")
	case <-ctx.Done():
		err = ctx.Err()
	}
	l.stop(errDropped)
	return nil, err
}

// stop ends the link. The client finds its socket closed and asks for the Next
// server, which shuts it down.
func (l *link) stop(cause error) {
	l.end(cause)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hangUp()
}

// hangUp is called with the lock held.
func (l *link) hangUp() {
	if l.sock != nil {
		go func(sock net.Conn) { _ = sock.Close() }(l.sock) // closing TLS writes, and so can block
		l.sock = nil
	}
	if l.isUp {
		l.isUp, l.up = false, make(chan struct{})
	}
}

// expectReply moves on to the next server if this one sends nothing for a while, unless stop is
// called first. A server that has lost its peers stays silent until its syncLimit has passed, and
// the library would wait until little of the session is left.
func (l *link) expectReply() (stop func() bool) {
	l.mu.Lock()
	sock, replies := l.sock, l.replies.Load()
	l.mu.Unlock()
	return time.AfterFunc(l.patience, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.isUp && l.sock == sock && l.replies.Load() == replies {
			l.lastErr = fmt.Errorf("%s did not answer a heartbeat within %v", l.server.name, l.patience)
			l.hangUp()
		}
	}).Stop
}

// await waits briefly for a connection.
func (l *link) await(ctx context.Context) error {
	l.mu.Lock()
	up, isUp := l.up, l.isUp
	l.mu.Unlock()
	if !isUp {
		timer := time.NewTimer(reconnectWait)
		defer timer.Stop()
		select {
		case <-up:
		case <-l.life.Done():
		case <-ctx.Done():
		case <-timer.C:
			l.mu.Lock()
			defer l.mu.Unlock()
			return fmt.Errorf("%w: %s", coord.ErrUnavailable, l.lastErr.Error())
		}
	}
	if l.life.Err() == nil && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", coord.ErrUnavailable, ctx.Err())
	}
	return context.Cause(l.life)
}

// revoke ends the session at the server.
func (l *link) revoke(ctx context.Context) error {
	if cause := context.Cause(l.life); cause != nil {
		if errors.Is(cause, coord.ErrExpired) {
			return nil
		}
		return cause
	}
	l.mu.Lock()
	l.closing++ // the client must not take the session back
	l.hangUp()
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.closing--
	}()

	// The answer can be lost, a reconnect already under way can interfere, and the connection that
	// was just dropped may still count towards maxClientCnxns.
	const attempts, pause = 4, 20 * time.Millisecond
	for attempt := 1; ; attempt++ {
		err := l.visit(ctx, l.closeSession)
		if err == nil {
			l.stop(coord.ErrExpired)
		}
		if err == nil || attempt == attempts || ctx.Err() != nil {
			return err
		}
		time.Sleep(pause * time.Duration(attempt))
	}
}

func (l *link) session() grant {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.grant
}

func (l *link) granted(by server, g grant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.server = by
	if l.grant.id == 0 {
		l.grant = g
	}
}

func (l *link) failed(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastErr = err
	if l.failures++; l.failures >= len(l.servers) {
		select {
		case l.refused <- err:
		default:
		}
	}
}

func (l *link) dial(_, name string, _ time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(l.life, l.patience)
	defer cancel()
	sock, err := l.driver.connect(ctx, server{name: name})
	if err != nil {
		l.failed(err)
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sock = sock
	if l.life.Err() != nil || l.closing > 0 {
		l.hangUp()
		return nil, errDropped
	}
	return &socket{Conn: sock, link: l, server: server{name, sock.RemoteAddr().String()}, in: bufio.NewReader(sock)}, nil
}

// event runs on the client's goroutines. Its event channel would drop some.
func (l *link) event(e zk.Event) {
	switch {
	case e.Type != zk.EventSession:
		l.watches.fired(e)
	case e.State == zk.StateExpired:
		l.stop(coord.ErrExpired)
	case e.State == zk.StateDisconnected:
		l.mu.Lock()
		defer l.mu.Unlock()
		l.hangUp()
	case e.State == zk.StateHasSession:
		l.mu.Lock()
		if l.sock != nil && !l.isUp {
			l.isUp = true
			close(l.up)
		}
		l.mu.Unlock()
		l.watches.lost()
	}
}

// Init is part of [zk.HostProvider]. It resolves no names; each dial does.
func (l *link) Init(servers []string) error {
	l.servers = servers
	return nil
}

// Len is part of [zk.HostProvider].
func (l *link) Len() int { return len(l.servers) }

// Connected is part of [zk.HostProvider].
func (l *link) Connected() { l.failures, l.shunned = 0, 0 }

// Next is part of [zk.HostProvider]. It spaces out the attempts itself, as the
// client's pause of a second is too long for short sessions.
func (l *link) Next() (name string, retryStart bool) {
	const step = 20 * time.Millisecond
	if l.attempts > 0 {
		rounds := min(l.failures/len(l.servers), 10)
		select {
		case <-time.After(step * time.Duration(1+rounds)):
		case <-l.life.Done():
		}
	}
	if l.life.Err() != nil {
		// Close queues a request and waits a second for the answer, unless
		// retryStart then makes the client fail all that is queued.
		<-l.started
		l.quit.Do(func() { go l.client.Close() })
		time.Sleep(step)
		return l.servers[0], true
	}
	l.attempts++
	return l.servers[l.attempts%len(l.servers)], false
}

// Printf is [zk.Logger].
func (l *link) Printf(format string, args ...any) {
	if l.life.Err() == nil && l.log.IsDebug() {
		l.log.Debug("ZooKeeper client", "message", fmt.Sprintf(format, args...))
	}
}

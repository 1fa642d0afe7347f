package kafkawire

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/regent/regent/cluster"
)

type listener struct {
	cfg    Config
	tls    *tls.Config
	socket net.Listener
	ctx    context.Context // ends on Close
	cancel context.CancelFunc

	// open counts the connections within MaxConnections, and spare those past it.
	open, spare atomic.Int64
	// Nodes have their own memory, so that clients cannot crowd out the controller.
	nodeMemory, clientMemory *semaphore.Weighted
}

func (t *transport) Listen(address string) (cluster.Listener, error) {
	tlsConfig, err := t.serverTLS()
	if err = errors.Join(err, t.validate()); err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, err)
	}
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	return t.newListener(socket, tlsConfig), nil
}

func (t *transport) newListener(socket net.Listener, tlsConfig *tls.Config) *listener {
	ctx, cancel := context.WithCancel(context.Background())
	return &listener{
		cfg: t.Config, tls: tlsConfig, socket: socket, ctx: ctx, cancel: cancel,
		nodeMemory:   semaphore.NewWeighted(4 * int64(t.MaxNodeBytes)),
		clientMemory: semaphore.NewWeighted(4 * int64(t.MaxRequestBytes)),
	}
}

func (l *listener) Address() string { return l.socket.Addr().String() }

func (l *listener) Close() error {
	l.cancel()
	return closeOnce(l.socket)
}

func closeOnce(c io.Closer) error {
	if err := c.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

func (l *listener) Serve(server cluster.Server) error {
	var running sync.WaitGroup
	defer running.Wait()
	var accepted uint64
	full := false
	for {
		socket, err := l.socket.Accept()
		if err != nil {
			if l.ctx.Err() != nil {
				return nil
			}
			// Such as running out of file descriptors, which passes.
			l.cfg.Logger.Warn("cannot accept a connection", "error", err)
			select {
			case <-time.After(250 * time.Millisecond):
			case <-l.ctx.Done():
			}
			continue
		}
		wasFull := full
		count := &l.open
		if full = l.open.Load() >= int64(l.cfg.MaxConnections); full {
			if !wasFull {
				l.cfg.Logger.Warn("refusing clients' connections: too many are open", "limit", l.cfg.MaxConnections)
			}
			if count = &l.spare; count.Load() >= int64(min(l.cfg.MaxConnections, maxSpare)) {
				_ = socket.Close()
				continue
			}
		}
		accepted++
		count.Add(1)
		peer := cluster.Peer{Conn: accepted, Address: socket.RemoteAddr().String()}
		running.Go(func() {
			defer count.Add(-1)
			l.serveConn(socket, server, peer, count == &l.spare)
		})
	}
}

// inbound is one accepted connection.
type inbound struct {
	*listener
	server cluster.Server
	peer   cluster.Peer
	rights rights
	conn   net.Conn
	in     *bufio.Reader
	warned bool
	// probation closes a spare connection, unless a node's request comes first.
	probation *time.Timer
}

var errFull = errors.New("too many connections are open, and this one is not a node's")

// admit keeps the spare connections for requests between nodes.
func (c *inbound) admit(a api) error {
	switch {
	case c.probation == nil || a.key == apiVersions.key:
	case betweenNodes(a.class) && c.rights.node:
		c.probation.Stop()
		c.probation = nil
	default:
		return errFull
	}
	return nil
}

func (l *listener) serveConn(socket net.Conn, server cluster.Server, peer cluster.Peer, spare bool) {
	ctx, cancel := context.WithCancel(l.ctx)
	var readers sync.WaitGroup
	closed := make(chan struct{})
	context.AfterFunc(ctx, func() {
		_ = socket.Close()
		close(closed)
	})
	defer func() {
		cancel()
		<-closed
		readers.Wait()
	}()

	c := &inbound{listener: l, server: server, peer: peer, conn: socket}
	if spare {
		c.probation = time.AfterFunc(probation, cancel)
		defer c.probation.Stop()
	}
	if err := c.handshake(ctx); err != nil {
		c.logEnd("TLS handshake failed", err)
		return
	}
	// The wait for the next request overlaps the serving of this one, so that a
	// peer that hangs up ends the request's context.
	next := make(chan error, 1)
	await := func() {
		_ = c.conn.SetReadDeadline(time.Time{})
		readers.Go(func() {
			_, err := c.in.Peek(1)
			if err != nil {
				cancel()
			}
			next <- err
		})
	}
	for await(); ; {
		_ = c.conn.SetReadDeadline(time.Now().Add(l.cfg.IdleTimeout))
		if err := <-next; err != nil {
			l.cfg.Logger.Trace("connection ended", "peer", peer.Address, "cause", err)
			return
		}
		_ = c.conn.SetReadDeadline(time.Now().Add(l.cfg.TransferTimeout))
		if err := c.serveFrame(ctx, await); err != nil {
			c.logEnd("closing a connection", err)
			return
		}
	}
}

func (c *inbound) logEnd(message string, err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, context.Canceled) || errors.Is(err, errFull) {
		c.cfg.Logger.Debug(message, "peer", c.peer.Address, "error", err)
		return
	}
	c.warn(message, err)
}

// warn logs at most one warning for a connection.
func (c *inbound) warn(message string, err error) {
	if !c.warned {
		c.cfg.Logger.Warn(message, "peer", c.peer.Address, "error", err)
	}
	c.warned = true
}

func (c *inbound) handshake(ctx context.Context) error {
	var cert *x509.Certificate
	if c.tls != nil {
		ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
		defer cancel()
		secured := tls.Server(c.conn, c.tls)
		if err := secured.HandshakeContext(ctx); err != nil {
			return err
		}
		c.conn, cert = secured, secured.ConnectionState().PeerCertificates[0]
	}
	c.rights, c.in = c.cfg.rightsOf(cert), bufio.NewReader(c.conn)
	return nil
}

package zookeeper

// This file holds the few bytes of ZooKeeper's protocol that the client
// library does not give access to.

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/regent/regent/coord"
)

const (
	opDelete        = 2
	opExists        = 3
	opGetChildren2  = 12
	opCheckWatches  = 17
	opRemoveWatches = 18
	opAuth          = 100
	opCloseSession  = -11

	maxSmallFrame = 1024
)

var order = binary.BigEndian

var errNotZooKeeper = errors.New("the answer is not ZooKeeper's")

// grant is the server's answer to a handshake. A zero id means expired.
type grant struct {
	timeout  time.Duration
	id       int64
	password []byte
}

// readFrame reads a short message, with the length that precedes it.
func readFrame(r io.Reader) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil, err
	}
	size := order.Uint32(frame)
	if size < 16 || size > maxSmallFrame {
		return nil, errNotZooKeeper
	}
	frame = append(frame, make([]byte, size)...)
	_, err := io.ReadFull(r, frame[4:])
	return frame, err
}

func readGrant(r io.Reader) (grant, []byte, error) {
	frame, err := readFrame(r)
	if err != nil {
		return grant{}, nil, err
	}
	// Length, protocol version, timeout, session id, and the password with its length.
	if len(frame) < 24 || uint64(order.Uint32(frame[20:])) > uint64(len(frame)-24) {
		return grant{}, nil, errNotZooKeeper
	}
	return grant{
		timeout:  time.Duration(order.Uint32(frame[8:])) * time.Millisecond,
		id:       int64(order.Uint64(frame[12:])),
		password: frame[24 : 24+order.Uint32(frame[20:])],
	}, frame, nil
}

func writeFrame(w io.Writer, fields ...any) error {
	frame := make([]byte, 4)
	for _, field := range fields {
		var err error
		if frame, err = binary.Append(frame, order, field); err != nil {
			return err
		}
	}
	order.PutUint32(frame, uint32(len(frame)-4))
	_, err := w.Write(frame)
	return err
}

// attach takes a session over, unless the server says that it has expired.
func attach(sock net.Conn, g grant) (alive bool, _ error) {
	const protocol, lastZxid = int32(0), int64(0)
	err := writeFrame(sock, protocol, lastZxid, int32(g.timeout.Milliseconds()), g.id, int32(len(g.password)), g.password)
	if err != nil {
		return false, err
	}
	g, _, err = readGrant(sock)
	return g.id != 0, err
}

// closeSession tells whether it worked, unlike the library's Close.
func (l *link) closeSession(sock net.Conn) error {
	const xid, authXid, authType = int32(1), int32(-4), int32(0)
	if alive, err := attach(sock, l.session()); !alive {
		return err
	}
	// Credentials belong to a connection, and with enforce.auth.enabled even closing needs them.
	if auth := l.driver.auth; auth != nil {
		err := ask(sock, authXid, int32(opAuth), authType, int32(len(digestScheme)), []byte(digestScheme), int32(len(auth)), auth)
		if err != nil {
			return err
		}
	}
	return ask(sock, xid, int32(opCloseSession))
}

// ask sends a request whose reply is only an error code.
func ask(sock net.Conn, request ...any) error {
	if err := writeFrame(sock, request...); err != nil {
		return err
	}
	reply, err := readFrame(sock)
	if err != nil {
		return err
	}
	if code := int32(order.Uint32(reply[16:])); code != 0 { // after length, xid and zxid
		return fmt.Errorf("ZooKeeper answered with error %d", code)
	}
	return nil
}

var versionLine = regexp.MustCompile(`^Zookeeper version: (\d+(?:\.\d+)+)`)

// askVersion uses the one four-letter command that servers allow by default.
func askVersion(sock net.Conn) (string, error) {
	if _, err := io.WriteString(sock, "srvr"); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(io.LimitReader(sock, maxSmallFrame))
	if match := versionLine.FindSubmatch(reply); match != nil {
		return "ZooKeeper " + string(match[1]), nil
	}
	return "ZooKeeper (version not disclosed)", err
}

// visitOne runs an exchange with a server on a connection of its own.
func (l *link) visitOne(ctx context.Context, to server, exchange func(net.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, l.patience)
	defer cancel()
	sock, err := l.driver.connect(ctx, to)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = sock.Close() })
	return exchange(sock)
}

// visit tries an exchange with each server until one succeeds. It starts with
// the last one that answered.
func (l *link) visit(ctx context.Context, exchange func(net.Conn) error) (err error) {
	l.mu.Lock()
	last := l.server
	l.mu.Unlock()
	err = l.visitOne(ctx, last, exchange)
	// Its name comes last, as it may have other addresses.
	names := l.driver.servers
	for i, start := 1, slices.Index(names, last.name); err != nil && i <= len(names); i++ {
		err = l.visitOne(ctx, server{name: names[(start+i)%len(names)]}, exchange)
	}
	return err
}

// askIfExpired follows up on a server that hung up on the handshake. One that
// has lost its data does so to every client that has seen a later transaction,
// which would then stay in doubt for ever. It does answer one that has seen none.
//
// A server restored from a backup may still hold the session, and asking keeps
// that alive. So it is ended here, once it would have timed out unasked.
func (l *link) askIfExpired(at server) {
	g := l.session()
	if g.id == 0 {
		return
	}
	_ = l.visitOne(l.life, at, func(sock net.Conn) error { // no answer, no news
		alive, err := attach(sock, g)
		if err == nil && !alive {
			l.stop(coord.ErrExpired)
		} else if err == nil {
			if l.shunned++; l.shunned == 1 {
				l.shunnedAt = time.Now()
			}
		}
		return err
	})
	// A server that lags, or has just come up, shuns a client only briefly.
	const often = 10
	if l.shunned < often || time.Since(l.shunnedAt) < g.timeout {
		return
	}
	if l.visitOne(l.life, at, l.closeSession) == nil {
		l.log.Warn("ZooKeeper is behind what this session has seen; was it restored from a backup?", "server", at.name)
		l.stop(coord.ErrExpired)
	}
}

//go:build interop

package bench

import (
	"bytes"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// relay stands before a store. It counts the bytes that the store sends, and can delay what the
// store is sent. Its goroutines end with the clients' connections.
type relay struct {
	address string
	sent    atomic.Int64
	delay   atomic.Int64 // a time.Duration
}

func newRelay(t testing.TB, store string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	r := &relay{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client, store)
		}
	}()
	return r
}

func (r *relay) serve(client net.Conn, store string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", store)
	if err != nil {
		return
	}
	go func() {
		defer func() { _ = server.Close() }()
		r.forward(server, client)
	}()
	_, _ = io.Copy(client, io.TeeReader(server, r))
}

// Write counts what the store has sent.
func (r *relay) Write(p []byte) (int, error) {
	r.sent.Add(int64(len(p)))
	return len(p), nil
}

// forward holds each piece for the delay and reads on meanwhile, so that calls overlap as they do
// on a long wire.
func (r *relay) forward(to io.Writer, from io.Reader) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 4096)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if pieces <- (piece{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(r.delay.Load()))}); err != nil {
				return
			}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // A broken connection ends the other direction, and with it this one.
	}
}

// count returns what the store sends from the start of do until it is quiet again.
func (r *relay) count(t testing.TB, do func()) float64 {
	before := r.sent.Load()
	do()
	r.awaitQuiet(t)
	return float64(r.sent.Load() - before)
}

// awaitQuiet waits until the store has sent little more than heartbeats for longer than a node
// puts off a listing.
func (r *relay) awaitQuiet(t testing.TB) {
	const span, heartbeats = 6 * time.Second, 2000
	began := time.Now()
	for since, sent := began, r.sent.Load(); time.Since(since) < span; time.Sleep(50 * time.Millisecond) {
		if now := r.sent.Load(); now-sent > heartbeats {
			since, sent = time.Now(), now
		}
		require.Less(t, time.Since(began), patience, "the store is never quiet")
	}
}

package kafkawire

import (
	"bufio"
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/regent/regent/cluster"
)

// patience bounds every wait, generously.
const patience = time.Minute

func TestMain(m *testing.M) {
	// sarama's metrics library keeps one goroutine for the whole process.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
}

type ids = []cluster.BrokerID

type serverFunc func(context.Context, cluster.Peer, cluster.Request) (cluster.Response, error)

func (f serverFunc) Serve(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	return f(ctx, from, req)
}

// scripted gives one answer to everything, and keeps the requests.
type scripted struct {
	resp cluster.Response
	err  error
	got  chan cluster.Request
}

func answering(resp cluster.Response, err error) *scripted {
	return &scripted{resp: resp, err: err, got: make(chan cluster.Request, 64)}
}

func (s *scripted) Serve(_ context.Context, _ cluster.Peer, req cluster.Request) (cluster.Response, error) {
	s.got <- req
	return s.resp, s.err
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

func listen(t testing.TB, cfg Config) cluster.Listener {
	t.Helper()
	l, err := New(cfg).Listen("127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l
}

func serveOn(t testing.TB, l cluster.Listener, s cluster.Server) string {
	served := make(chan error, 1)
	go func() { served <- l.Serve(s) }()
	t.Cleanup(func() {
		assert.NoError(t, l.Close())
		assert.NoError(t, receive(t, served))
	})
	return l.Address()
}

func serve(t testing.TB, cfg Config, s cluster.Server) string {
	t.Helper()
	return serveOn(t, listen(t, cfg), s)
}

func dial(t testing.TB, cfg Config, address string) cluster.Conn {
	t.Helper()
	c, err := New(cfg).Dial(t.Context(), address)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// requireBroken checks for the kind of error that tells a caller to dial again.
func requireBroken(t testing.TB, err error) {
	t.Helper()
	require.Error(t, err)
	require.NotErrorAs(t, err, new(cluster.Code))
}

// raw is a peer that is not Regent.
type raw struct {
	net.Conn
	t  testing.TB
	in *bufio.Reader
}

func dialRaw(t testing.TB, address string) *raw {
	t.Helper()
	c, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	require.NoError(t, c.SetDeadline(time.Now().Add(patience)))
	return &raw{Conn: c, t: t, in: bufio.NewReader(c)}
}

func frameOf(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("other")).AppendRequest(nil, req, 42)
}

func (r *raw) write(b []byte) *raw {
	r.t.Helper()
	_, err := r.Write(b)
	require.NoError(r.t, err)
	return r
}

func (r *raw) read(resp kmsg.Response) {
	r.t.Helper()
	f := openFrame(r.in)
	correlation := f.int32()
	if hasHeaderTags(resp) {
		f.skipTags()
	}
	body, _ := f.rest(func(int) error { return nil })
	require.NoError(r.t, f.err)
	require.EqualValues(r.t, 42, correlation)
	require.NoError(r.t, resp.ReadFrom(body))
}

func (r *raw) requireClosed() {
	r.t.Helper()
	n, err := io.Copy(io.Discard, r.in)
	if timeout, ok := err.(net.Error); ok { //nolint:errorlint // io.Copy returns it bare
		require.False(r.t, timeout.Timeout(), "the connection stayed open")
	}
	require.Zero(r.t, n, "bytes of a reply")
}

// rawCall sends req to a new listener for s.
func rawCall[R kmsg.Response](t testing.TB, s cluster.Server, req kmsg.Request) R {
	t.Helper()
	resp := req.ResponseKind()
	dialRaw(t, serve(t, Config{}, s)).write(frameOf(req)).read(resp)
	return resp.(R)
}

// kafkaPeer answers one request as told, adding no tags, and hands it over.
func kafkaPeer(t testing.TB, resp kmsg.Response) (cluster.Conn, <-chan kmsg.Request) {
	t.Helper()
	got := make(chan kmsg.Request, 1)
	return rawPeer(t, func(c net.Conn) {
		f := openFrame(bufio.NewReader(c))
		req := kmsg.RequestForKey(f.int16())
		req.SetVersion(f.int16())
		correlation := f.int32()
		f.fromRegent()
		f.skipTags()
		body, _ := f.rest(func(int) error { return nil })
		assert.NoError(t, req.ReadFrom(body))
		got <- req
		resp.SetVersion(req.GetVersion())
		_, _ = c.Write(encodeResponse(correlation, resp))
	}), got
}

func rawPeer(t testing.TB, handle func(net.Conn)) cluster.Conn {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = l.Close() }()
	conn := dial(t, Config{}, l.Addr().String())
	c, err := l.Accept()
	require.NoError(t, err)
	done := make(chan struct{})
	go func() {
		defer close(done)
		handle(c)
	}()
	t.Cleanup(func() {
		_ = c.Close()
		<-done
	})
	return conn
}

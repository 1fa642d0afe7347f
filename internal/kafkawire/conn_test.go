package kafkawire

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// echo grants the producer id that equals the sender's epoch, and counts its connection.
var echo = serverFunc(func(_ context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
	return &cluster.AllocateProducerIDsResponse{First: int64(req.(*cluster.AllocateProducerIDsRequest).BrokerEpoch), Count: int32(from.Conn)}, nil
})

var ping = &cluster.AllocateProducerIDsRequest{}

// stuck holds each request until its context ends, and then until it is released.
type stuck struct{ entered, ended, release chan struct{} }

func newStuck() stuck {
	return stuck{make(chan struct{}, 16), make(chan struct{}, 16), make(chan struct{})}
}

func (s stuck) Serve(ctx context.Context, _ cluster.Peer, _ cluster.Request) (cluster.Response, error) {
	s.entered <- struct{}{}
	<-ctx.Done()
	s.ended <- struct{}{}
	<-s.release
	return nil, ctx.Err()
}

func callAsync(ctx context.Context, conn cluster.Conn, req cluster.Request) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := conn.Call(ctx, req)
		result <- err
	}()
	return result
}

func TestConcurrentCallsGetTheirOwnAnswers(t *testing.T) {
	conn := dial(t, Config{}, serve(t, Config{}, echo))
	var callers sync.WaitGroup
	for i := range int64(50) {
		callers.Go(func() {
			resp, err := conn.Call(t.Context(), &cluster.AllocateProducerIDsRequest{Sender: cluster.Sender{BrokerEpoch: cluster.BrokerEpoch(i)}})
			assert.NoError(t, err)
			assert.Equal(t, &cluster.AllocateProducerIDsResponse{First: i, Count: 1}, resp)
		})
	}
	callers.Wait()
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	var all []byte
	for i := range int64(200) {
		all = append(all, frameOf(&kmsg.AllocateProducerIDsRequest{BrokerEpoch: i})...)
	}
	peer := dialRaw(t, serve(t, Config{}, echo)).write(all)
	for i := range int64(200) {
		var resp kmsg.AllocateProducerIDsResponse
		peer.read(&resp)
		require.Equal(t, i, resp.ProducerIDStart)
	}
}

func TestConnectionsWaitForServeAndAreNumberedInOrder(t *testing.T) {
	l := listen(t, Config{})
	conns := []cluster.Conn{dial(t, Config{}, l.Address()), dial(t, Config{}, l.Address())}
	serveOn(t, l, echo)
	for _, i := range []int{1, 0} {
		resp, err := cluster.Call(t.Context(), conns[i], ping)
		require.NoError(t, err)
		assert.EqualValues(t, i+1, resp.Count)
	}
}

func TestCloseEndsRequestsAndServeWaitsForThem(t *testing.T) {
	l, server := listen(t, Config{}), newStuck()
	served := make(chan error, 1)
	go func() { served <- l.Serve(server) }()
	result := callAsync(t.Context(), dial(t, Config{}, l.Address()), ping)
	receive(t, server.entered)

	require.NoError(t, l.Close())
	receive(t, server.ended)
	requireBroken(t, receive(t, result))
	assert.Empty(t, served)
	close(server.release)
	assert.NoError(t, receive(t, served))
}

func TestAnAbandonedCallEndsOnBothSides(t *testing.T) {
	server := newStuck()
	close(server.release)
	conn := dial(t, Config{}, serve(t, Config{}, server))
	ctx, cancel := context.WithCancel(t.Context())
	result := callAsync(ctx, conn, ping)
	receive(t, server.entered)
	cancel()

	err := receive(t, result)
	requireBroken(t, err)
	assert.ErrorIs(t, err, context.Canceled)
	receive(t, server.ended)
	_, err = conn.Call(t.Context(), ping)
	requireBroken(t, err)
}

func TestABadResponseBreaksTheConnection(t *testing.T) {
	for want, reply := range map[string][]byte{
		"the limit is":                 []byte("HTTP/1.1 400 Bad Request\r\n"),
		"got the response to 9":        framed(t, "00000009 00 00000000 0000 0000000000000000 00000000 00"),
		"did not contain enough data":  framed(t, "00000001 00 0000"),
		"ends before its header does":  {0xff, 0xff, 0xff, 0xff},
		"the header has 127 tagged fi": framed(t, "00000001 7f"),
	} {
		conn := rawPeer(t, func(c net.Conn) {
			_, _ = c.Write(reply)
			_, _ = io.Copy(io.Discard, c)
		})
		_, err := conn.Call(t.Context(), ping)
		requireBroken(t, err)
		assert.ErrorContains(t, err, want)
	}
}

func TestATakenPortIsNamed(t *testing.T) {
	address := listen(t, Config{}).Address()
	_, err := New(Config{}).Listen(address)
	assert.ErrorContains(t, err, address)
}

func TestAServersPanicIsNotHidden(t *testing.T) {
	const child = "KAFKAWIRE_TEST_PANIC"
	if on, _ := strconv.ParseBool(os.Getenv(child)); on {
		server := serverFunc(func(context.Context, cluster.Peer, cluster.Request) (cluster.Response, error) {
			panic("a bug in the server")
		})
		_, _ = dial(t, Config{}, serve(t, Config{}, server)).Call(t.Context(), ping)
		receive(t, make(chan struct{}))
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), child+"=true")
	out, err := cmd.CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), "panic: a bug in the server")
}

package kafkawire

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// conn sends Kafka 3.9's versions without asking first, as Kafka's own
// controller does.
type conn struct {
	address  string
	maxBytes int
	// socket lies under stream, and is closed without a TLS close alert, which could block.
	socket, stream net.Conn

	// turn is held during a call, and guards the fields below.
	turn        chan struct{}
	in          *bufio.Reader
	correlation int32
	broken      bool
}

func (t *transport) Dial(ctx context.Context, address string) (cluster.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stream := socket
	if t.TLS != nil {
		secured := tls.Client(socket, t.clientTLS(address))
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = socket.Close()
			return nil, fmt.Errorf("TLS handshake with %s: %w", address, err)
		}
		stream = secured
	}
	return &conn{
		address: address, maxBytes: t.MaxNodeBytes, socket: socket, stream: stream,
		turn: make(chan struct{}, 1), in: bufio.NewReader(stream),
	}, nil
}

func (c *conn) Close() error { return closeOnce(c.socket) }

// call is one request on its way out.
type call struct {
	*conn
	ctx context.Context
}

func (c *conn) Call(ctx context.Context, req cluster.Request) (cluster.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	out := &call{conn: c, ctx: ctx}
	switch req := req.(type) {
	case *cluster.LeaderAndISRRequest:
		return out.leaderAndISR(req)
	case *cluster.UpdateMetadataRequest:
		return out.updateMetadata(req)
	case *cluster.DeltaRequest:
		return out.delta(req)
	case *cluster.StopReplicaRequest:
		return out.stopReplica(req)
	case *cluster.AlterPartitionRequest:
		return out.alterPartition(req)
	case *cluster.ControlledShutdownRequest:
		return out.controlledShutdown(req)
	case *cluster.AllocateProducerIDsRequest:
		return out.allocateProducerIDs(req)
	case *cluster.MetadataRequest:
		return out.metadata(req)
	case *cluster.CreateTopicsRequest:
		return out.createTopics(req)
	case *cluster.CreatePartitionsRequest:
		return out.createPartitions(req)
	case *cluster.DeleteTopicsRequest:
		return out.deleteTopics(req)
	case *cluster.ReassignRequest:
		return out.reassign(req)
	case *cluster.ListReassignmentsRequest:
		return out.listReassignments(req)
	case *cluster.ElectLeadersRequest:
		return out.electLeaders(req)
	case *cluster.DescribeSettingsRequest:
		return out.describeSettings(req)
	case *cluster.AlterSettingsRequest:
		return out.alterSettings(req)
	case *cluster.HeartbeatRequest:
		return out.heartbeat(req)
	case *cluster.WitnessRequest:
		return out.witness(req)
	case *cluster.LoadRequest:
		return out.loads(req)
	case *cluster.BalancerRequest:
		return out.balancer(req)
	}
	return nil, cluster.ErrInvalidRequest.Errorf("%T has no encoding", req)
}

// timeoutMillis leaves the peer's own refusal some time to arrive.
func (c *call) timeoutMillis() int32 {
	timeout := maxTimeout
	if deadline, ok := c.ctx.Deadline(); ok {
		left := time.Until(deadline)
		timeout = min(timeout, left-min(left/10, time.Second))
	}
	return int32(max(timeout.Milliseconds(), 1))
}

// roundTrip sends req and fills in resp. It returns a refusal that the response
// carries as a tag; those in Kafka's own fields are left to the caller.
func (c *call) roundTrip(req kmsg.Request, resp kmsg.Response) error {
	if c.broken {
		return fmt.Errorf("%s to %s: %w", kmsg.NameForKey(req.Key()), c.address, net.ErrClosed)
	}
	stop := context.AfterFunc(c.ctx, func() { _ = c.socket.Close() })
	err := c.transfer(req, resp)
	if !stop() {
		err = c.ctx.Err()
	}
	if err != nil {
		return c.fail(req, err)
	}
	return refusalIn(tagsOf(resp))
}

// fail gives the connection up.
func (c *call) fail(req kmsg.Request, err error) error {
	c.broken = true
	_ = c.socket.Close()
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the peer closed the connection: %w", err)
	}
	return fmt.Errorf("%s to %s: %w", kmsg.NameForKey(req.Key()), c.address, err)
}

// requestBuffers are pooled, so that an idle connection holds none.
var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *call) write(req kmsg.Request) error {
	buffer := requestBuffers.Get().(*[]byte)
	defer requestBuffers.Put(buffer)
	*buffer = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest((*buffer)[:0], req, c.correlation)
	_, err := c.stream.Write(*buffer)
	return err
}

func (c *call) transfer(req kmsg.Request, resp kmsg.Response) error {
	c.correlation++
	if err := c.write(req); err != nil {
		return err
	}
	f := openFrame(c.in)
	if f.err == nil && f.left > c.maxBytes {
		return fmt.Errorf("the response takes %d bytes and the limit is %d; the peer may expect TLS or another protocol", f.left, c.maxBytes)
	}
	if got := f.int32(); f.err == nil && got != c.correlation {
		return fmt.Errorf("request %d got the response to %d", c.correlation, got)
	}
	resp.SetVersion(req.GetVersion())
	if hasHeaderTags(resp) {
		f.skipTags()
	}
	body, _ := f.rest(func(int) error { return nil })
	if f.err != nil {
		return f.err
	}
	return resp.ReadFrom(body)
}

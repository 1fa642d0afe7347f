package kafkawire

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/schema"
)

// exchange is one request on its way through a listener.
type exchange struct {
	ctx    context.Context
	server cluster.Server
	peer   cluster.Peer
	// regent says that the sender reads this package's tags.
	regent bool
	// topics are those of a LeaderAndIsr or UpdateMetadata; see cutStates.
	topics []cluster.Topic
	// secrets are the keys of settings whose values no response repeats.
	secrets schema.Secrets
	// err refuses the whole request.
	err error
}

func (x *exchange) refuse(err error) {
	if x.err == nil {
		x.err = err
	}
}

// unsayable reports whether the sender would miss a refusal that its protocol
// only has room for in each of so many entries, and take it for success.
func (x *exchange) unsayable(entries int) bool { return x.err != nil && entries == 0 && !x.regent }

// ask hands req to the server, unless it is refused already. The response is
// empty if x.err is then set, and is never nil.
func ask[T any, R interface {
	*T
	cluster.Response
}](x *exchange, req cluster.RequestFor[R]) R {
	if x.err == nil {
		resp, err := x.server.Serve(x.ctx, x.peer, req)
		if typed, _ := resp.(R); err == nil && typed != nil {
			return typed
		}
		x.refuse(err)
		x.refuse(fmt.Errorf("%T was answered with %T", req, resp))
	}
	return new(T)
}

// serveFrame reads one request and answers it. It calls done once it has finished
// reading. An error closes the connection.
func (c *inbound) serveFrame(ctx context.Context, done func()) error {
	f := openFrame(c.in)
	key, version, correlation := kmsg.Key(f.int16()), f.int16(), f.int32()
	if f.err != nil {
		return f.err
	}
	// A body that was not read is dropped after the answer, so that a refusal
	// does not wait for it.
	answerEarly := func(resp kmsg.Response) error {
		if err := c.send(correlation, resp); err != nil {
			return err
		}
		if f.skip(f.left); f.err == nil {
			done()
		}
		return f.err
	}
	a, ok := apiFor(key, version)
	switch {
	case !ok && key == kmsg.ApiVersions:
		return answerEarly(unsupportedVersion())
	case !ok:
		return fmt.Errorf("request %d (%s) is not served in version %d", key, key.Name(), version)
	}
	if err := c.admit(a); err != nil {
		return err
	}
	req := key.Request()
	req.SetVersion(version)
	x := &exchange{ctx: ctx, server: c.server, peer: c.peer, regent: f.fromRegent(), secrets: c.cfg.Secrets}
	if req.IsFlexible() {
		f.skipTags()
	}

	release, err := c.decode(x, f, a, req)
	defer release()
	if err != nil {
		return fmt.Errorf("read %s v%d: %w", key.Name(), version, err)
	}
	if x.err != nil {
		c.warn("refusing a request", x.err)
	}
	unread := f.left > 0
	if !unread {
		done()
	}
	resp := x.answer(a, req)
	switch {
	case ctx.Err() != nil:
		return ctx.Err() // the listener or the peer has closed, which is no refusal
	case resp == nil:
		return fmt.Errorf("%s v%d has no place for this refusal: %w", key.Name(), version, x.err)
	case unread:
		release()
		return answerEarly(resp)
	}
	return c.send(correlation, resp)
}

// decode fills in req. If the request is past a limit it leaves req empty and
// refuses x. The caller releases the memory that the request counts for.
func (c *inbound) decode(x *exchange, f *frame, a api, req kmsg.Request) (release func(), err error) {
	maxBytes, maxNames, memory := c.cfg.MaxRequestBytes, c.cfg.MaxRequestNames, c.clientMemory
	if betweenNodes(a.class) {
		// A low limit on partitions must leave room for the list of brokers, which is
		// never split into chunks.
		maxBytes, maxNames, memory = c.cfg.MaxNodeBytes, max(maxNames, c.cfg.MaxRequestPartitions), c.nodeMemory
	}
	var held int64
	release = func() {
		memory.Release(held)
		held = 0
	}
	x.refuse(c.rights.check(a.class))
	// The body of a client's request is needed to refuse each of its entries.
	if x.err != nil && betweenNodes(a.class) {
		return release, f.err
	}
	if f.left > maxBytes {
		x.refuse(cluster.ErrInvalidRequest.Errorf("the request takes %d bytes; the limit is %d", f.left, maxBytes))
		return release, f.err
	}
	body, busy := f.rest(func(bytes int) error {
		if !memory.TryAcquire(int64(bytes)) {
			return cluster.ErrBusy.Errorf("too many large requests are in progress")
		}
		held += int64(bytes)
		return nil
	})
	if f.err != nil || busy != nil {
		x.refuse(busy)
		return release, f.err
	}
	size, err := measure(a, req, body)
	switch {
	case err != nil:
	case size.partitions > c.cfg.MaxRequestPartitions:
		x.refuse(cluster.ErrInvalidRequest.Errorf("the request lists %d partitions; the limit is %d", size.partitions, c.cfg.MaxRequestPartitions))
	case size.names > maxNames:
		x.refuse(cluster.ErrInvalidRequest.Errorf("the request lists %d topics and other names; the limit is %d", size.names, maxNames))
	case size.longestTopic > maxTopicBytes:
		x.refuse(cluster.ErrInvalidTopic.Errorf("a topic's name is too long"))
	default:
		reorderStopReplica(req, body)
		err = req.ReadFrom(x.cutStates(req, body))
	}
	return release, err
}

// answer returns nil if the connection must be closed instead.
func (x *exchange) answer(a api, req kmsg.Request) kmsg.Response {
	if timed, ok := req.(kmsg.TimeoutRequest); ok {
		timeout := min(time.Duration(timed.Timeout())*time.Millisecond, maxTimeout)
		if timeout <= 0 {
			timeout = defaultTimeout
		}
		var cancel context.CancelFunc
		x.ctx, cancel = context.WithTimeout(x.ctx, timeout)
		defer cancel()
	}
	resp := a.serve(x, req)
	if resp == nil {
		return nil
	}
	resp.SetVersion(req.GetVersion())
	if x.err != nil {
		setRefusal(tagsOf(resp), x.err)
	}
	return resp
}

func (c *inbound) send(correlation int32, resp kmsg.Response) error {
	out := encodeResponse(correlation, resp)
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.cfg.TransferTimeout))
	_, err := c.conn.Write(out)
	return err
}

package kafkawire

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// tape is a connection that plays given bytes and records what is written.
type tape struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (t *tape) Read(b []byte) (int, error)     { return t.in.Read(b) }
func (t *tape) Write(b []byte) (int, error)    { return t.out.Write(b) }
func (*tape) Close() error                     { return nil }
func (*tape) SetWriteDeadline(time.Time) error { return nil }

// serveTape returns what a listener answers to the first frame of data.
func serveTape(ctx context.Context, data []byte) ([]byte, error) {
	t := &tape{in: bytes.NewReader(data)}
	c := &inbound{
		listener: New(Config{}).(*transport).newListener(nil, nil), conn: t, in: bufio.NewReader(t), rights: rights{node: true},
		server: serverFunc(func(_ context.Context, _ cluster.Peer, req cluster.Request) (cluster.Response, error) {
			return sampleResponses[reflect.TypeOf(req)], nil
		}),
	}
	err := c.serveFrame(ctx, func() {})
	return t.out.Bytes(), err
}

var sampleResponses = func() map[reflect.Type]cluster.Response {
	byType := map[reflect.Type]cluster.Response{}
	for _, s := range samples() {
		if _, seen := byType[reflect.TypeOf(s.req)]; !seen {
			byType[reflect.TypeOf(s.req)] = s.resp
		}
	}
	return byType
}()

// callTape returns the frame that is sent for req, and the outcome if reply comes back.
func callTape(ctx context.Context, req cluster.Request, reply []byte) ([]byte, cluster.Response, error) {
	t := &tape{in: bytes.NewReader(reply)}
	c := &conn{maxBytes: 1 << 20, socket: t, stream: t, turn: make(chan struct{}, 1), in: bufio.NewReader(t)}
	resp, err := c.Call(ctx, req)
	return t.out.Bytes(), resp, err
}

// populate gives every list two entries, and every string and struct some content.
func populate(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case reflect.String:
		v.SetString("abc")
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		populate(v.Index(0))
		populate(v.Index(1))
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			tags.Set(500, []byte("tag"))
			return
		}
		for i := range v.NumField() {
			populate(v.Field(i))
		}
	}
}

func everyVersion(visit func(api, kmsg.Request)) {
	for _, a := range append([]api{apiVersions}, apis...) {
		for version := a.oldest; version <= a.newest; version++ {
			req := a.key.Request()
			populate(reflect.ValueOf(req).Elem())
			req.SetVersion(version)
			visit(a, req)
		}
	}
}

func TestEveryVersionIsMeasuredExactlyAndAnswered(t *testing.T) {
	everyVersion(func(a api, req kmsg.Request) {
		size, err := measure(a, req, req.AppendTo(nil))
		require.NoError(t, err, "%s v%d", a.key.Name(), req.GetVersion())
		assert.Empty(t, size.Src, "%s v%d", a.key.Name(), req.GetVersion())

		reply, err := serveTape(t.Context(), frameOf(req))
		require.NoError(t, err, "%s v%d", a.key.Name(), req.GetVersion())
		(&raw{t: t, in: bufio.NewReader(bytes.NewReader(reply))}).read(req.ResponseKind())
	})
}

func FuzzRequestFrame(f *testing.F) {
	everyVersion(func(_ api, req kmsg.Request) { f.Add(frameOf(req)) })
	for _, s := range samples() {
		frame, _, _ := callTape(f.Context(), s.req, nil)
		f.Add(frame)
	}
	for _, frame := range malformedFrames(f) {
		f.Add(frame)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		reply, err := serveTape(t.Context(), data)
		if err != nil && len(reply) == 0 {
			return
		}
		got := openFrame(bufio.NewReader(bytes.NewReader(reply)))
		require.Equal(t, len(reply)-4, got.left, "a reply is one whole frame")
		require.Equal(t, data[8:12], reply[4:8], "a reply has the request's correlation id")
	})
}

func FuzzResponseFrame(f *testing.F) {
	all := samples()
	for i, s := range all {
		frame, _, _ := callTape(f.Context(), s.req, nil)
		reply, err := serveTape(f.Context(), frame)
		require.NoError(f, err)
		if len(reply) < 4096 {
			f.Add(uint8(i), reply)
		}
	}
	f.Fuzz(func(t *testing.T, i uint8, reply []byte) {
		s := all[int(i)%len(all)]
		if _, resp, err := callTape(t.Context(), s.req, reply); err == nil {
			require.IsType(t, s.resp, resp)
		}
	})
}

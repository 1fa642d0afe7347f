package kafkawire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// clientID marks the requests of this package, whose sender reads its tags.
	clientID = "regent"
	// smallFrame is the most that is allocated on a peer's word alone.
	smallFrame    = 64 << 10
	maxHeaderTags = 64
)

var errShortFrame = errors.New("the frame ends before its header does")

// frame reads one length-prefixed message. After the first failure, which it
// keeps in err, every read gives zeros.
type frame struct {
	in   *bufio.Reader
	left int
	err  error
}

func openFrame(in *bufio.Reader) *frame {
	f := &frame{in: in, left: 4}
	f.left = int(f.int32())
	return f
}

// take accounts for n bytes, and reports whether they may be read.
func (f *frame) take(n int) bool {
	if f.err == nil && (n < 0 || n > f.left) {
		f.err = errShortFrame
	}
	f.left -= n
	return f.err == nil
}

func (f *frame) fill(b []byte) []byte {
	if f.take(len(b)) {
		_, f.err = io.ReadFull(f.in, b)
	}
	return b
}

func (f *frame) skip(n int) {
	if f.take(n) {
		_, f.err = f.in.Discard(n)
	}
}

func (f *frame) int16() int16 { return int16(binary.BigEndian.Uint16(f.fill(make([]byte, 2)))) }
func (f *frame) int32() int32 { return int32(binary.BigEndian.Uint32(f.fill(make([]byte, 4)))) }

// ReadByte serves binary.ReadUvarint.
func (f *frame) ReadByte() (byte, error) {
	b := f.fill(make([]byte, 1))
	return b[0], f.err
}

func (f *frame) uvarint() uint64 {
	n, err := binary.ReadUvarint(f)
	f.err = err
	return n
}

func (f *frame) skipTags() {
	n := f.uvarint()
	if n > maxHeaderTags && f.err == nil {
		f.err = fmt.Errorf("the header has %d tagged fields", n)
	}
	for ; n > 0 && f.err == nil; n-- {
		f.uvarint()
		f.skip(int(f.uvarint()))
	}
}

// fromRegent reads a request's client id.
func (f *frame) fromRegent() bool {
	n := int(f.int16())
	if n == len(clientID) {
		return string(f.fill(make([]byte, n))) == clientID
	}
	f.skip(max(n, 0))
	return false
}

// rest reads what is left, into a buffer that grows only as bytes arrive. It asks
// reserve before each growth past a small size, and stops at its error.
func (f *frame) rest(reserve func(bytes int) error) ([]byte, error) {
	body := f.fill(make([]byte, max(min(f.left, smallFrame), 0)))
	for f.left > 0 && f.err == nil {
		more := min(f.left, 3*len(body))
		if err := reserve(more); err != nil {
			return nil, err
		}
		grown := make([]byte, len(body)+more)
		f.fill(grown[copy(grown, body):])
		body = grown
	}
	return body, nil
}

// hasHeaderTags is false for ApiVersions in every version, since a client must
// read that response before it knows which versions there are.
func hasHeaderTags(resp kmsg.Response) bool {
	return resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16()
}

func encodeResponse(correlation int32, resp kmsg.Response) []byte {
	out := kbin.AppendInt32(make([]byte, 4, 512), correlation)
	if hasHeaderTags(resp) {
		out = append(out, 0)
	}
	out = resp.AppendTo(out)
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	return out
}

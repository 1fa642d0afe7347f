package zookeeper

// ZooKeeper reads many nodes in one request, several times as fast as one by one,
// but the client library has no such call. So the request rides in the library's
// read of a path that callers cannot name, and the socket swaps the two on the way
// out and back. The library still does the ordering, the waiting and the reconnects.

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/regent/regent/coord"
)

const (
	opGetData   = 4
	opMultiRead = 22
	// opNone marks a failed read, and the end of the list.
	opNone = -1

	codeNoNode = -101
	codeNoAuth = -102

	multiReadPath = systemNode + "/multi-read/"
	// The server holds whole answers in memory, and each node may take a megabyte.
	multiReadNodes     = 32
	parallelMultiReads = 4

	// replyHeaderBytes covers the length, xid, zxid and error.
	replyHeaderBytes = 20
	// A stat begins with the czxid.
	versionAt, ownerAt, statBytes = 32, 44, 68
)

// multiRead fills in nodes, one for each path.
func (c *conn) multiRead(paths []string, nodes []coord.Node) error {
	var request []byte
	step := func(op int32, done byte) {
		request = append(order.AppendUint32(request, uint32(op)), done, 0xff, 0xff, 0xff, 0xff)
	}
	for _, path := range paths {
		const noWatch = 0
		step(opGetData, 0)
		request = append(append(order.AppendUint32(request, uint32(len(path))), path...), noWatch)
	}
	step(opNone, 1)
	answer, _, err := c.link.client.Get(multiReadPath + base64.RawURLEncoding.EncodeToString(request))
	if err == nil {
		return decodeMultiRead(answer, nodes)
	}
	if tooOld(err) { // before 3.6
		c.driver.noMultiRead.Store(true)
	}
	return err
}

// decodeMultiRead reads, for each node, a header and then an error code, or the data
// and the stat.
func decodeMultiRead(answer []byte, nodes []coord.Node) error {
	const headerBytes = 9
	for i := range nodes {
		if len(answer) < headerBytes+4 {
			return errNotZooKeeper
		}
		op, number := int32(order.Uint32(answer)), int32(order.Uint32(answer[headerBytes:]))
		answer = answer[headerBytes+4:]
		size := int(max(number, 0))
		switch {
		case op == opNone && number == codeNoNode:
			continue
		case op == opNone && number == codeNoAuth:
			return zk.ErrNoAuth
		case op == opNone:
			return fmt.Errorf("ZooKeeper answered with error %d", number)
		case op != opGetData || size > len(answer)-statBytes:
			return errNotZooKeeper
		}
		stat := answer[size:]
		nodes[i] = coord.Node{
			Exists: true, Data: bytes.Clone(answer[:size]), Created: coord.Stamp(order.Uint64(stat)),
			Version: coord.Version(int32(order.Uint32(stat[versionAt:]))), Owner: coord.SessionID(order.Uint64(stat[ownerAt:])),
		}
		answer = stat[statBytes:]
	}
	return nil
}

// swapRequest returns the multi-read that rides in a request, or else the request.
func (s *socket) swapRequest(request []byte) []byte {
	encoded, rides := bytes.CutPrefix(request[pathAt:len(request)-1], []byte(multiReadPath))
	if !rides {
		return request
	}
	swapped, err := base64.RawURLEncoding.AppendDecode(slices.Clone(request[:opAt+4]), encoded)
	if err != nil {
		return request
	}
	order.PutUint32(swapped, uint32(len(swapped)-4))
	order.PutUint32(swapped[opAt:], opMultiRead)
	s.multiReads.Store(order.Uint32(request[xidAt:]), nil)
	return swapped
}

// nextReply returns the next reply from the server. That to a multi-read comes as the
// data of a node, with an empty stat.
func (s *socket) nextReply() (io.Reader, error) {
	header := make([]byte, replyHeaderBytes, replyHeaderBytes+4)
	if _, err := io.ReadFull(s.in, header); err != nil {
		return nil, err
	}
	size := int64(order.Uint32(header)) - (replyHeaderBytes - 4)
	if size < 0 {
		return nil, errNotZooKeeper
	}
	var stat []byte
	if _, swapped := s.multiReads.LoadAndDelete(order.Uint32(header[xidAt:])); swapped {
		order.PutUint32(header, order.Uint32(header)+4+statBytes)
		header, stat = order.AppendUint32(header, uint32(size)), make([]byte, statBytes)
	}
	return io.MultiReader(bytes.NewReader(header), &replyBody{s.in, size}, bytes.NewReader(stat)), nil
}

// replyBody fails if the connection ends before it does.
type replyBody struct {
	in   io.Reader
	left int64
}

func (b *replyBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	n, err := b.in.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

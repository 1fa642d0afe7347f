package zookeeper

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// Where a request's fields are: after its length, and with the path's before the path.
const xidAt, opAt, pathAt = 4, 8, 16

// socket is the library's connection to one server.
type socket struct {
	net.Conn
	link   *link
	server server

	in     *bufio.Reader
	unread io.Reader // what is left of the reply in hand; nil before the handshake
	spoke  bool
	// multiReads has the xids of those that are under way.
	multiReads sync.Map
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.unread == nil {
		if s.unread, err = s.handshake(); err != nil {
			return 0, err
		}
	}
	for {
		if n, err = s.unread.Read(p); !errors.Is(err, io.EOF) {
			return n, err
		} else if n > 0 {
			return n, nil
		}
		reply, err := s.nextReply()
		if err != nil {
			return 0, err
		}
		s.unread = reply
		s.link.replies.Add(1)
	}
}

// handshake takes the granted session from the server's first answer, and waits
// less long for it than the library would.
func (s *socket) handshake() (io.Reader, error) {
	_ = s.SetReadDeadline(time.Now().Add(s.link.patience))
	g, frame, err := readGrant(s.in)
	if err != nil {
		s.link.failed(fmt.Errorf("no handshake from %s: %w", s.server.name, explainHangUp(err)))
		if errors.Is(err, io.EOF) {
			s.link.askIfExpired(s.server)
		}
		return nil, err
	}
	s.link.granted(s.server, g)
	return bytes.NewReader(frame), nil
}

// Write gets one request at a time, and turns some into what the library cannot send.
func (s *socket) Write(p []byte) (int, error) {
	request := p
	if s.spoke && len(p) > pathAt {
		switch op := order.Uint32(p[opAt:]); op {
		case opExists, opGetChildren2:
			request = s.link.watches.flagRead(op, p)
		case opDelete:
			request = s.link.watches.swapRemoval(p)
		case opGetData:
			request = s.swapRequest(p)
		}
	}
	s.spoke = true
	if _, err := s.Conn.Write(request); err != nil {
		// The next Read reports it. Given the error here, the library answers
		// the request twice, and can block for ever doing so.
		_ = s.Close()
	}
	return len(p), nil
}

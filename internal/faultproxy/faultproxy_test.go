package faultproxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

// echo starts a proxy in front of a server that answers each line with itself, and reports it.
func echo(t *testing.T) (*Proxy, <-chan string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	seen := make(chan string, 16)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					seen <- lines.Text()
					fmt.Fprintln(conn, lines.Text())
				}
			}()
		}
	}()
	p, err := New(l.Addr().String())
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p, seen
}

func send(t *testing.T, p *Proxy, line string) net.Conn {
	conn, err := net.Dial("tcp", p.Addrs()[0])
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	fmt.Fprintln(conn, line)
	return conn
}

func requireReply(t *testing.T, conn net.Conn, want string) {
	got, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Equal(t, want+"\n", got)
}

func requireClosedUnanswered(t *testing.T, conn net.Conn) {
	rest, err := io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	require.Empty(t, rest)
}

func awaitHeld(t *testing.T, p *Proxy, line string) {
	require.Eventually(t, func() bool { return p.Holds([]byte(line)) }, patience, time.Millisecond)
}

func TestCutClosesOldAndNewConnections(t *testing.T) {
	p, _ := echo(t)
	old := send(t, p, "before")
	requireReply(t, old, "before")
	p.Cut()
	requireClosedUnanswered(t, old)
	requireClosedUnanswered(t, send(t, p, "during"))
	p.Heal()
	requireReply(t, send(t, p, "after"), "after")
}

func TestStallLosesNothing(t *testing.T) {
	p, seen := echo(t)
	p.Stall()
	conn := send(t, p, "held")
	awaitHeld(t, p, "held")
	assert.Empty(t, seen)
	p.Heal()
	requireReply(t, conn, "held")
}

func TestHeldReplyFollowsADeliveredRequest(t *testing.T) {
	p, seen := echo(t)
	p.HoldReplies()
	conn := send(t, p, "write")
	assert.Equal(t, "write", <-seen)
	require.Eventually(t, func() (held bool) {
		p.update(func() {
			for l := range p.links {
				held = len(l.replies.held) > 0
			}
		})
		return held
	}, patience, time.Millisecond)
	p.Heal()
	requireReply(t, conn, "write")
}

func TestDroppedReplyFollowsADeliveredRequest(t *testing.T) {
	p, seen := echo(t)
	p.DropReplies()
	conn := send(t, p, "write")
	assert.Equal(t, "write", <-seen)
	require.Eventually(t, func() (lossy bool) {
		p.update(func() {
			for l := range p.links {
				lossy = l.lossy
			}
		})
		return lossy
	}, patience, time.Millisecond)
	p.Heal()
	requireClosedUnanswered(t, conn)
}

func TestStrandedRequestArrivesAfterNewerOnes(t *testing.T) {
	p, seen := echo(t)
	p.HoldRequests()
	old := send(t, p, "first")
	awaitHeld(t, p, "first")
	deliver := p.Strand()
	requireClosedUnanswered(t, old)
	requireReply(t, send(t, p, "second"), "second")
	deliver()
	assert.Equal(t, []string{"second", "first"}, []string{<-seen, <-seen})
}

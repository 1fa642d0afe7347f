// Package hostdial dials the addresses of a host name in turn. A plain dialer always takes the first
// one that accepts, and so never gets past a server that accepts connections but does not serve.
package hostdial

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// maxRound bounds what is remembered of a name whose addresses keep changing.
const maxRound = 64

var errHadItsTurn = errors.New("this address has had its turn")

// Dialer remembers which addresses it has connected to. The zero value is ready to use, and is safe
// for concurrent use.
type Dialer struct {
	// Resolver looks names up. Nil means the system's resolver.
	Resolver *net.Resolver

	used sync.Map // from HOST:PORT to the []string of addresses that have had their turn in this round
}

// Dial resolves the name again, and connects to an address that has not had its turn in this round.
// When none of those accepts, a new round begins.
func (d *Dialer) Dial(ctx context.Context, hostPort string) (net.Conn, error) {
	value, _ := d.used.Load(hostPort)
	used, _ := value.([]string)
	var skipped atomic.Bool
	dialer := net.Dialer{Resolver: d.Resolver, Control: func(_, address string, _ syscall.RawConn) error {
		if !slices.Contains(used, address) {
			return nil
		}
		skipped.Store(true)
		return errHadItsTurn
	}}
	conn, err := dialer.DialContext(ctx, "tcp", hostPort)
	if err == nil {
		recent := used[max(len(used)-maxRound, 0):]
		d.used.Store(hostPort, append(slices.Clone(recent), conn.RemoteAddr().String()))
		return conn, nil
	}
	d.used.Delete(hostPort)
	if skipped.Load() {
		return d.Dial(ctx, hostPort)
	}
	return nil, err
}

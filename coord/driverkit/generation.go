package driverkit

import (
	"errors"
	"sync/atomic"

	"github.com/regent/regent/coord"
)

// ErrOldGeneration is how a driver tells [Generation.Commit] that the store
// refused a transaction because its generation had been left behind.
var ErrOldGeneration = errors.New("the transaction's generation is over")

// Generation implements [coord.Conn.Settle] for a store that may apply a
// request long after the client gave up on it.
//
// The store keeps a number for each session, which starts at 0. Each
// transaction carries a generation, and the store refuses it if the stored
// number is higher. Raising the stored number thus voids all transactions that
// are still on their way.
//
// A session has one Generation. The zero value is ready, and is safe for
// concurrent use.
type Generation struct {
	current atomic.Int64
	// unknown counts the transactions whose outcome was unknown, and settled is
	// the count up to which they can no longer apply.
	unknown, settled atomic.Int64
}

// Commit calls send with the generation that the transaction must carry, and
// again whenever send returns [ErrOldGeneration], which a concurrent Settle
// causes. If the transaction may have reached the store, send must return an
// error that matches [coord.ErrUnknownOutcome].
func (g *Generation) Commit(send func(generation int64) error) error {
	for {
		sent := g.current.Load()
		err := send(sent)
		if errors.Is(err, coord.ErrUnknownOutcome) {
			g.unknown.Add(1)
		}
		// A store that is ahead of every Settle would refuse for ever.
		if !errors.Is(err, ErrOldGeneration) || g.current.Load() == sent {
			return err
		}
	}
}

// Settle calls raise, unless no outcome has been unknown since it last
// succeeded. Raise must make the stored number at least the given one, in order
// with the store's transactions, and never lower it.
func (g *Generation) Settle(raise func(generation int64) error) error {
	unknown := g.unknown.Load()
	if unknown == g.settled.Load() {
		return nil
	}
	if err := raise(g.current.Add(1)); err != nil {
		return err
	}
	g.settled.Store(unknown)
	return nil
}

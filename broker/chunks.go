package broker

import (
	"sync"
	"time"

	"github.com/regent/regent/cluster"
)

const (
	// maxChunkBytes bounds the memory that the chunks of one request may take. It is
	// enough for over ten million partitions of three replicas.
	maxChunkBytes = 1 << 30
	// chunkTimeout is how long chunks are held while the next one does not come.
	chunkTimeout = 2 * time.Minute
)

// controlRequest is an UpdateMetadata or LeaderAndISR request, or an update of deltas, which has
// both metadata and roles. It may be only one chunk of any of them.
type controlRequest struct {
	cluster.Control
	complete bool
	// keepsQuarantined says that an entry without a state asks the node to keep what it has.
	keepsQuarantined bool
	topics           []packedTopic
}

// size returns about how many bytes the request takes.
func (r controlRequest) size() (bytes int) {
	const perItem, perID = 64, 4
	for _, t := range r.topics {
		bytes += perItem + len(t.name)
		for p := range t.pages.all() {
			bytes += perItem + perID*len(p.ids)
		}
	}
	return bytes
}

// assembler joins the chunks of one kind of request, after they have passed the fence.
type assembler struct {
	maxBytes int

	mu     sync.Mutex
	conn   uint64
	held   controlRequest
	bytes  int
	expiry *time.Timer
	// dropped says why chunks of this connection were dropped. All that follows on it
	// is refused, since the rest of a request must never be taken for the whole.
	dropped error
}

// add takes a chunk. If it is the last, add returns the whole request, and true.
func (a *assembler) add(from cluster.Peer, chunk controlRequest, more bool) (whole controlRequest, last bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if from.Conn != a.conn || chunk.Control != a.held.Control {
		a.reset(nil)
		a.conn = from.Conn
	}
	if a.dropped != nil {
		return controlRequest{}, false, a.dropped
	}
	if more {
		a.bytes += chunk.size()
	}
	chunk.complete = chunk.complete || a.held.complete
	if len(a.held.topics) > 0 {
		chunk.topics = append(a.held.topics, chunk.topics...)
	}
	a.held = chunk
	switch {
	case !more:
		a.reset(nil)
		return chunk, true, nil
	case a.bytes > a.maxBytes:
		a.reset(cluster.ErrBusy.Errorf("the chunks of one request take more than the %d bytes that a node holds", a.maxBytes))
	default:
		a.expireLater()
	}
	return controlRequest{}, false, a.dropped
}

// begin drops what is held, for a sender that says where a request begins.
func (a *assembler) begin() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reset(nil)
}

// waiting reports whether a request has begun, and has neither ended nor been dropped.
func (a *assembler) waiting() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.expiry != nil
}

// expireLater frees the chunks of a controller that dies and has no successor.
func (a *assembler) expireLater() {
	a.stopExpiry()
	var expiry *time.Timer
	expiry = time.AfterFunc(chunkTimeout, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.expiry == expiry {
			a.reset(cluster.ErrBrokerNotAvailable.Errorf("the earlier chunks were dropped after %v: send all again on a new connection", chunkTimeout))
		}
	})
	a.expiry = expiry
}

func (a *assembler) stopExpiry() {
	if a.expiry != nil {
		a.expiry.Stop()
		a.expiry = nil
	}
}

func (a *assembler) reset(dropped error) {
	a.stopExpiry()
	a.held, a.bytes, a.dropped = controlRequest{Control: a.held.Control}, 0, dropped
}

// close drops what is held, when the broker stops.
func (a *assembler) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reset(cluster.ErrBrokerNotAvailable.Errorf("%v", ErrStopped))
}

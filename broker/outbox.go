package broker

import (
	"time"

	"github.com/regent/regent/cluster"
)

const (
	// maxBatch bounds the changes of one call of the handler, and so the memory that it takes.
	maxBatch = 4096
	// maxBulkBatch bounds a call with changes that are not urgent. A call cannot be
	// interrupted, so this is how many of them a failover may have to wait for.
	maxBulkBatch = 512
)

// outbox is what waits for the handler. It names replicas and not roles, so a role
// that is replaced while it waits takes no room. The replica set's lock guards it.
type outbox struct {
	wake signal
	// urgent holds new roles of replicas that the service has been serving. Their old
	// roles have ended, so they go before the bulk: first roles, stops and deletes.
	urgent, bulk []*replica
	deletes      []*deletion
	settings     map[cluster.Entity]EntitySettings
	// busySince is when the handler's running call began, if there is one.
	busySince time.Time
}

func (o *outbox) waiting() int { return len(o.urgent) + len(o.bulk) + len(o.deletes) }

// drained reports whether the handler has returned from every change.
func (o *outbox) drained() bool { return o.waiting() == 0 && o.busySince.IsZero() }

func (o *outbox) addRole(r *replica) {
	if r.queued = true; r.delivered && r.active() {
		o.urgent = append(o.urgent, r)
	} else {
		o.bulk = append(o.bulk, r)
	}
	o.wake.send()
}

func (o *outbox) addDelete(d *deletion) {
	o.deletes = append(o.deletes, d)
	o.wake.send()
}

func (o *outbox) addSettings(s EntitySettings) {
	if o.settings == nil {
		o.settings = map[cluster.Entity]EntitySettings{}
	}
	o.settings[s.Entity] = s
	o.wake.send()
}

// takeBatch removes and returns the changes for one call. Urgent ones share a call
// with others only if all that waits is little.
func (o *outbox) takeBatch() (deletes []*deletion, roles []*replica) {
	if len(o.urgent) > 0 && o.waiting() > maxBulkBatch {
		return nil, take(&o.urgent, maxBatch)
	}
	deletes = take(&o.deletes, maxBulkBatch)
	return deletes, append(take(&o.urgent, maxBulkBatch), take(&o.bulk, maxBulkBatch-len(deletes))...)
}

// take removes and returns up to n items from the front of queue.
func take[T any](queue *[]T, n int) []T {
	all := *queue
	if len(all) <= n {
		*queue = nil
		return all
	}
	*queue = all[n:]
	return all[:n:n]
}

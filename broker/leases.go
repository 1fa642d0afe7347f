package broker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/xslices"
)

const (
	// A node counts on nine tenths of a lease, so the controller's clock may run a tenth faster than its own.
	leaseTenths = 9
	// renewalsPerLease lets two renewals in a row fail without harm.
	renewalsPerLease = 4
)

// leaseKeeper renews the leases of all the node's shards with one transaction.
//
// The controller first stores that a shard has lost its owner, then revokes that owner's grant, and
// then waits for a lease. So if the store has named this node as the owner since the grant was made,
// and the grant still stands, no successor starts within a lease of that moment.
type leaseKeeper struct {
	replicas *replicaSet
	grant    *metastore.Grant
}

// run has a context of its own, since leases are kept while a stopping node's work finishes.
func (k *leaseKeeper) run(ctx context.Context) {
	s := k.replicas
	var pause backoff.Backoff
	var due <-chan time.Time
	for logged := ""; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.shards.unconfirmed:
		case <-due:
		}
		shortest := k.shortestLease()
		if due = nil; shortest == 0 {
			continue
		}
		err := s.onSession(ctx, k.renew)
		if err == nil {
			due = time.After(shortest / renewalsPerLease)
			pause.Reset()
			continue
		}
		due = time.After(min(pause.Next(), shortest/renewalsPerLease))
		if !metastore.IsOutage(err) && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			s.log.Warn("cannot renew the leases of shards; trying again", "error", err)
		}
	}
}

func (k *leaseKeeper) shortestLease() (shortest time.Duration) {
	s := k.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.shards.leased {
		if lease := r.state.singleOwner.Lease; shortest == 0 || lease < shortest {
			shortest = lease
		}
	}
	return shortest
}

func (k *leaseKeeper) renew(ctx context.Context, session *metastore.Session) (err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	sent := time.Now()
	if k.grant != nil {
		if err = session.Renew(ctx, k.grant); errors.Is(err, metastore.ErrRevoked) {
			k.grant = nil
		}
	}
	if k.grant == nil {
		k.grant, err = session.NewGrant(ctx, k.replicas.self.ID)
	}
	if err != nil {
		return err
	}
	unconfirmed := k.extend(sent, nil)
	if len(unconfirmed) == 0 {
		return nil
	}
	// The read follows the transaction, and so is at least as new.
	owned, err := k.replicas.store.OwnedShards(ctx, k.replicas.self.ID, unconfirmed)
	k.extend(sent, owned)
	return err
}

// extend renews the leases that the grant covers, or does by the store's word in owned. It returns the other shards.
func (k *leaseKeeper) extend(sent time.Time, owned map[metastore.OwnedShard]bool) []cluster.TopicPartition {
	s := k.replicas
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.shards.renewed.send()
	var unconfirmed []*replica
	for _, r := range inOrder(s.shards.leased) {
		if owned[metastore.OwnedShard{TopicID: r.id, Partition: r.state.id, Token: r.state.leaderEpoch}] {
			r.tenure.grant = k.grant
		}
		if r.tenure.grant != k.grant {
			unconfirmed = append(unconfirmed, r)
			continue
		}
		s.reviewShard(r) // If the lease has run out unnoticed, its role ends before the next begins.
		r.tenure.leaseEnd = sent.Add(r.state.singleOwner.Lease / 10 * leaseTenths)
		s.reviewShard(r)
	}
	return xslices.Map(unconfirmed, (*replica).name)
}

func inOrder(set map[*replica]bool) []*replica {
	return slices.SortedFunc(maps.Keys(set), func(a, b *replica) int { return a.name().Compare(b.name()) })
}

// endLapsedLeases ends each role whose lease has run out. It waits for nothing but the clock. It takes the lock.
func (s *replicaSet) endLapsedLeases() {
	var due <-chan time.Time
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.shards.renewed:
		case <-due:
		}
		var next time.Time
		lapsed := 0
		s.mu.Lock()
		for r := range s.shards.leased {
			if r.kind != Lead {
				continue
			}
			if s.reviewShard(r); r.kind != Lead {
				lapsed++
			} else if next.IsZero() || r.tenure.leaseEnd.Before(next) {
				next = r.tenure.leaseEnd
			}
		}
		s.mu.Unlock()
		if due = nil; !next.IsZero() {
			due = time.After(time.Until(next))
		}
		if lapsed > 0 {
			s.log.Warn("leases have run out; their shards stop until the store renews them", "shards", lapsed)
		}
	}
}

package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
)

// ErrPending means that the caller stopped waiting for an ISR change that may
// yet be stored. The broker keeps at it, and [Role.Proposed] shows it meanwhile.
var ErrPending = errors.New("the ISR change is still under way")

// refusalPause is how long an ISR policy must wait after a refused change.
const refusalPause = 500 * time.Millisecond

// proposal is a leader's request for an ISR, from the moment that it is made until it
// is known to be stored or never to be. It is always based on the replica's present
// epochs: when those move, it is resolved.
type proposal struct {
	replica *replica
	isr     []cluster.ISRMember // never changed
	// inDoubt is set once an attempt has ended without a definite answer.
	inDoubt bool
	// refusal is an answer that may not be passed on until the attempts in doubt
	// have been voided.
	refusal error
	done    chan struct{} // nil if nobody waits
	err     error
}

func (p *proposal) resolved() bool { return p.replica.proposal != p }

func (p *proposal) ids() []cluster.BrokerID {
	ids := make([]cluster.BrokerID, len(p.isr))
	for i, member := range p.isr {
		ids[i] = member.ID
	}
	return ids
}

// outcome judges the proposal by a state that no attempt can change any more.
func (p *proposal) outcome(stored *packed) error {
	isr := stored.list(isrList)
	missing := func(member cluster.ISRMember) bool { return !slices.Contains(isr, member.ID) }
	if !stored.recovering && len(isr) == len(p.isr) && !slices.ContainsFunc(p.isr, missing) {
		return nil
	}
	return cmp.Or[error](p.refusal, cluster.ErrStalePartitionEpoch)
}

// members returns an ISR whose members are in it already, and so need no epoch.
func members(ids []cluster.BrokerID) []cluster.ISRMember {
	isr := make([]cluster.ISRMember, len(ids), len(ids)+1)
	for i, id := range ids {
		isr[i] = cluster.ISRMember{ID: id, Epoch: cluster.UnknownBrokerEpoch}
	}
	return isr
}

// ChangeISR asks the controller to store isr, and to clear Recovering, in place
// of what role shows. A member that joins carries the broker epoch with which it
// was seen to catch up. Calls for different partitions share requests.
//
// It returns the role that results. [ErrPending], [ErrReplaced] and [ErrStopped]
// leave open whether the change is stored. Any other error is a refusal: this
// call's change is not stored and never will be. (Kafka's controller offers no way
// to void a request that was sent and not answered, so there one may still land.)
func (m *Member) ChangeISR(ctx context.Context, role Role, isr []cluster.ISRMember) (Role, error) {
	s := m.replicas
	s.mu.Lock()
	r := s.replica(role.TopicPartition)
	if err := checkProposal(s.self.ID, r, role, isr); err != nil {
		s.mu.Unlock()
		return Role{}, err
	}
	p := s.proposals.propose(r, slices.Clone(isr))
	p.done = make(chan struct{})
	s.proposals.flush()
	s.mu.Unlock()

	select {
	case <-p.done:
	case <-ctx.Done():
		return Role{}, fmt.Errorf("%w: %w", ErrPending, ctx.Err())
	case <-s.ctx.Done():
		return Role{}, ErrStopped
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.err != nil {
		return Role{}, p.err
	}
	return s.roleOf(r), nil
}

func checkProposal(self cluster.BrokerID, r *replica, role Role, isr []cluster.ISRMember) error {
	switch {
	case r == nil || r.kind != Lead || r.id != role.TopicID:
		return cluster.ErrNotLeader.Errorf("broker %d does not lead %v", self, role.TopicPartition)
	case r.tenure != nil:
		return cluster.ErrInvalidRequest.Errorf("%v is a shard, and has no ISR to change", r.name())
	case role.LeaderEpoch != r.state.leaderEpoch:
		return cluster.ErrFencedLeaderEpoch.Errorf("%v is at leader epoch %d, not %d", r.name(), r.state.leaderEpoch, role.LeaderEpoch)
	case role.PartitionEpoch != r.state.partitionEpoch:
		return cluster.ErrStalePartitionEpoch.Errorf("%v is at partition epoch %d, not %d", r.name(), r.state.partitionEpoch, role.PartitionEpoch)
	case r.proposal != nil:
		return cluster.ErrBusy.Errorf("another change of the ISR of %v is under way", r.name())
	}
	var ids []cluster.BrokerID
	for _, member := range isr {
		if slices.Contains(ids, member.ID) || !slices.Contains(r.state.list(replicaList), member.ID) {
			return cluster.ErrInvalidRequest.Errorf("broker %d is listed twice, or is no replica of %v", member.ID, r.name())
		}
		ids = append(ids, member.ID)
	}
	if !slices.Contains(ids, self) {
		return cluster.ErrInvalidRequest.Errorf("the ISR of %v must include its leader, %d", r.name(), self)
	}
	return nil
}

// proposalQueue follows each proposal from when it is made until it is resolved. The
// replica set's lock guards it.
type proposalQueue struct {
	log  hclog.Logger
	wake signal
	// A proposal is in queued until the next flush, and then in flushed until the sender takes it.
	queued, flushed []*proposal
}

// propose queues a proposal. The replica's policy is told before it can be sent, so
// that a watermark covers it. The caller calls flush once it has made all the proposals
// that can share a request.
func (q *proposalQueue) propose(r *replica, isr []cluster.ISRMember) *proposal {
	r.proposal = &proposal{replica: r, isr: isr}
	r.notify()
	q.queued = append(q.queued, r.proposal)
	return r.proposal
}

// flush has the queued proposals sent.
func (q *proposalQueue) flush() {
	if len(q.queued) > 0 {
		q.flushed, q.queued = append(q.flushed, q.queued...), nil
		q.wake.send()
	}
}

// resolve ends the replica's proposal, if it has one.
func (q *proposalQueue) resolve(r *replica, err error) {
	p := r.proposal
	if p == nil {
		return
	}
	r.proposal, p.err = nil, err
	if p.done != nil {
		close(p.done)
	}
	// The proposal of a role that is ending may yet be stored, so its policy is not told.
	if errors.Is(err, ErrReplaced) {
		return
	}
	if err != nil && !errors.Is(err, cluster.ErrStalePartitionEpoch) {
		q.log.Debug("an ISR change was refused", "partition", r.name(), "error", err)
		r.times().restUntil = time.Now().Add(refusalPause)
	}
	r.notify()
}

// adopt takes a newer state of the replica's present leadership, from any source,
// and reports whether s was one.
func (q *proposalQueue) adopt(r *replica, s cluster.PartitionState) bool {
	now := &r.state
	if !r.active() || r.tenure != nil || s.Leader != now.leader || s.LeaderEpoch != now.leaderEpoch || s.PartitionEpoch <= now.partitionEpoch {
		return false
	}
	if len(s.ISR) == 0 && s.Leader != cluster.NoBroker {
		return false // a leader that took this would wait for no follower
	}
	now.setLists(now.list(replicaList), s.ISR, s.Recovering)
	now.partitionEpoch = s.PartitionEpoch
	if p := r.proposal; p != nil {
		// No attempt at the old partition epoch can land any more.
		q.resolve(r, p.outcome(now))
	} else {
		r.notify()
	}
	return true
}

// adoptPacked is adopt, which it spares the many states of a failover that have a new leader epoch.
func (q *proposalQueue) adoptPacked(r *replica, p *packed) bool {
	return p.leaderEpoch == r.state.leaderEpoch && q.adopt(r, p.state())
}

// answered takes the controller's answer to an attempt. It leaves the proposal
// unresolved unless the answer is final.
func (q *proposalQueue) answered(p *proposal, result *cluster.ISRResult) {
	r := p.replica
	if q.adopt(r, result.State) {
		return
	}
	switch cluster.CodeOf(result.Err) {
	case 0:
		if result.State.LeaderEpoch == r.state.leaderEpoch && result.State.PartitionEpoch == r.state.partitionEpoch {
			q.resolve(r, p.outcome(&r.state)) // nothing needed writing
		} else {
			p.inDoubt = true
		}
	case cluster.ErrStalePartitionEpoch:
		// The store holds an ISR that this leader does not know. Metadata will bring it.
	case cluster.ErrIneligibleReplica, cluster.ErrNotAttempted, cluster.ErrInvalidRequest:
		if p.inDoubt {
			p.refusal = cmp.Or(p.refusal, result.Err)
		} else {
			q.resolve(r, result.Err)
		}
	default:
		// That includes the end of the leadership or the topic. An earlier attempt, or
		// a copy of this one, may have been stored before that, and the follower that
		// it added may lead now. Only a new role can resolve the proposal.
		p.inDoubt = true
	}
}

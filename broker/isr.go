package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// ErrPending means that the caller stopped waiting for an ISR change that may
// yet be stored. The broker keeps at it, and [Role.Proposed] shows it meanwhile.
var ErrPending = errors.New("the ISR change is still under way")

// maxProposals bounds one request, so that it never holds up the controller for long.
const maxProposals = 10_000

// proposal is a wish for an ISR, from the moment that it is made until it is
// known to be stored or never to be. It is always based on the replica's present
// epochs: when those move, it is resolved.
type proposal struct {
	replica *replica
	isr     []cluster.ISRMember
	// doubt is set once an attempt has ended without a definite answer.
	doubt bool
	// refusal is an answer that may not be passed on until the attempts in doubt
	// have been voided.
	refusal error
	done    chan struct{} // nil if nobody waits
	err     error
}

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
	m.mu.Lock()
	r := m.replica(role.TopicPartition)
	if err := m.checkProposal(r, role, isr); err != nil {
		m.mu.Unlock()
		return Role{}, err
	}
	p := m.propose(r, slices.Clone(isr))
	p.done = make(chan struct{})
	m.mu.Unlock()
	m.wake.proposals.ring()

	select {
	case <-p.done:
	case <-ctx.Done():
		return Role{}, fmt.Errorf("%w: %w", ErrPending, ctx.Err())
	case <-m.ctx.Done():
		return Role{}, ErrStopped
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.err != nil {
		return Role{}, p.err
	}
	return m.roleOf(r), nil
}

func (m *Member) checkProposal(r *replica, role Role, isr []cluster.ISRMember) error {
	switch {
	case r == nil || r.kind != Lead || r.id != role.TopicID:
		return cluster.ErrNotLeader.Errorf("broker %d does not lead %v", m.self.ID, role.TopicPartition)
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
	if !slices.Contains(ids, m.self.ID) {
		return cluster.ErrInvalidRequest.Errorf("the ISR of %v must include its leader, %d", r.name(), m.self.ID)
	}
	return nil
}

// propose needs m.mu held. The caller rings wake.proposals, once it has made all
// that can share a request.
func (m *Member) propose(r *replica, isr []cluster.ISRMember) *proposal {
	r.proposal = &proposal{replica: r, isr: isr}
	m.proposals = append(m.proposals, r.proposal)
	return r.proposal
}

// resolve ends the replica's proposal, if it has one. It needs m.mu held.
func (m *Member) resolve(r *replica, err error) {
	p := r.proposal
	if p == nil {
		return
	}
	r.proposal, p.err = nil, err
	if p.done != nil {
		close(p.done)
	}
	if errors.Is(err, ErrReplaced) {
		return
	}
	if err != nil && !errors.Is(err, cluster.ErrStalePartitionEpoch) {
		m.log.Debug("an ISR change was refused", "partition", r.name(), "error", err)
		r.restUntil = time.Now().Add(refusalPause)
	}
	r.notify()
}

// sendProposals is the one goroutine that sends ISR changes. Those that wait
// for another try do not delay new ones.
func (m *Member) sendProposals() {
	l := link{m: m}
	defer l.close()
	var (
		again    []*proposal
		pause    backoff
		retry    <-chan time.Time
		rerouted <-chan struct{}
	)
	for {
		var due []*proposal
		select {
		case <-m.ctx.Done():
		case <-m.wake.proposals:
		case <-retry:
			due, again, retry = again, nil, nil
		case <-rerouted:
			due, again, retry, pause = again, nil, nil, 0
		}
		if m.ctx.Err() != nil {
			return
		}
		m.mu.Lock()
		due, m.proposals = append(due, m.proposals...), nil
		rerouted = m.route.ctx.Done()
		m.mu.Unlock()

		for batch := range slices.Chunk(due, maxProposals) {
			again = append(again, m.send(&l, batch)...)
		}
		if len(again) == 0 {
			pause = 0
		} else if retry == nil {
			retry = time.After(pause.next())
		}
	}
}

// send makes one attempt, and returns the proposals that need another.
func (m *Member) send(l *link, batch []*proposal) []*proposal {
	resolved := func(p *proposal) bool { return p.replica.proposal != p }
	err := l.connect(m.ctx)

	m.mu.Lock()
	defer m.mu.Unlock()
	if batch = slices.DeleteFunc(batch, resolved); err != nil || len(batch) == 0 {
		return batch
	}
	req := &cluster.AlterPartitionRequest{
		Sender:  cluster.Sender{Broker: m.self.ID, BrokerEpoch: m.epoch},
		Changes: make([]cluster.ISRChange, len(batch)),
	}
	for i, p := range batch {
		req.Changes[i] = p.change(req.Sender)
	}

	m.mu.Unlock()
	resp, err := call(m.ctx, l, req)
	m.mu.Lock()

	if err == nil && len(resp.Results) != len(batch) {
		err = fmt.Errorf("%d changes got %d answers", len(batch), len(resp.Results))
	}
	if cluster.CodeOf(err) == cluster.ErrNotAuthorized {
		m.log.Warn("the controller does not let this node change an ISR", "error", err)
	} else if err != nil {
		m.log.Debug("ISR changes got no answer; trying again", "changes", len(batch), "error", err)
	}
	for i, p := range batch {
		switch {
		case resolved(p):
		case err != nil:
			p.doubt = true
		default:
			m.answered(p, &resp.Results[i])
		}
	}
	return slices.DeleteFunc(batch, resolved)
}

func (p *proposal) change(from cluster.Sender) cluster.ISRChange {
	r := p.replica
	c := cluster.ISRChange{
		TopicID: r.id, Topic: r.topic.name, Partition: r.state.id,
		LeaderEpoch: r.state.leaderEpoch, PartitionEpoch: r.state.partitionEpoch,
		ISR: slices.Clone(p.isr),
	}
	if p.refusal != nil {
		c.ISR, c.Recovering, c.Rewrite = members(r.state.list(isrList)), r.state.recovering, true
	}
	for i := range c.ISR {
		if c.ISR[i].ID == from.Broker {
			c.ISR[i].Epoch = from.BrokerEpoch
		}
	}
	return c
}

// answered leaves p unresolved unless the answer settles it.
func (m *Member) answered(p *proposal, result *cluster.ISRResult) {
	r := p.replica
	if m.adopt(r, &result.State) {
		return
	}
	switch cluster.CodeOf(result.Err) {
	case 0:
		if result.State.LeaderEpoch == r.state.leaderEpoch && result.State.PartitionEpoch == r.state.partitionEpoch {
			m.resolve(r, p.outcome(&r.state)) // nothing needed writing
		} else {
			p.doubt = true
		}
	case cluster.ErrStalePartitionEpoch:
		// The store holds an ISR that this leader does not know. Metadata will tell.
	case cluster.ErrIneligibleReplica, cluster.ErrNotAttempted, cluster.ErrInvalidRequest:
		if p.doubt {
			p.refusal = cmp.Or(p.refusal, result.Err)
		} else {
			m.resolve(r, result.Err)
		}
	default:
		// That includes the end of the leadership or the topic. An earlier attempt, or
		// a copy of this one, may have been stored before that, and the follower that
		// it added may lead now. Only a new role can settle it.
		p.doubt = true
	}
}

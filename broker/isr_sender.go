package broker

import (
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
)

// maxProposals bounds one request, so that it never holds up the controller for long.
const maxProposals = 10_000

// isrSender owns the one goroutine that sends ISR changes to the controller.
type isrSender struct {
	replicas *replicaSet
	link     *link
}

// run sends proposals until the broker stops. Those that wait for another try do not delay new ones.
func (w isrSender) run() {
	s := w.replicas
	defer w.link.close()
	var (
		again    []*proposal
		pause    backoff.Backoff
		retry    <-chan time.Time
		rerouted <-chan struct{}
	)
	for {
		var due []*proposal
		select {
		case <-s.ctx.Done():
		case <-s.proposals.wake:
		case <-retry:
			due, again, retry = again, nil, nil
		case <-rerouted:
			due, again, retry = again, nil, nil
			pause.Reset()
		}
		if s.ctx.Err() != nil {
			return
		}
		rerouted = w.link.locator.route.load().ctx.Done()
		s.mu.Lock()
		due, s.proposals.flushed = append(due, s.proposals.flushed...), nil
		s.mu.Unlock()

		for batch := range slices.Chunk(due, maxProposals) {
			again = append(again, w.send(batch)...)
		}
		if len(again) == 0 {
			pause.Reset()
		} else if retry == nil {
			retry = time.After(pause.Next())
		}
	}
}

// send makes one attempt, and returns the proposals that need another.
func (w isrSender) send(batch []*proposal) []*proposal {
	s := w.replicas
	err := w.link.connect(s.ctx)
	req := &cluster.AlterPartitionRequest{Sender: w.link.registrar.sender()}
	if batch, req.Changes = w.unresolved(batch, req.Sender); err != nil || len(batch) == 0 {
		return batch
	}
	resp, err := call(s.ctx, w.link, req)
	if err == nil && len(resp.Results) != len(batch) {
		err = fmt.Errorf("%d changes got %d answers", len(batch), len(resp.Results))
	}
	if cluster.CodeOf(err) == cluster.ErrNotAuthorized {
		s.log.Warn("the controller does not let this node change an ISR", "error", err)
	} else if err != nil {
		s.log.Debug("ISR changes got no answer; trying again", "changes", len(batch), "error", err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	step := s.stepper()
	for i, p := range batch {
		switch step.next(); {
		case p.resolved():
		case err != nil:
			p.inDoubt = true
		default:
			s.proposals.answered(p, &resp.Results[i])
		}
	}
	return slices.DeleteFunc(batch, (*proposal).resolved)
}

// unresolved returns the proposals that still stand, and the change that asks for each.
func (w isrSender) unresolved(batch []*proposal, from cluster.Sender) ([]*proposal, []cluster.ISRChange) {
	s := w.replicas
	standing, changes := batch[:0], make([]cluster.ISRChange, 0, len(batch))
	s.mu.Lock()
	defer s.mu.Unlock()
	step := s.stepper()
	for _, p := range batch {
		if step.next(); !p.resolved() {
			standing, changes = append(standing, p), append(changes, p.change(from))
		}
	}
	return standing, changes
}

// change returns what is sent for an unresolved proposal. After a refusal that is a
// rewrite of the stored ISR, which voids the attempts that are in doubt.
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

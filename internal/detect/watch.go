package detect

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/verdict"
)

// Peers returns the cluster's nodes, without those that are known to have crashed.
type Peers func(context.Context) ([]cluster.Broker, error)

// Watch tells report each change in what is known of a node, until ctx ends.
func (d *Detector) Watch(ctx context.Context, node cluster.Broker, peers Peers, report func(verdict.Observation)) {
	w := watcher{Detector: d, node: node, peers: peers, line: d.open(ctx, d.addressOf(node), node.Process, node.FailAfter)}
	defer w.line.close()
	var last verdict.Observation
	tell := func(o verdict.Observation) {
		if o != last && ctx.Err() == nil {
			last = o
			report(o)
		}
	}
	for ctx.Err() == nil {
		switch found := w.line.await(ctx, node.FailAfter/2); {
		case found == cluster.Answers:
			tell(w.observation(found))
		case found == "", found == last.Finding && (last.Witness != cluster.NoBroker || last.Alone && found == cluster.Crashed):
		default:
			if found == cluster.Silent && !last.Failing() {
				tell(w.observation(""))
			}
			if o := w.investigate(ctx, found); o.Finding != "" {
				tell(o)
			}
		}
	}
}

type watcher struct {
	*Detector
	node  cluster.Broker
	peers Peers
	line  *line
}

func (w *watcher) observation(found cluster.Finding) verdict.Observation {
	o := verdict.Observation{Node: w.node.ID, Process: w.node.Process, Address: w.line.address, Finding: found, Witness: cluster.NoBroker}
	if o.Failing() {
		o.Evidence = w.line.evidence(found)
	}
	return o
}

// investigate asks witnesses about a node that has crashed, or has been silent for half its
// limit. They try it during the other half, so that asking them adds no time.
func (w *watcher) investigate(ctx context.Context, suspected cluster.Finding) verdict.Observation {
	ctx, cancel := context.WithCancel(ctx)
	var inquiry sync.WaitGroup
	defer inquiry.Wait()
	defer cancel()
	var heard testimony
	inquiry.Go(func() { heard = w.askWitnesses(ctx, suspected) })
	if suspected == cluster.Silent {
		switch found := w.line.await(ctx, w.node.FailAfter/2); found {
		case cluster.Answers:
			return w.observation(found)
		case "", cluster.Crashed:
			return verdict.Observation{} // The next round starts afresh.
		}
	}
	o := w.observation(suspected)
	if inquiry.Wait(); w.line.hasAnswered() {
		return w.observation(cluster.Answers)
	}
	o.Alone, o.Witness, o.Asked, o.Mute = heard.alone, heard.witness, heard.asked, heard.mute
	return o
}

// testimony is what the witnesses said; see [verdict.Observation].
type testimony struct {
	alone       bool
	witness     cluster.BrokerID
	asked, mute int
}

// maxWitnesses is how many nodes are asked at once.
const maxWitnesses = 6

func (w *watcher) askWitnesses(ctx context.Context, suspected cluster.Finding) testimony {
	if w.node.Process == w.self.Process {
		return testimony{witness: cluster.NoBroker} // Nobody gives a verdict on itself.
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithTimeout(ctx, w.node.FailAfter*2/3) // A witness takes half of it.
	defer cancel()

	others, err := w.peers(ctx)
	others = slices.DeleteFunc(slices.Clone(others), func(b cluster.Broker) bool { return b.ID == w.self.ID || b.ID == w.node.ID })
	t := testimony{alone: err == nil && len(others) == 0, witness: cluster.NoBroker}
	others = slices.DeleteFunc(others, func(b cluster.Broker) bool { return !Detects(b) })
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	t.asked = min(len(others), maxWitnesses)

	type answer struct {
		from  cluster.BrokerID
		found cluster.Finding
		err   error
	}
	answers := make(chan answer, t.asked)
	for _, witness := range others[:t.asked] {
		asking.Go(func() {
			found, err := w.ask(ctx, witness)
			answers <- answer{witness.ID, found, err}
		})
	}
	var agreeing []cluster.BrokerID
	reaching, awaited := 0, t.asked
	// Only silence needs every answer, for the count of those that are silent too.
	settled := func() bool {
		return suspected == cluster.Crashed && len(agreeing) > 0 && !verdict.Outvoted(len(agreeing), reaching+awaited)
	}
	for ; awaited > 0 && !settled(); awaited-- {
		switch a := <-answers; {
		case errors.Is(a.err, context.DeadlineExceeded):
			t.mute++
		case a.found == suspected:
			agreeing = append(agreeing, a.from)
		case a.found == cluster.Answers:
			reaching++
		}
	}
	if len(agreeing) > 0 && !verdict.Outvoted(len(agreeing), reaching) {
		t.witness = agreeing[0]
	}
	return t
}

func (w *watcher) ask(ctx context.Context, witness cluster.Broker) (cluster.Finding, error) {
	conn, err := w.transport.Dial(ctx, w.addressOf(witness))
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }() // Nothing more is expected of it.
	resp, err := cluster.Call(ctx, conn, &cluster.WitnessRequest{Broker: w.node.ID, Process: w.node.Process})
	if err != nil {
		return "", err
	}
	return resp.Finding, nil
}

package conformance

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/regent/regent/coord"
)

// The history is one of reads and transactions on two registers. A plain read may be stale, so a
// read here is a write elsewhere and then a read, which the contract makes linearizable.

var registerPaths = [2]string{"/r0", "/r1"}

type register struct {
	value   int
	version coord.Version
}

type registers [2]register

// request reads a register, or sets it and perhaps the other one too.
type request struct {
	read  bool
	key   int
	value int
	at    coord.Version // what key must be at
	both  bool
}

type ending int

const (
	applied ending = iota
	refused
	unknown // and settled since
)

type response struct {
	ending ending
	seen   register // of key; a write learns only the version
}

func (r request) ops() []coord.Op {
	value := strconv.Itoa(r.value)
	ops := []coord.Op{coord.Set(registerPaths[r.key], []byte(value), r.at)}
	if r.both {
		ops = slices.Insert(ops, 0, put(registerPaths[1-r.key], value))
	}
	return ops
}

// next returns the states that can follow a call.
func (s registers) next(in request, out response) (states []any) {
	if in.read {
		if s[in.key] == out.seen {
			states = append(states, s)
		}
		return states
	}
	fits := in.at == anyVersion || in.at == s[in.key].version
	after := s
	for key := range after {
		if key == in.key || in.both {
			after[key] = register{in.value, s[key].version + 1}
		}
	}
	if out.ending == unknown || out.ending == refused && !fits {
		states = append(states, s)
	}
	if fits && (out.ending == unknown || out.ending == applied && out.seen.version == after[in.key].version) {
		states = append(states, after)
	}
	return states
}

func registerModel() porcupine.Model {
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{registers{}} },
		Step: func(state, in, out any) []any { return state.(registers).next(in.(request), out.(response)) },
		DescribeOperation: func(input, output any) string {
			in, out := input.(request), output.(response)
			if in.read {
				return fmt.Sprintf("read %s -> %d at version %d", registerPaths[in.key], out.seen.value, out.seen.version)
			}
			endings := [...]string{applied: fmt.Sprint("version ", out.seen.version), refused: "refused", unknown: "unknown"}
			return showOps(in.ops()) + " -> " + endings[out.ending]
		},
	}
	return model.ToModel()
}

// historian is one client that makes random calls and keeps their history.
type historian struct {
	t       *trial
	id      int
	s       *coord.Session
	random  *rand.Rand
	clock   *atomic.Int64
	known   registers
	answers atomic.Int64
	history []porcupine.Operation
}

func (h *historian) act() {
	began := h.clock.Add(1)
	in := request{read: h.random.IntN(3) == 0, key: h.random.IntN(2), value: int(began), at: anyVersion, both: h.random.IntN(3) == 0}
	if h.random.IntN(2) == 0 {
		in.at = h.known[in.key].version
	}
	wait := patience
	if h.random.IntN(3) == 0 {
		wait = 20 * time.Millisecond // gives up in the middle of a fault
	}
	ctx, cancel := context.WithTimeout(h.t.ctx, wait)
	defer cancel()
	call := h.write
	if in.read {
		call = h.read
	}
	out, err := call(ctx, in)
	switch {
	case err == nil:
		h.answers.Add(1)
	case errors.Is(err, coord.ErrUnknownOutcome) && !in.read:
		h.t.settle(h.s)
		out.ending = unknown
	case transient(err):
		h.t.pause(20 * time.Millisecond)
		return
	default:
		h.t.must("a call in a concurrent history", err)
	}
	if out.ending == applied {
		h.known[in.key] = out.seen
	}
	h.history = append(h.history, porcupine.Operation{ClientId: h.id, Input: in, Output: out, Call: began, Return: h.clock.Add(1)})
}

func (h *historian) read(ctx context.Context, in request) (response, error) {
	if _, err := h.s.Commit(ctx, put(syncNode, "")); err != nil {
		return response{}, err
	}
	n, err := h.s.Get(ctx, registerPaths[in.key])
	if err != nil {
		return response{}, err
	}
	value, err := strconv.Atoi(string(n.Data))
	return response{seen: register{value, n.Version}}, err
}

func (h *historian) write(ctx context.Context, in request) (response, error) {
	results, err := h.s.Commit(ctx, in.ops()...)
	switch {
	case err == nil:
		return response{seen: register{in.value, results[len(results)-1].Version}}, nil
	case errors.Is(err, coord.ErrBadVersion):
		return response{ending: refused}, nil
	}
	return response{}, err
}

// linearizable keeps the sessions busy while nemesis runs, and checks their history. Progress
// returns once each session has had a few more answers.
func (t *trial) linearizable(sessions []*coord.Session, nemesis func(progress func())) {
	t.commit(sessions[0], create(registerPaths[0], "0"), create(registerPaths[1], "0"))
	t.catchUp(sessions[0])
	var clock atomic.Int64
	clients := make([]*historian, len(sessions))
	for i, s := range sessions {
		clients[i] = &historian{t: t, id: i, s: s, clock: &clock, random: rand.New(rand.NewPCG(uint64(t.Seed), uint64(i)))}
	}
	over := t.spawn(func() {
		nemesis(func() {
			for _, h := range clients {
				enough := h.answers.Load() + 3
				eventually(t, "calls to be answered", true, func() bool { return h.answers.Load() >= enough })
			}
		})
	})
	t.together(len(clients), func(i int) {
		for !t.within(time.Duration(1+clients[i].random.IntN(20))*time.Millisecond, over) {
			clients[i].act()
		}
	})
	var history []porcupine.Operation
	for _, h := range clients {
		history = append(history, h.history...)
	}
	t.judge(history)
}

func (t *trial) judge(history []porcupine.Operation) {
	model := registerModel()
	verdict, info := porcupine.CheckOperationsVerbose(model, history, patience)
	if verdict == porcupine.Ok {
		return
	}
	failure := Failure{Expected: fmt.Sprintf("one order that explains all %d calls", len(history))}
	if verdict == porcupine.Unknown {
		t.fail(failure.Expected, fmt.Sprintf("none was found in %v", patience))
	}
	var longest []porcupine.Operation
	for _, order := range info.PartialLinearizationsOperations()[0] {
		if len(order) > len(longest) {
			longest = order
		}
	}
	failure.Seen = fmt.Sprintf("no order gets past %d of them", len(longest))
	slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
	for _, op := range history[max(0, len(longest)-traceLength/2):min(len(history), len(longest)+traceLength/4)] {
		failure.Operations = append(failure.Operations,
			fmt.Sprintf("client %d, from %d to %d: %s", op.ClientId, op.Call, op.Return, model.DescribeOperation(op.Input, op.Output)))
	}
	picture, err := os.CreateTemp(t.Artifacts, "regent-history-*.html")
	if err == nil {
		failure.Picture = picture.Name()
		err = errors.Join(porcupine.Visualize(model, info, picture), picture.Close())
	}
	if err != nil {
		failure.Seen += "; no picture: " + err.Error()
	}
	panic(&abort{Failure: failure})
}

func linearizableWhenCalm(t *trial) {
	t.linearizable([]*coord.Session{t.connect(), t.connect(), t.connect(), t.connect()}, func(progress func()) {
		for range t.size(4, 30) {
			progress()
		}
	})
}

func linearizableUnderFaults(t *trial) {
	faults := []func(link){link.DropReplies, link.Stall, link.Cut, link.HoldRequests}
	sessions, links := make([]*coord.Session, len(faults)), make([]link, len(faults))
	for i := range sessions {
		sessions[i], links[i] = t.connectLinked(longTimeout)
	}
	t.linearizable(sessions, func(progress func()) {
		deliver := func() {}
		for round := range t.size(3, 8) {
			progress()
			deliver()
			// Each link gets another fault, one after the other, so that some client always works.
			for i, l := range links {
				fault := (i + round) % len(faults)
				faults[fault](l)
				t.pause(100 * time.Millisecond)
				if fault == len(faults)-1 {
					deliver = l.Strand()
				} else {
					l.Heal()
				}
			}
		}
		progress()
		deliver()
		progress()
	})
}

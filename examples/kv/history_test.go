package kv_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
)

type outcome int

const (
	done outcome = iota
	refused
	unknown
)

// op is a write or a read of one key. No two writes have the same value, and ""
// stands for none.
type op struct {
	write      bool
	key, value string
	outcome    outcome
	start, end int64
}

var (
	errLost            = errors.New("an acknowledged write is lost")
	errNotLinearizable = errors.New("the history is not linearizable")
)

type history struct {
	began time.Time
	mu    sync.Mutex
	ops   []op
}

// record runs and times one operation.
func (h *history) record(o op, run func(*op)) op {
	o.start = int64(time.Since(h.began))
	run(&o)
	o.end = int64(time.Since(h.began))
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ops = append(h.ops, o)
	return o
}

func (h *history) where(wanted func(op) bool) []op {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.ops), func(o op) bool { return !wanted(o) })
}

// check needs every operation to have ended.
func (h *history) check() error {
	seen := map[string]bool{}
	for _, o := range h.where(func(o op) bool { return !o.write && o.outcome == done }) {
		seen[o.value] = true
	}
	// A write of unknown outcome may take effect at any later time. If nobody read
	// it, that can be after all else, so leaving it out changes no verdict.
	byKey := map[string][]porcupine.Operation{}
	for _, o := range h.where(func(o op) bool { return o.outcome == done || o.write && o.outcome == unknown && seen[o.value] }) {
		if o.outcome == unknown {
			o.end = math.MaxInt64
		}
		byKey[o.key] = append(byKey[o.key], porcupine.Operation{Input: o, Call: o.start, Return: o.end})
	}
	register := porcupine.Model{
		Init: func() any { return "" },
		Step: func(state, input, _ any) (bool, any) {
			o := input.(op)
			return o.write || o.value == state, o.value
		},
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		switch porcupine.CheckOperationsTimeout(register, byKey[key], time.Minute) {
		case porcupine.Illegal:
			return fmt.Errorf("%w: key %s", errNotLinearizable, key)
		case porcupine.Unknown:
			return fmt.Errorf("the check of key %s did not finish", key)
		}
	}
	return nil
}

func TestTheCheckerKnowsEachOutcome(t *testing.T) {
	for _, c := range []struct {
		second outcome
		reads  []string
		want   error
	}{
		{done, []string{"2"}, nil},
		{done, []string{"1"}, errNotLinearizable},
		{refused, []string{"1"}, nil},
		{refused, []string{"2"}, errNotLinearizable},
		{unknown, []string{"1"}, nil},
		{unknown, []string{"1", "2"}, nil},
		{unknown, []string{"2", "1"}, errNotLinearizable},
		{unknown, []string{""}, errNotLinearizable},
	} {
		h := history{ops: []op{{write: true, value: "1"}, {write: true, value: "2", outcome: c.second, start: 1, end: 1}}}
		for i, value := range c.reads {
			h.ops = append(h.ops, op{value: value, start: int64(2 + i), end: int64(2 + i)})
		}
		require.ErrorIs(t, h.check(), c.want, "%+v", c)
	}
}

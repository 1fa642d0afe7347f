package conformance

import (
	"bytes"
	"fmt"

	"github.com/regent/regent/coord"
)

// mostOps keeps checks small on a backend that states a huge limit.
const mostOps = 5000

// filled gives the creates and sets among ops the data that brings them up to the limit on bytes,
// less what is to spare.
func filled(l coord.Limits, ops []coord.Op, spare int) []coord.Op {
	room := l.MaxBytes - spare
	var writes []*coord.Op
	for i, op := range ops {
		room -= len(op.Path) + l.OpBytes
		if op.Kind == coord.OpCreate || op.Kind == coord.OpSet {
			writes = append(writes, &ops[i])
		}
	}
	if len(writes) == 0 || room <= 0 {
		return ops
	}
	data := []byte(noise(min(room/len(writes)+1, l.MaxValue) + len(writes)))
	for i, op := range writes {
		size := min(room/(len(writes)-i), l.MaxValue)
		op.Data, room = data[i:i+size], room-size
	}
	return ops
}

func upToTheLimits(t *trial) {
	s := t.connect()
	l := s.Limits()
	if l.MaxOps < 32 || l.MaxBytes < 256<<10 || l.MaxValue < 1 || l.OpBytes < 0 {
		t.fail("limits of at least 32 operations and 256 KiB", fmt.Sprintf("%+v", l))
	}
	count := min(l.MaxOps, mostOps)
	t.fullTransactions(s, each(count, func(i int) string { return fmt.Sprintf("/%04d", i) }), true)

	t.commit(s, create("/q", ""))
	var last string
	var deletes []coord.Op
	for _, result := range t.commitAll(s, each(count, func(int) coord.Op { return sequential("/q/") })) {
		if t.number("/q/", result); result.Path <= last {
			t.fail("a number above that of "+last+" in one transaction", result.Path)
		}
		last, deletes = result.Path, append(deletes, remove(result.Path))
	}
	t.commitAll(s, append(deletes, remove("/q")))
}

func longPathsUpToTheLimits(t *trial) {
	s := t.connect()
	for _, length := range []int{maxPath / 8, maxPath - len("/0000000000")} {
		count := min(s.Limits().MaxOps, s.Limits().MaxBytes/length+1, mostOps)
		// ZooKeeper cannot restart on a log that ends a session with megabytes of ephemerals' paths.
		t.fullTransactions(s, each(count, func(i int) string { return t.longPath(fmt.Sprintf("/%04d", i), length) }), false)
	}
}

// fullTransactions takes a child of each parent through its life, in transactions that reach the
// limits. A parent each makes the most work for a backend that has to guard them.
func (t *trial) fullTransactions(s *coord.Session, parents []string, ephemerals bool) {
	children := each(len(parents), func(i int) string { return parents[i] + "/c" })
	commit := func(op func(i int) coord.Op) (ops []coord.Op, results []coord.Result) {
		ops = each(len(parents), op)
		for _, batch := range t.batches(s, ops) {
			results = append(results, t.commit(s, filled(s.Limits(), batch, 0)...)...)
		}
		return ops, results
	}
	stored := func(version coord.Version, ops []coord.Op, results []coord.Result) {
		for i, n := range t.getMany(s, children...) {
			expect(t, "the result of an operation", coord.Result{Path: children[i], Version: version}, results[i])
			if !n.Exists || n.Version != version || !bytes.Equal(n.Data, ops[i].Data) || (n.Owner == s.ID()) != ephemerals {
				t.fail(fmt.Sprintf("%s to be as operation %d of a full transaction left it", showPath(children[i]), i), n)
			}
		}
	}
	t.commitAll(s, each(len(parents), func(i int) coord.Op { return create(parents[i], "") }))
	ops, results := commit(func(i int) coord.Op { return coord.Op{Kind: coord.OpCreate, Path: children[i], Ephemeral: ephemerals} })
	stored(0, ops, results)
	ops, results = commit(func(i int) coord.Op { return coord.Set(children[i], nil, []coord.Version{0, anyVersion}[i%2]) })
	stored(1, ops, results)
	commit(func(i int) coord.Op { return coord.Check(children[i], 1) })
	commit(func(i int) coord.Op { return coord.Delete(children[i], 1) })

	var deletes, mixed []coord.Op
	for i, result := range t.commitAll(s, each(len(parents), func(i int) coord.Op { return sequential(parents[i] + "/") })) {
		mixed = append(mixed, create(children[i], ""), coord.Check(children[i], 0), coord.Set(parents[i], nil, 0), coord.Delete(result.Path, 0))
		deletes = append(deletes, coord.Delete(children[i], 0), coord.Delete(parents[i], 1))
	}
	t.commitAll(s, mixed)
	t.commitAll(s, deletes)
	expect(t, "the root's children", nil, t.children(s, "/"))
}

func pastTheLimits(t *trial) {
	s := t.connect()
	l := s.Limits()
	t.commit(s, ephemeral("/mine"))
	t.refused(s, 0, coord.ErrTooLarge, coord.Create("/big", make([]byte, l.MaxValue+1)))
	for _, size := range []int{0, l.MaxValue} {
		var ops []coord.Op
		data := make([]byte, size)
		for i := range min(l.MaxOps, mostOps) + 1 {
			ops = append(ops, coord.Create(fmt.Sprint("/", i), data))
		}
		if fit := l.Fit(ops); fit < len(ops) {
			t.refused(s, fit, coord.ErrTooLarge, ops...)
		}
	}
	expect(t, "the root's children", []string{"mine"}, t.children(s, "/"))
}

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
	parents := each(count, func(i int) string { return fmt.Sprintf("/%04d", i) })
	t.fullTransactions(s, parents, []func(string) coord.Op{ephemeralSequential, ephemeral, persistent, sequential}[:t.size(1, 4)]...)

	// Siblings share the work on their parent, which may take another path.
	t.commit(s, create("/q", ""))
	for _, kind := range []func(string) coord.Op{sequential, ephemeralSequential, ephemeral, persistent}[:t.size(1, 4)] {
		var last string
		var deletes []coord.Op
		creates := each(count, func(i int) coord.Op { return kind(fmt.Sprintf("/q/%04d", count-i)) })
		for i, result := range t.commitAll(s, creates) {
			if creates[i].Sequential {
				digits := t.number(creates[i].Path, result)
				if digits <= last {
					t.fail("a number above "+last+" in one transaction", result.Path)
				}
				last = digits
			}
			deletes = append(deletes, remove(result.Path))
		}
		t.commitAll(s, deletes)
	}
	t.commit(s, remove("/q"))
}

func longPathsUpToTheLimits(t *trial) {
	s := t.connect()
	for _, length := range []int{maxPath / 8, maxPath - len("/c0000000000")} {
		count := min(s.Limits().MaxOps, s.Limits().MaxBytes/length+1, mostOps)
		// No ephemerals: ZooKeeper cannot restart on a log that ends a session with megabytes of their paths.
		t.fullTransactions(s, each(count, func(i int) string { return t.longPath(fmt.Sprintf("/%04d", i), length) }), persistent)
	}
}

// fullLife takes nodes from their creates to their deletes, in transactions that reach the limits.
func (t *trial) fullLife(s *coord.Session, creates []coord.Op) {
	commit := func(ops []coord.Op) (results []coord.Result) {
		for _, batch := range t.batches(s, ops) {
			results = append(results, t.commit(s, filled(s.Limits(), batch, 0)...)...)
		}
		return results
	}
	made := commit(creates)
	paths := each(len(creates), func(i int) string {
		if creates[i].Sequential {
			return creates[i].Path + t.number(creates[i].Path, made[i])
		}
		return creates[i].Path
	})
	stored := func(version coord.Version, ops []coord.Op, results []coord.Result) {
		for i, n := range t.getMany(s, paths...) {
			expect(t, "the result of an operation", coord.Result{Path: paths[i], Version: version}, results[i])
			if !n.Exists || n.Version != version || !bytes.Equal(n.Data, ops[i].Data) || (n.Owner == s.ID()) != creates[i].Ephemeral {
				t.fail(fmt.Sprintf("%s to be as operation %d of a full transaction left it", showPath(paths[i]), i), n)
			}
		}
	}
	stored(0, creates, made)
	sets := each(len(paths), func(i int) coord.Op { return coord.Set(paths[i], nil, []coord.Version{0, anyVersion}[i%2]) })
	stored(1, sets, commit(sets))
	commit(each(len(paths), func(i int) coord.Op { return coord.Check(paths[i], 1) }))
	commit(each(len(paths), func(i int) coord.Op { return coord.Delete(paths[i], 1) }))
}

// fullTransactions gives each parent a child of each kind in turn, and then mixes the operations. A
// parent each makes the most work for a backend that has to guard them.
func (t *trial) fullTransactions(s *coord.Session, parents []string, kinds ...func(path string) coord.Op) {
	children := each(len(parents), func(i int) string { return parents[i] + "/c" })
	t.commitAll(s, each(len(parents), func(i int) coord.Op { return create(parents[i], "") }))
	for _, kind := range kinds {
		t.fullLife(s, each(len(children), func(i int) coord.Op { return kind(children[i]) }))
	}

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

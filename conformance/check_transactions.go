package conformance

import (
	"fmt"
	"time"

	"github.com/regent/regent/coord"
)

// fixture makes the nodes on which failures and successes work.
func (t *trial) fixture(s *coord.Session) {
	t.commit(s, create("/a", "a"), create("/b", "b"), create("/full", ""), create("/full/c", ""), ephemeral("/e"), create("/v", ""))
}

func successes() []coord.Op {
	return []coord.Op{create("/new", ""), put("/a", "changed"), remove("/b"), ephemeral("/new/e"), sequential("/full/s")}
}

type failing struct {
	op    coord.Op
	cause error
}

// failures has one operation for each cause, and for each pair of causes that can meet.
func failures() []failing {
	return []failing{
		{create("/full/c", ""), coord.ErrExists},
		{create("/none/c", ""), coord.ErrNoNode},
		{create("/e/c", ""), coord.ErrEphemeralParent},
		{coord.Set("/gone", nil, 7), coord.ErrNoNode},
		{coord.Set("/v", nil, 7), coord.ErrBadVersion},
		{remove("/full"), coord.ErrNotEmpty},
		{coord.Check("/v", 1), coord.ErrBadVersion},
		{coord.Delete("/full", 7), coord.ErrBadVersion},
		{coord.Check("/gone", anyVersion), coord.ErrNoNode},
		{coord.Delete("/absent", 7), coord.ErrNoNode},
	}
}

func refusalLeavesNothing(t *trial) {
	s := t.connect()
	t.fixture(s)
	before := t.tree(s, "/")
	for _, f := range failures() {
		_, err := t.try(s, append(successes(), f.op, create("/after", ""))...)
		t.expectErr(f.op.String(), err, f.cause)
		t.sameTree("after a refusal", before, t.tree(s, "/"))
	}
	// A backend that splits a long transaction is found out by its last operation.
	ops := make([]coord.Op, min(s.Limits().MaxOps, mostOps))
	for i := range ops {
		ops[i] = create(fmt.Sprint("/long", i), "")
	}
	ops = ops[:s.Limits().Fit(ops)]
	ops[len(ops)-1] = remove("/none")
	t.refused(s, len(ops)-1, coord.ErrNoNode, ops...)
	t.sameTree("after a long refusal", before, t.tree(s, "/"))
}

func noHalfIsSeen(t *trial) {
	writer, reader := t.connect(), t.connect()
	t.commit(reader, create("/x", ""), create("/y", ""))
	writing := t.spawn(func() {
		for range 30 {
			t.commit(writer, put("/x", ""), put("/y", ""))
			t.refused(writer, 1, coord.ErrNoNode, put("/x", "refused"), remove("/none"))
		}
	})
	for done := false; !done; done = t.within(time.Millisecond, writing) {
		// Reads never go back, so the one read second cannot be behind.
		if x, y := t.get(reader, "/x"), t.get(reader, "/y"); y.Version < x.Version || len(x.Data) > 0 {
			t.fail("/x and /y to change together, and never by a refused transaction", showNode(x)+", then "+showNode(y))
		}
	}
}

func stepsSeeEachOther(t *trial) {
	s := t.connect()
	results := t.commit(s, create("/p", ""), create("/p/c", ""), create("/p/c/d", "d"), coord.Check("/p/c", 0), sequential("/p/c/s"))
	numbered := results[4].Path
	t.number("/p/c/s", results[4])
	expect(t, "the results", []coord.Result{{Path: "/p"}, {Path: "/p/c"}, {Path: "/p/c/d"}, {Path: "/p/c"}}, results[:4])
	t.holds(s, "/p/c/d", "d", 0)

	t.commit(s, coord.Check("/p", 0), put("/p", ""), coord.Check("/p", 1))
	t.refused(s, 1, coord.ErrBadVersion, put("/p", ""), coord.Check("/p", 1))
	t.commit(s, put("/p", ""), coord.Check("/p", 2))
	t.refused(s, 0, coord.ErrNoNode, create("/q/c", ""), create("/q", ""))
	t.refused(s, 1, coord.ErrEphemeralParent, ephemeral("/q"), create("/q/c", ""))
	t.refused(s, 1, coord.ErrNoNode, remove("/p/c/d"), create("/p/c/d/e", ""))
	t.refused(s, 1, coord.ErrNoNode, remove("/p/c/d"), coord.Check("/p/c/d", anyVersion))
	t.refused(s, 1, coord.ErrNotEmpty, create("/p/c/d/e", ""), remove("/p/c/d"))
	t.refused(s, 1, coord.ErrNotEmpty, remove("/p/c/d"), remove("/p/c"))
	t.refused(s, 1, coord.ErrNotEmpty, remove(numbered), remove("/p/c"))
	t.commit(s, remove("/p/c/d"), remove(numbered), remove("/p/c"), coord.Delete("/p", 2))
	expect(t, "the root's children", nil, t.children(s, "/"))
}

func oneWritePerPath(t *trial) {
	s := t.connect()
	t.commit(s, create("/n", ""))
	t.refused(s, 1, coord.ErrInvalid, remove("/n"), create("/n", ""))
	t.refused(s, 1, coord.ErrInvalid, put("/n", "1"), put("/n", "2"))
	t.refused(s, 2, coord.ErrInvalid, create("/m", ""), put("/n", ""), put("/m", ""))
	expect(t, "the number of results", 2, len(t.commit(s, coord.Check("/n", 0), coord.Check("/n", 0))))
	expect(t, "the number of results", 0, len(t.commit(s)))
	t.holds(s, "/n", "", 0)
}

func firstFailureAndCause(t *trial) {
	s := t.connect()
	t.fixture(s)
	all := failures()
	for i, f := range all {
		index := i % (len(successes()) + 1)
		t.refused(s, index, f.cause, append(successes()[:index], f.op, all[(i+1)%len(all)].op, create("/after", ""))...)
	}
}

// mostOps keeps checks small on a backend that states a huge limit.
const mostOps = 5000

func upToTheLimits(t *trial) {
	s := t.connect()
	l := s.Limits()
	if l.MaxOps < 32 || l.MaxBytes < 256<<10 || l.MaxValue < 1 || l.OpBytes < 0 {
		t.fail("limits of at least 32 operations and 256 KiB", fmt.Sprintf("%+v", l))
	}
	count := min(l.MaxOps, mostOps)
	each := func(op func(parent string) coord.Op) (ops []coord.Op) {
		for i := range count {
			ops = append(ops, op(fmt.Sprintf("/%04d", i)))
		}
		return ops
	}
	// The data fills what the paths leave of MaxBytes. A parent each makes the most guards.
	data := noise(min(max(l.MaxBytes/count-l.OpBytes-len("/0000/c"), 0), l.MaxValue))
	t.commitAll(s, each(func(p string) coord.Op { return create(p, "") }))
	t.commitAll(s, each(func(p string) coord.Op { return coord.CreateEphemeral(p+"/c", []byte(data)) }))
	t.commitAll(s, each(func(p string) coord.Op { return coord.Set(p+"/c", []byte(data), 0) }))
	t.holds(s, fmt.Sprintf("/%04d/c", count-1), data, 1)
	t.commitAll(s, each(func(p string) coord.Op { return coord.Check(p+"/c", 1) }))
	t.commitAll(s, each(func(p string) coord.Op { return coord.Delete(p+"/c", 1) }))
	var deletes []coord.Op
	for _, batch := range t.batches(s, each(func(p string) coord.Op { return sequential(p + "/") })) {
		for _, result := range t.commit(s, batch...) {
			parent, _ := coord.SplitPath(result.Path)
			deletes = append(deletes, coord.Delete(result.Path, 0), coord.Delete(parent, 0))
		}
	}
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

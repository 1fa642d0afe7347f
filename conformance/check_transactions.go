package conformance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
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

// longRefusals puts each kind of failure into transactions that reach the limits, where a backend
// may take a faster path: among operations of every kind, of its own kind, and with large values.
func longRefusals(t *trial) {
	s := t.connect()
	t.fixture(s)
	count := min(s.Limits().MaxOps, mostOps)
	nodes := each(count, func(i int) string { return fmt.Sprintf("/v/%04d", i) })
	t.createMany(s, each(count, func(i int) coord.Op { return create(nodes[i], "") }))
	state := func() []any { return []any{t.children(s, "/"), t.children(s, "/v"), t.getMany(s, nodes...)} }
	before := state()

	passing := func(kind coord.OpKind, i int) coord.Op {
		return []coord.Op{
			coord.OpCreate: create(nodes[i]+"+", ""), coord.OpSet: coord.Set(nodes[i], nil, 0),
			coord.OpDelete: coord.Delete(nodes[i], 0), coord.OpCheck: coord.Check(nodes[i], 0),
		}[kind]
	}
	for n, f := range failures() {
		mixed := each(count, func(i int) coord.Op { return passing(coord.OpKind(i%4), i) })
		alike := each(count, func(i int) coord.Op { return passing(f.op.Kind, i) })
		writes := each(count, func(i int) coord.Op { return passing(coord.OpKind(n%2), i) })
		large := filled(s.Limits(), slices.Clone(mixed[:8]), 256)
		for _, ops := range [][]coord.Op{mixed, alike, writes, large} {
			ops = ops[:s.Limits().Fit(ops)]
			for _, index := range []int{0, len(ops) * 2 / 3, len(ops) - 1} {
				failing := slices.Clone(ops)
				failing[index] = f.op
				failing = failing[:s.Limits().Fit(failing)]
				if index < len(failing) {
					t.refused(s, index, f.cause, failing...)
				}
			}
		}
	}
	if !reflect.DeepEqual(before, state()) {
		t.fail("long transactions that were refused to leave nothing", "nodes have changed")
	}
}

func noHalfIsSeen(t *trial) {
	writer, reader := t.connect(), t.connect()
	between := each(min(writer.Limits().MaxOps-2, t.size(30, mostOps)), func(i int) coord.Op { return put(fmt.Sprint("/", i), "") })
	t.commit(reader, create("/x", ""), create("/y", ""))
	t.createMany(reader, each(len(between), func(i int) coord.Op { return create(between[i].Path, "") }))
	writing := t.spawn(func() {
		for i := range t.size(20, 150) {
			ops := []coord.Op{put("/x", ""), put("/y", "")}
			if i%10 == 9 {
				ops = slices.Insert(ops, 1, between[:writer.Limits().Fit(slices.Concat(ops, between))-2]...)
			}
			t.commit(writer, ops...)
			t.commit(writer, create("/p", ""), create("/p/c", ""))
			t.refused(writer, 2, coord.ErrNoNode, put("/x", "refused"), create("/p/refused", ""), remove("/none"))
			t.commit(writer, remove("/p/c"), remove("/p"))
			t.pause(rand.N(time.Millisecond))
		}
	})
	// Reads never go back, so the node that is read second cannot be behind.
	inStep := func(first, second string) func() {
		return func() {
			if a, b := t.get(reader, first), t.get(reader, second); b.Version < a.Version || len(a.Data)+len(b.Data) > 0 {
				t.fail("/x and /y to change together, and never by a refused transaction", showNode(a)+", then "+showNode(b))
			}
		}
	}
	looks := []func(){inStep("/x", "/y"), inStep("/y", "/x"), func() {
		if names, err := t.list(reader, "/p"); !errors.Is(err, coord.ErrNoNode) {
			t.must("list /p", err)
			expect(t, "the children of a node that comes and goes with its child", []string{"c"}, names)
		}
	}}
	t.together(len(looks), func(look int) {
		for i := 0; !isClosed(writing); i++ {
			looks[look]()
			t.yield(i)
		}
	})
}

func listsAreWhole(t *trial) {
	const count = 2500
	writer, reader := t.connect(), t.connect()
	t.commit(writer, create("/t", ""))
	t.createMany(writer, each(count, func(i int) coord.Op { return create(fmt.Sprint("/t/", i), "") }))
	t.listsWholeTransactions(reader, writer, "/t", count, 40)
}

// listsWholeTransactions moves a child from one end of a list to the other and back while the list
// is read. Pages that are read at different moments have it twice or not at all.
func (t *trial) listsWholeTransactions(reader, writer *coord.Session, parent string, others, lists int) {
	ends := [2]string{parent + "/!", parent + "/~"}
	t.commit(writer, ephemeral(ends[0]))
	t.catchUp(reader)
	listing := t.spawn(func() {
		for range lists {
			expect(t, "the number of children while transactions replace one with another", others+1, len(t.children(reader, parent)))
			t.pause(rand.N(time.Millisecond))
		}
	})
	for i := 0; !isClosed(listing); i++ {
		t.commit(writer, remove(ends[i%2]), ephemeral(ends[1-i%2]))
		t.pause(rand.N(time.Millisecond))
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
	t.refused(s, 1, coord.ErrNotEmpty, sequential("/p/c/d/"), remove("/p/c/d"))
	t.refused(s, 1, coord.ErrBadVersion, create("/q", ""), coord.Check("/q", 1))
	t.refused(s, 0, coord.ErrNoNode, coord.Check("/q", 0), create("/q", ""))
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

package conformance

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/coord"
)

func directChildren(t *trial) {
	s := t.connect()
	t.commit(s, create("/a", ""), create("/a/z", ""), ephemeral("/a/m"), create("/a/b", ""), create("/a/b/deep", ""),
		create("/ab", ""), create("/ab/c", ""), create("/a.", ""), create("/a0", ""))
	expect(t, "the children of /a", []string{"b", "m", "z"}, t.children(s, "/a"))
	expect(t, "the children of /", []string{"a", "a.", "a0", "ab"}, t.children(s, "/"))
	expect(t, "the children of a leaf", nil, t.children(s, "/a/z"))
	expect(t, "the children of an ephemeral", nil, t.children(s, "/a/m"))
	for _, path := range []string{"/none", "/none/deeper", "/a/b/de"} {
		_, err := t.list(s, path)
		t.expectErr("list "+path, err, coord.ErrNoNode)
		t.expectErr("get "+path, t.available(func(ctx context.Context) error {
			_, err := s.Get(ctx, path)
			return err
		}), coord.ErrNoNode)
	}
}

func manyNodes(t *trial) {
	s := t.connect()
	// More than a transaction takes, and more than the usual page of 1,000.
	count := min(max(2*s.Limits().MaxOps, 1000), 2000) + 50
	ops := []coord.Op{create("/t", "")}
	paths := []string{"/", "/none", "/t/0", "/t/0"}
	want := map[string]string{"/": ""}
	for i := range count {
		node := fmt.Sprint("/t/", i)
		made := []string{node}
		if i%10 == 0 {
			made = append(made, node+"/state")
		}
		for _, path := range made {
			ops, want[path] = append(ops, create(path, path)), path
		}
		if i%7 != 0 { // a range read must leave out what was not asked for
			paths = append(paths, node, node+"/state")
		}
	}
	t.createMany(s, ops)
	expect(t, "the number of children", count, len(t.children(s, "/t")))

	rand.New(rand.NewPCG(uint64(t.Seed), 0)).Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	for i, n := range t.getMany(s, paths...) {
		if data, exists := want[paths[i]]; n.Exists != exists || string(n.Data) != data {
			t.fail(fmt.Sprintf("%s among many: exists %v, holding %q", paths[i], exists, data), n)
		} else if i%200 == 0 {
			expect(t, paths[i]+" alone and among many", t.get(s, paths[i]), n)
		}
	}
	expect(t, "the number of nodes for no paths", 0, len(t.getMany(s)))

	// A bulk read must give versions and owners too, and follow every change.
	t.commit(s, ephemeral("/none"), put("/t/0", "set"))
	for i, n := range t.getMany(s, paths...) {
		if paths[i] == "/none" || paths[i] == "/t/0" {
			expect(t, paths[i]+" alone and among many", t.get(s, paths[i]), n)
		}
	}
}

// largestRead is the most paths that a driver is given at once, and about the most children that
// the controller lists.
const largestRead = 100_000

func largestReads(t *trial) {
	s, writer := t.connect(), t.connect()
	// With these names the list is over the 4 MiB at which some protocols stop.
	paths := each(largestRead+50, func(i int) string { return fmt.Sprintf("/t/%06d-%s", i, strings.Repeat("x", 36)) })
	t.commit(s, create("/t", ""))
	t.createMany(s, each(len(paths), func(i int) coord.Op { return create(paths[i], strconv.Itoa(i)) }))
	names := t.children(s, "/t")
	expect(t, "the number of children", len(paths), len(names))
	for i, name := range names {
		if name != paths[i][len("/t/"):] {
			t.fail(fmt.Sprintf("name %d of the list to be that of %s", i, paths[i]), name)
		}
	}

	order := rand.New(rand.NewPCG(uint64(t.Seed), 0)).Perm(len(paths))[:largestRead]
	asked := each(largestRead, func(i int) string {
		switch i % 1000 {
		case 1:
			return paths[order[i]] + "/missing"
		case 2:
			order[i] = order[0]
		}
		return paths[order[i]]
	})
	last := len(asked) - 1
	t.commit(s, put(asked[last], strconv.Itoa(order[last])))
	nodes := t.getMany(s, asked...)
	for i, n := range nodes {
		if exists := i%1000 != 1; n.Exists != exists || exists && string(n.Data) != strconv.Itoa(order[i]) {
			t.fail(fmt.Sprintf("%s, path %d of %d: exists %v, holding its number", asked[i], i, len(asked), exists), n)
		}
	}
	expect(t, "the version of a node that the session set right before the read", 1, nodes[last].Version)
	t.listsWholeTransactions(s, writer, "/t", len(paths), 2)
}

// readsAreFresh reads all of the paths, which are siblings, and their parent's list, right after a
// write to the first and the last of them.
func (t *trial) readsAreFresh(reader, writer *coord.Session, paths []string) {
	parent, _ := coord.SplitPath(paths[0])
	ends := []int{0, len(paths) - 1}
	set := t.commit(writer, put(paths[ends[0]], "fresh"), put(paths[ends[1]], "fresh"))
	if reader != writer {
		t.catchUp(reader)
	}
	nodes := t.getMany(reader, paths...)
	for i, end := range ends {
		expect(t, fmt.Sprintf("the version of %s in a read of %d nodes", paths[end], len(paths)), set[i].Version, nodes[end].Version)
	}
	for _, op := range []coord.Op{ephemeral(parent + "/fresh"), remove(parent + "/fresh")} {
		t.commit(reader, op)
		names := t.children(reader, parent)
		expect(t, fmt.Sprintf("whether a list of %d names has the node after the session's own %v", len(names), op),
			op.Kind == coord.OpCreate, slices.Contains(names, "fresh"))
	}
}

func freshAtEverySize(t *trial) {
	writer, reader := t.connect(), t.connect()
	paths := each(t.size(300, 12_000), func(i int) string { return fmt.Sprint("/t/", i) })
	t.commit(writer, create("/t", ""))
	t.createMany(writer, each(len(paths), func(i int) coord.Op { return create(paths[i], "") }))
	for count := len(paths); count > 1; count /= 4 {
		t.readsAreFresh(writer, writer, paths[:count])
		t.readsAreFresh(reader, writer, paths[:count])
	}
}

// readsNeverGoBack mixes the kinds of read, which a backend may send to different servers.
func readsNeverGoBack(t *trial) {
	writer, reader := t.connect(), t.connect()
	t.commit(reader, create("/n", "0"))
	bulk := append(each(150, func(i int) string { return fmt.Sprint("/missing", i) }), "/n")
	writing := t.spawn(func() {
		for i := range 300 {
			t.commit(writer, put("/n", strconv.Itoa(i+1)), create(fmt.Sprint("/n/", i), ""))
			t.pause(rand.N(time.Millisecond))
		}
	})
	version := func(n coord.Node) int {
		expect(t, "the value that goes with the version", fmt.Sprint(n.Version), string(n.Data))
		return int(n.Version)
	}
	reads := []func() int{
		func() int { return version(t.get(reader, "/n")) },
		func() int { return len(t.children(reader, "/n")) },
		func() int { return version(t.getMany(reader, bulk...)[len(bulk)-1]) },
	}
	for i, seen := 0, 0; !isClosed(writing); i++ {
		now := reads[rand.N(len(reads))]()
		if now < seen {
			t.fail(fmt.Sprintf("write %d, which the session has read, or a later one", seen), fmt.Sprint("write ", now))
		}
		seen = now
		t.yield(i)
	}
}

func ownAndEarlierWrites(t *trial) {
	writer, reader := t.connect(), t.connect()
	t.commit(writer, create("/n", "0"))
	for i := range 15 {
		value, child := fmt.Sprint(i+1), fmt.Sprint("/n/", i)
		t.commit(writer, put("/n", value), create(child, ""))
		for _, s := range []*coord.Session{writer, reader} {
			if s == reader {
				t.catchUp(reader)
			}
			t.holds(s, "/n", value, coord.Version(i+1))
			expect(t, "the number of children", i+1, len(t.children(s, "/n")))
			t.missing(s, fmt.Sprint("/n/", i+1))
			t.holds(s, child, "", 0)
		}
	}
}

// overlappingReads has a session read its own writes while the same reads, begun earlier, are under
// way. It must not be given their answers.
func overlappingReads(t *trial) {
	s, neighbour := t.connectTo(t.shared, longTimeout), t.connectTo(t.shared, longTimeout)
	t.commit(s, create("/n", ""))
	t.catchUp(neighbour)
	reads := []func(*coord.Session) int{
		func(s *coord.Session) int { return int(t.get(s, "/n").Version) },
		func(s *coord.Session) int { return int(t.getMany(s, "/none", "/n")[1].Version) },
		func(s *coord.Session) int { return len(t.children(s, "/n")) },
	}
	for i := range t.size(6, 120) {
		read, other := reads[i%len(reads)], []*coord.Session{s, neighbour}[i%2]
		checked := t.spawn(func() {
			t.pause(rand.N(time.Millisecond))
			t.commit(s, put("/n", ""), create(fmt.Sprint("/n/", i), ""))
			expect(t, "the number of its own writes that a session reads, beside earlier reads", i+1, read(s))
		})
		for n := 0; !isClosed(checked); n++ {
			read(other)
			t.yield(n)
		}
	}
	t.stopIfCancelled()
}

func readsAcrossReconnects(t *trial) {
	writer := t.connect()
	reader, l := t.connectLinked(longTimeout)
	t.commit(reader, create("/n", ""))
	t.spawn(func() {
		for {
			t.commit(writer, put("/n", ""))
			t.pause(20 * time.Millisecond)
		}
	})
	var seen coord.Version
	read := func() coord.Version {
		n := t.get(reader, "/n")
		if !n.Exists || n.Version < seen {
			t.fail(fmt.Sprintf("version %d, which the session has read, or a later one", seen), n)
		}
		seen = n.Version
		return seen
	}
	for range 3 {
		from := read()
		eventually(t, "a read to show another session's writes", true, func() bool { return read() > from+2 })
		t.reconnect(reader, l, func() {})
	}
	read()
}

// slicesAreTheCallers uses a bare connection without a root, as both a session and a root copy some.
func slicesAreTheCallers(t *trial) {
	t.commit(t.connect(), create("/p", ""), create("/p/a", "aaaa"), create("/p/b", "bbbb"), create("/q", ""), create("/q/c", ""))
	c, p := t.dial(t.open(t.direct("")), longTimeout), t.root+"/p"
	read := func(what string, call func(context.Context) error) {
		t.must(what, t.available(func(ctx context.Context) error { return classified(call(ctx), coord.ErrUnavailable) }))
	}
	get := func(paths ...string) (nodes []coord.Node) {
		given := slices.Clone(paths)
		read("get", func(ctx context.Context) (err error) { nodes, err = c.Get(ctx, paths); return err })
		expect(t, "the caller's paths after Get", given, paths)
		expect(t, "the number of nodes", len(paths), len(nodes))
		return nodes
	}
	list := func(path string) (names []string) {
		read("list", func(ctx context.Context) (err error) { names, err = c.Children(ctx, path); return err })
		slices.Sort(names)
		return names
	}
	commit := func(ops func() []coord.Op) (results []coord.Result) {
		given := ops()
		t.must(showOps(given), t.available(func(ctx context.Context) (err error) {
			results, err = c.Commit(ctx, given)
			return classified(err, coord.ErrUnknownOutcome)
		}))
		expect(t, "the caller's operations after Commit", ops(), given)
		return results
	}

	results := commit(func() []coord.Op { return []coord.Op{put(t.root+"/q", "x"), sequential(t.root + "/q/"), put(p, "y")} })
	keptResults := slices.Clone(results)
	commit(func() []coord.Op { return []coord.Op{put(p, "z")} })
	expect(t, "the results of a commit after the next one", keptResults, results)

	names := list(p)
	list(t.root + "/q")
	expect(t, "a list after the next one", []string{"a", "b"}, names)
	clear(names)
	expect(t, "a list after the caller changed an earlier one", []string{"a", "b"}, list(p))

	for _, count := range []int{4, 1200} {
		paths := each(count, func(i int) string { return p + []string{"/b", "/a"}[i%2] })
		nodes := get(paths...)
		get(p, p)
		for i, n := range nodes {
			expect(t, "a value after later reads, and after the caller changed the others", []string{"bbbb", "aaaa"}[i%2], string(n.Data))
			clear(n.Data[:cap(n.Data)])
		}
	}
}

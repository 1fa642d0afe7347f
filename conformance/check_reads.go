package conformance

import (
	"fmt"
	"math/rand/v2"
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
		t.expectErr("get "+path, t.available(func() error {
			_, err := s.Get(t.ctx, path)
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
	t.commitAll(s, ops)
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

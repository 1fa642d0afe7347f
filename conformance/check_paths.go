package conformance

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/regent/regent/coord"
)

func invalidPaths(t *trial) {
	s := t.connect()
	for _, path := range []string{
		"", "a", "/a/", "//a", "/a//b", "/.", "/a/..", "/a\x00b", "/a\nb", "/a\u0085", "/\xff", "/\U0001F600", "/\ue000",
		"/" + strings.Repeat("x", 4096),
	} {
		t.refused(s, 1, coord.ErrInvalid, create("/first", ""), create(path, ""))
		_, err := s.Get(t.ctx, path)
		t.expectErr("get "+showPath(path), err, coord.ErrInvalid)
		_, err = s.Children(t.ctx, path)
		t.expectErr("list "+showPath(path), err, coord.ErrInvalid)
		t.expectErr("watch "+showPath(path), s.Watch(t.ctx, path, coord.WatchNode, func() {}), coord.ErrInvalid)
	}
	t.refused(s, 0, coord.ErrInvalid, remove("/"))
	expect(t, "the root's children", nil, t.children(s, "/"))
}

// oddNameList has names that some store reads as a pattern, an escape, a separator or another name.
func oddNameList() []string {
	return []string{
		"a", "A", "a ", " a", "a.b", "a-b", "a_b", "...", ".a", "a%2Fb", "%", "_", "*", "a?b#c", `a\b`, `\`, `"'`, "a:b,c", "a|b;c=d",
		"{a}", "[a]", "a+b", "a b", "$1", "NULL", "~", "!", "1", "0000000001", "e", "\u00e9", "e\u0301", "\u65e5\u672c", "\uffef",
		"zookeeper", strings.Repeat("n", 1000),
	}
}

func oddNames(t *trial) {
	s, names := t.connect(), oddNameList()
	var ops []coord.Op
	for _, name := range names {
		ops = append(ops, create("/"+name, name), create("/"+name+"/"+name, "below"))
	}
	t.commitAll(s, ops)
	expect(t, "the root's children", slices.Sorted(slices.Values(names)), t.children(s, "/"))
	for i, n := range t.getMany(s, each(len(ops), func(i int) string { return ops[i].Path })...) {
		expect(t, "the value of "+showPath(ops[i].Path), string(ops[i].Data), string(n.Data))
	}
	// Each delete must see its own child alone, and leave the later names as they are.
	for _, name := range names {
		t.holds(s, "/"+name, name, 0)
		expect(t, "the children of "+showPath(name), []string{name}, t.children(s, "/"+name))
		t.refused(s, 0, coord.ErrNotEmpty, remove("/"+name))
		t.commit(s, remove("/"+name+"/"+name), remove("/"+name))
	}
}

// maxPath is the length of the longest valid path.
const maxPath = 4096

// longPath pads a path with text that does not compress, so that it has the given length together
// with the trial's root.
func (t *trial) longPath(prefix string, length int) string {
	return prefix + base64.RawURLEncoding.EncodeToString([]byte(noise(length)))[:length-len(t.root)-len(prefix)]
}

func longestPaths(t *trial) {
	writer, s := t.connect(), t.connect()
	// These differ in their last byte alone, which a key that is cut short loses.
	stem := t.longPath("/", maxPath-1)
	a, b := stem+"a", stem+"b"
	t.reported(writer, t.followAround(s, a), create(a, "a"), coord.CreateEphemeral(b, []byte("b")))
	t.follow(t.ctx, s, b, coord.WatchNode).after(writer, coord.Check(a, 0), put(b, "set"))
	t.holds(writer, a, "a", 0)
	t.holds(writer, b, "set", 1)
	t.missing(writer, stem+"c")
	expect(t, "the root's children", []string{a[1:], b[1:]}, t.children(writer, "/"))

	parent := t.longPath("/p", maxPath-len("/0000000000"))
	t.commit(writer, create(parent, ""))
	numbered := t.commit(writer, sequential(parent+"/"))[0]
	expect(t, "the children of a long path", []string{t.number(parent+"/", numbered)}, t.children(writer, parent))
	t.refused(writer, 0, coord.ErrNotEmpty, remove(parent))
	t.commit(writer, remove(numbered.Path), remove(parent), remove(a))
	t.closeSession(writer)
	t.catchUp(s)
	expect(t, "the root's children", []string{syncNode[1:]}, t.children(s, "/"))

	depth := t.size(100, (maxPath-len(t.root))/len("/d"))
	t.createMany(s, each(depth, func(i int) coord.Op { return create(strings.Repeat("/d", i+1), "deep") }))
	t.holds(s, strings.Repeat("/d", depth), "deep", 0)
	expect(t, "the children of a deep node", []string{"d"}, t.children(s, strings.Repeat("/d", depth-1)))
}

func rootsKeepApart(t *trial) {
	at := func(root string) *coord.Session { return t.connectTo(t.open(t.direct(root)), longTimeout) }
	a, ab, outer := at(t.root+"/deep/a"), at(t.root+"/deep/ab"), t.connect()
	expect(t, "the children of a new root", nil, t.children(a, "/"))
	t.catchUp(outer)
	t.missing(outer, "/deep")

	t.commit(ab, create("/x", "ab"), create("/y", ""))
	expect(t, "the created path", "/b", t.commit(a, create("/b", ""), create("/x", "a"))[0].Path)
	expect(t, "the children of root a", []string{"b", "x"}, t.children(a, "/"))
	t.holds(a, "/x", "a", 0)
	t.must("empty root a", untilAnswered(t.ctx, func() error { return a.DeleteTree(t.ctx, "/") }))
	t.catchUp(outer)
	t.holds(outer, "/deep/ab/x", "ab", 0)
	expect(t, "the children of root ab", []string{"x", "y"}, t.children(outer, "/deep/ab"))
	expect(t, "the children of root a", nil, t.children(outer, "/deep/a"))
}

// topOfTheStore works without a root, where "/" is the driver's own and has no node behind it.
func topOfTheStore(t *trial) {
	s := t.connectTo(t.open(t.direct("")), longTimeout)
	top := t.follow(t.ctx, s, "/", coord.WatchChildren)
	prefix := t.scratch + "-"
	mark(top)
	made := t.commit(s, ephemeralSequential(prefix))[0]
	t.number(prefix, made)
	t.hear(s, top)
	names := t.children(s, "/")
	if slices.Contains(names, "zookeeper") || t.get(s, "/zookeeper").Exists {
		t.fail("the store's own nodes to be hidden", names)
	}
	for _, name := range names {
		if coord.ValidatePath("/"+name) != nil || !t.get(s, "/"+name).Exists && slices.Contains(t.children(s, "/"), name) {
			t.fail("every child of the top of the store to be a node", showPath(name))
		}
	}
	if !slices.Contains(names, made.Path[1:]) {
		t.fail(made.Path+" among the children of the top of the store", names)
	}
	top.after(s, remove(made.Path))
}

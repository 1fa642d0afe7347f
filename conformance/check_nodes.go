package conformance

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"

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

func oddNames(t *trial) {
	s := t.connect()
	names := []string{
		"a", "A", "a ", " a", "a.b", "...", ".a", "a%2Fb", "%", "_", "*", "a?b#c", `a\b`, `"'`, "a:b,c", "~", "!", "0000000001",
		"\u00e9", "e\u0301", "\u65e5\u672c", "\uffef", "zookeeper", strings.Repeat("n", 1000),
	}
	var ops []coord.Op
	for _, name := range names {
		ops = append(ops, create("/"+name, name), create("/"+name+"/"+name, "below"))
	}
	t.commitAll(s, ops)
	expect(t, "the root's children", slices.Sorted(slices.Values(names)), t.children(s, "/"))
	for _, name := range names {
		t.holds(s, "/"+name, name, 0)
		expect(t, "the children of "+showPath(name), []string{name}, t.children(s, "/"+name))
	}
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

	if t.harmless { // the top of a store in use may hold any name
		return
	}
	if top := t.children(at(""), "/"); slices.Contains(top, "zookeeper") {
		t.fail("the store's own nodes to be hidden", top)
	}
}

func oddValues(t *trial) {
	s := t.connect()
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	t.commit(s, create("/set", "old"))
	for i, value := range [][]byte{nil, {0}, {}, everyByte, []byte(" text\r\n"), []byte("null"), {0, 0, 0}} {
		path, buffer := fmt.Sprint("/", i), slices.Clone(value)
		t.commit(s, coord.Create(path, buffer), coord.Set("/set", buffer, anyVersion))
		// What was written and what was read are the caller's to change.
		for _, mine := range [][]byte{buffer, t.get(s, path).Data} {
			for j := range mine {
				mine[j]++
			}
		}
		t.holds(s, path, string(value), 0)
		t.holds(s, "/set", string(value), coord.Version(i+1))
	}
}

// noise is data that no store can compress.
func noise(n int) string {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func largestValue(t *trial) {
	s := t.connect()
	l := s.Limits()
	value := noise(min(l.MaxValue, l.MaxBytes-l.OpBytes-len("/a")))
	t.commit(s, create("/a", value))
	t.commit(s, create("/b", ""))
	t.commit(s, put("/b", value))
	t.holds(s, "/a", value, 0)
	t.holds(s, "/b", value, 1)
	// Together these are more than one reply may carry on some stores.
	for _, n := range t.getMany(s, "/a", "/b", "/a", "/b", "/a") {
		expect(t, "the length of the value", len(value), len(n.Data))
	}
	t.refused(s, 0, coord.ErrBadVersion, coord.Check("/a", 1), coord.Check("/b", 1))
}

func versionsCountWrites(t *trial) {
	s := t.connect()
	expect(t, "the result", coord.Result{Path: "/n"}, t.commit(s, create("/n", "same"))[0])
	for v := range coord.Version(3) {
		t.holds(s, "/n", "same", v)
		expect(t, "the result", coord.Result{Path: "/n", Version: v + 1}, t.commit(s, coord.Set("/n", []byte("same"), v))[0])
	}
	for _, wrong := range []coord.Version{0, 2, 4} {
		t.refused(s, 0, coord.ErrBadVersion, coord.Set("/n", nil, wrong))
		t.refused(s, 0, coord.ErrBadVersion, coord.Delete("/n", wrong))
		t.refused(s, 0, coord.ErrBadVersion, coord.Check("/n", wrong))
	}
	// Neither checks, children nor other nodes move a version.
	t.commit(s, coord.Check("/n", 3), create("/other", ""))
	child := t.commit(s, sequential("/n/"), create("/n/c", ""))[0].Path
	t.commit(s, remove(child), remove("/n/c"))
	t.holds(s, "/n", "same", 3)
	expect(t, "the new version", 4, t.commit(s, put("/n", "any"))[0].Version)
	t.commit(s, coord.Delete("/n", 4))
	t.missing(s, "/n")
}

func deleteThenCreate(t *trial) {
	s := t.connect()
	t.commit(s, coord.CreateEphemeral("/n", []byte("first")))
	t.commit(s, put("/n", "second"))
	t.commit(s, remove("/n"))
	t.refused(s, 0, coord.ErrNoNode, coord.Check("/n", 1))
	t.commit(s, create("/n", ""))
	t.holds(s, "/n", "", 0)
	expect(t, "the new node's owner", 0, t.get(s, "/n").Owner)
	t.refused(s, 0, coord.ErrBadVersion, coord.Check("/n", 1))
	t.commit(s, coord.Set("/n", nil, 0))
}

func stampsGrow(t *trial) {
	sessions := []*coord.Session{t.connect(), t.connect()}
	var last coord.Stamp
	for i, op := range []coord.Op{
		create("/z", ""), ephemeral("/y"), create("/z/a", ""), sequential("/z/"), create("/a", ""), ephemeral("/z/b"),
	} {
		s := sessions[i%2]
		for again := range 2 {
			path := t.commit(s, op)[0].Path
			stamp := t.get(s, path).Created
			if stamp <= last {
				t.fail(fmt.Sprintf("the stamp of %s to be above %d", path, last), stamp)
			}
			last = stamp
			t.commit(s, put(path, "changed"))
			expect(t, "the stamp after a write", stamp, t.get(s, path).Created)
			if again == 0 {
				t.commit(s, remove(path))
			}
		}
	}
}

func treeShape(t *trial) {
	s := t.connect()
	t.commit(s, create("/p", "kept"), ephemeral("/e"), create("/pp", ""), create("/pp/c", ""))
	t.refused(s, 0, coord.ErrExists, create("/p", "other"))
	for _, child := range []func(string) coord.Op{ephemeral, sequential, func(p string) coord.Op { return create(p, "") }} {
		t.refused(s, 0, coord.ErrNoNode, child("/none/c"))
		t.refused(s, 0, coord.ErrEphemeralParent, child("/e/c"))
		path := t.commit(s, child("/p/c"))[0].Path
		t.refused(s, 0, coord.ErrNotEmpty, remove("/p"))
		t.commit(s, remove(path))
	}
	t.holds(s, "/p", "kept", 0)
	t.commit(s, remove("/p")) // /pp/c is no child of it
	for _, op := range []coord.Op{put("/p", ""), remove("/p"), coord.Check("/p", anyVersion), create("/p/c", "")} {
		t.refused(s, 0, coord.ErrNoNode, op)
	}
	expect(t, "the root's children", []string{"e", "pp"}, t.children(s, "/"))
}

func deleteRacesCreate(t *trial) {
	deleter, creator := t.connect(), t.connect()
	for round := range 20 {
		parent := fmt.Sprint("/", round)
		t.commit(deleter, create(parent, ""))
		var deleted, created bool
		t.together(2, func(i int) {
			if i == round%2 {
				deleted = t.won(deleter, coord.ErrNotEmpty, remove(parent))
			} else {
				created = t.won(creator, coord.ErrNoNode, create(parent+"/c", ""))
			}
		})
		if deleted == created {
			t.fail("one winner between deleting a node and creating its child", fmt.Sprintf("deleted: %v, created: %v", deleted, created))
		}
	}
}

func (t *trial) closeSession(s *coord.Session) { t.must("close the session", s.Close(t.ctx)) }

func ownerSurvivesWrites(t *trial) {
	owner, other := t.connect(), t.connect()
	both := sequential("/p/")
	both.Ephemeral = true
	t.commit(owner, create("/p", ""))
	var paths []string
	for _, result := range t.commit(owner, ephemeral("/p/a"), ephemeral("/p/b"), both) {
		paths = append(paths, result.Path)
	}
	t.commit(owner, put(paths[0], "by the owner"))
	t.commit(other, put(paths[1], "by another"), coord.Set(paths[2], nil, 0), put("/p", ""), ephemeral("/theirs"))
	for i, n := range t.getMany(other, paths...) {
		expect(t, "the owner of "+paths[i], owner.ID(), n.Owner)
	}
	expect(t, "the owner of a persistent node", 0, t.get(other, "/p").Owner)

	t.closeSession(owner)
	t.catchUp(other)
	expect(t, "the ephemerals left after their session closed", nil, t.children(other, "/p"))
	t.commit(other, remove("/p"), coord.Check("/theirs", 0))
}

func pathTakenOver(t *trial) {
	first, second := t.connect(), t.connect()
	t.commit(first, ephemeral("/a"), ephemeral("/b"), ephemeral("/c"))
	t.refused(second, 0, coord.ErrExists, ephemeral("/a"))
	t.refused(first, 0, coord.ErrExists, ephemeral("/a"))
	t.commit(second, remove("/a"), remove("/b"))
	t.commit(second, ephemeral("/a"), create("/b", ""))
	t.closeSession(first)
	t.catchUp(second)
	t.missing(second, "/c")
	expect(t, "the owner of /a after its earlier owner closed", second.ID(), t.get(second, "/a").Owner)
	t.holds(second, "/b", "", 0)
}

func ownerCrashes(t *trial) {
	observer := t.connect()
	var owner *coord.Session
	t.fragile(func() {
		owner = t.connectTo(t.shared, t.shortTimeout())
		t.commit(owner, create("/kept", ""), ephemeral("/a"), ephemeral("/b"))
		t.commit(observer, put("/b", "written by another"))
	})
	t.must("drop the connection", owner.Close(ended(t.ctx)))
	t.awaitGone(observer, owner, "/a")
	t.awaitGone(observer, owner, "/b")
	t.holds(observer, "/kept", "", 0)
}

var tenDigits = regexp.MustCompile(`^[0-9]{10}$`)

// number returns the digits of a sequential node.
func (t *trial) number(prefix string, r coord.Result) string {
	digits, ok := strings.CutPrefix(r.Path, prefix)
	if !ok || !tenDigits.MatchString(digits) {
		t.fail(prefix+" and ten digits", showPath(r.Path))
	}
	return digits
}

func numbersGrow(t *trial) {
	s := t.connect()
	t.commit(s, create("/q", ""))
	var last string
	for _, prefixes := range [][]string{{"/q/b-"}, {"/q/b-"}, {"/q/a-"}, {"/q/"}, {"/q/b-", "/q/b-", "/q/a-"}, {"/q/1"}} {
		var ops, deletes []coord.Op
		for _, prefix := range prefixes {
			ops = append(ops, coord.CreateSequential(prefix, []byte("data")))
		}
		for i, result := range t.commit(s, ops...) {
			digits := t.number(prefixes[i], result)
			if digits <= last {
				t.fail("a number above "+last, result.Path)
			}
			last = digits
			t.holds(s, result.Path, "data", 0)
			deletes = append(deletes, remove(result.Path))
		}
		t.commit(s, deletes...) // an empty parent must not forget
	}
	expect(t, "the parent's children", nil, t.children(s, "/q"))
}

func numbersUnderContention(t *trial) {
	const writers, each = 4, 8
	s := t.connect()
	t.commit(s, create("/q", ""))
	var taken sync.Map
	t.together(writers, func(i int) {
		writer, prefix := t.connect(), fmt.Sprintf("/q/%d-", i%2)
		for range each {
			if _, twice := taken.LoadOrStore(t.number(prefix, t.commit(writer, sequential(prefix))[0]), true); twice {
				t.fail("each number to be given once", "one given twice")
			}
		}
	})
	t.catchUp(s)
	var last coord.Stamp
	names := t.children(s, "/q")
	expect(t, "the number of nodes", writers*each, len(names))
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(a[2:], b[2:]) })
	for _, name := range names {
		stamp := t.get(s, "/q/"+name).Created
		if stamp <= last {
			t.fail("numbers in the order of creation", name+" is older than the number before it")
		}
		last = stamp
	}
}

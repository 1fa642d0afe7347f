package conformance

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/regent/regent/coord"
)

func versionsCountWrites(t *trial) {
	s := t.connect()
	expect(t, "the result", coord.Result{Path: "/n"}, t.commit(s, create("/n", "same"))[0])
	for v := range coord.Version(3) {
		t.holds(s, "/n", "same", v)
		expect(t, "the result", coord.Result{Path: "/n", Version: v + 1}, t.commit(s, coord.Set("/n", []byte("same"), v))[0])
	}
	for _, wrong := range []coord.Version{0, 2, 4, 3 + 1<<8, 3 + 1<<16, math.MaxInt32} {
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
	expect(t, "the results of a check and a delete", []coord.Result{{Path: "/n"}, {Path: "/n"}},
		t.commit(s, coord.Check("/n", 4), coord.Delete("/n", 4)))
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
			if !op.Ephemeral {
				t.commit(s, remove(t.commit(s, sequential(path+"/"))[0].Path))
			}
			expect(t, "the stamp after a write", stamp, t.get(s, path).Created)
			if again == 0 {
				t.commit(s, remove(path))
			}
		}
	}
}

// stampsUnderContention learns the order of concurrent transactions from the version that each
// gives to one node.
func stampsUnderContention(t *trial) {
	const writers = 8
	rounds := t.size(8, 100)
	sessions := []*coord.Session{t.connect(), t.connect(), t.connect(), t.connect()}
	s := sessions[0]
	t.commit(s, create("/order", ""))
	inOrder := make([]string, writers*rounds)
	var mu sync.Mutex
	t.together(writers, func(w int) {
		for i := range rounds {
			path := fmt.Sprint("/", w, "-", i)
			op := create(path, "")
			op.Ephemeral = w%4 == 0
			version := int(t.commit(sessions[w/2], op, put("/order", ""))[1].Version)
			mu.Lock()
			fresh := version >= 1 && version <= len(inOrder) && inOrder[version-1] == ""
			if fresh {
				inOrder[version-1] = path
			}
			mu.Unlock()
			if !fresh {
				t.fail("each set of /order to give it the next version", fmt.Sprint("version ", version, " again or too early"))
			}
			t.pause(rand.N(time.Millisecond))
		}
	})
	t.catchUp(s)
	nodes := t.getMany(s, inOrder...)
	for i := 1; i < len(nodes); i++ {
		if nodes[i].Created <= nodes[i-1].Created {
			t.fail(fmt.Sprintf("the stamp of %s to be above %d, that of %s from the transaction before",
				inOrder[i], nodes[i-1].Created, inOrder[i-1]), nodes[i].Created)
		}
	}
}

func treeShape(t *trial) {
	s := t.connect()
	t.commit(s, create("/p", "kept"), ephemeral("/e"), create("/pp", ""), create("/pp/c", ""))
	t.refused(s, 0, coord.ErrExists, create("/p", "other"))
	for _, child := range []func(string) coord.Op{ephemeral, sequential, persistent} {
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

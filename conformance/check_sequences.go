package conformance

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/regent/regent/coord"
)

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
		t.commit(s, append(deletes, put("/q", ""))...) // a parent that is emptied or set must not forget
	}
	// Nor may the numbers go with a session.
	for range 2 {
		owner := t.connect()
		digits := t.number("/q/e", t.commit(owner, ephemeralSequential("/q/e"))[0])
		if digits <= last {
			t.fail("a number above "+last, digits)
		}
		last = digits
		t.closeSession(owner)
	}
	t.catchUp(s)
	expect(t, "the parent's children", nil, t.children(s, "/q"))
}

func numbersSkipTakenNames(t *trial) {
	const taken = 5
	s := t.connect()
	t.commit(s, create("/q", ""), create("/q/s9999999999", "by hand"))
	last := t.number("/q/s", t.commit(s, sequential("/q/s"))[0])
	first, _ := strconv.Atoi(last)
	// A store may count these creates too, so the names lie far enough ahead to be met either way.
	byHand := each(taken, func(i int) coord.Op { return create(fmt.Sprintf("/q/s%010d", first+taken+2+i), "by hand") })
	t.commit(s, byHand...)
	for range 2*taken + 2 {
		digits := t.number("/q/s", t.commit(s, sequential("/q/s"))[0])
		if digits <= last {
			t.fail("a number above "+last, digits)
		}
		last = digits
	}
	for _, op := range byHand {
		t.holds(s, op.Path, "by hand", 0)
	}
}

func numbersUnderContention(t *trial) {
	const writers = 4
	rounds := t.size(8, 50)
	s := t.connect()
	t.commit(s, create("/q", ""))
	var taken sync.Map
	t.together(writers, func(i int) {
		writer, prefix := t.connect(), fmt.Sprintf("/q/%d-", i%2)
		for range rounds {
			if _, twice := taken.LoadOrStore(t.number(prefix, t.commit(writer, sequential(prefix))[0]), true); twice {
				t.fail("each number to be given once", "one given twice")
			}
		}
	})
	t.catchUp(s)
	var last coord.Stamp
	names := t.children(s, "/q")
	expect(t, "the number of nodes", writers*rounds, len(names))
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(a[2:], b[2:]) })
	for _, name := range names {
		stamp := t.get(s, "/q/"+name).Created
		if stamp <= last {
			t.fail("numbers in the order of creation", name+" is older than the number before it")
		}
		last = stamp
	}
}

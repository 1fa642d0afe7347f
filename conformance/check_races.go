package conformance

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/memory"
)

// A race runs two scripts at once on a folder of their own, and requires an outcome that the
// reference store gives for some order of their transactions.

// script is a series of transactions on the nodes /p and /x, which exist at first, and /y.
type script [][]coord.Op

func scripts() []script {
	one := func(ops ...coord.Op) script { return script{ops} }
	return []script{
		one(create("/p/c", "")),
		one(ephemeral("/p/c")),
		one(sequential("/p/s")),
		one(create("/p/c", ""), create("/p/c/d", "")),
		one(remove("/p")),
		one(coord.Delete("/p", 0)),
		one(coord.Set("/p", nil, 0)),
		one(put("/p", "")),
		one(put("/p", ""), put("/x", "")),
		one(put("/x", ""), put("/p", "")),
		one(coord.Check("/p", 0), put("/x", "")),
		one(coord.Check("/x", 0), put("/p", "")),
		one(coord.Check("/p", anyVersion), remove("/x")),
		one(coord.Check("/x", anyVersion), remove("/p")),
		one(coord.Check("/p", 0), coord.Check("/x", 1)),
		one(coord.Check("/x", 0), coord.Check("/p", 1)),
		one(coord.Check("/p", 0), create("/y", "")),
		one(create("/y", ""), remove("/p")),
		one(put("/p", ""), create("/p/c", ""), remove("/none")),
		{{remove("/p")}, {ephemeral("/p")}},
		{{remove("/p")}, {create("/p", "")}},
	}
}

// arena is a folder in which two sessions race.
type arena struct {
	t        *trial
	dir      string
	sessions [2]*coord.Session
	outcomes [2]string
}

func (a *arena) setUp() []coord.Op {
	return []coord.Op{create(a.dir, ""), create(a.dir+"/p", ""), create(a.dir+"/x", "")}
}

// play commits one side's transaction, and notes its outcome.
func (a *arena) play(side int, relative []coord.Op) {
	ops := slices.Clone(relative)
	for i := range ops {
		ops[i].Path = a.dir + ops[i].Path
		if ops[i].Kind == coord.OpCreate || ops[i].Kind == coord.OpSet {
			ops[i].Data = []byte{'A' + byte(side)}
		}
	}
	results, err := a.t.try(a.sessions[side], ops...)
	if refusal := refusalIn(err); refusal != "" {
		a.outcomes[side] += refusal + "; "
		return
	}
	a.t.must(showOps(ops)+" to be refused, or else", err)
	a.outcomes[side] += fmt.Sprintf("applied, versions %v; ", each(len(results), func(i int) coord.Version { return results[i].Version }))
}

// result words both outcomes and what they left. The first session must have caught up.
func (a *arena) result() string {
	t, s := a.t, a.sessions[0]
	names := []string{"/p", "/x", "/y", "/p/c", "/p/c/d"}
	text := fmt.Sprintf("A: %sB: %sleft:", a.outcomes[0], a.outcomes[1])
	for i, n := range t.getMany(s, each(len(names), func(i int) string { return a.dir + names[i] })...) {
		if n.Exists {
			text += fmt.Sprintf(" %s %q version %d ephemeral %v,", names[i], n.Data, n.Version, n.Owner != 0)
		}
	}
	children, err := t.list(s, a.dir+"/p")
	if !errors.Is(err, coord.ErrNoNode) {
		t.must("list /p", err)
	}
	return fmt.Sprintf("%s %d children of /p", text, len(children))
}

// orders returns every way to interleave two scripts of these lengths, as the side of each step.
func orders(a, b int) (all [][]int) {
	if a+b == 0 {
		return [][]int{nil}
	}
	for side, left := range [][2]int{{a - 1, b}, {a, b - 1}} {
		if left[side] >= 0 {
			for _, rest := range orders(left[0], left[1]) {
				all = append(all, append([]int{side}, rest...))
			}
		}
	}
	return all
}

// serialResults plays the scripts on the reference in every order.
func (t *trial) serialResults(reference [2]*coord.Session, dir string, pair [2]script) (results []string) {
	for i, order := range orders(len(pair[0]), len(pair[1])) {
		a := &arena{t: t, dir: fmt.Sprint(dir, "-", i), sessions: reference}
		t.commit(reference[0], a.setUp()...)
		var next [2]int
		for _, side := range order {
			a.play(side, pair[side][next[side]])
			next[side]++
		}
		results = append(results, a.result())
	}
	slices.Sort(results)
	return slices.Compact(results)
}

func racingPairs(t *trial) {
	store := memory.New()
	t.atEnd(func() { _ = store.Close() })
	reference := [2]*coord.Session{t.connectTo(store, longTimeout), t.connectTo(store, longTimeout)}
	var pairs [][2]script
	for i, a := range scripts() {
		for _, b := range scripts()[i:] {
			pairs = append(pairs, [2]script{a, b})
		}
	}
	sessions := [2]*coord.Session{t.connect(), t.connect()}
	t.inParallel(len(pairs), func(i int) {
		dir := fmt.Sprint("/", i)
		allowed := t.serialResults(reference, dir, pairs[i])
		// Where the order makes no difference, there is less to go wrong.
		t.race(sessions, dir, pairs[i], allowed, []int{4, 14}[min(len(allowed)-1, 1)])
	})
}

func (t *trial) race(sessions [2]*coord.Session, dir string, pair [2]script, allowed []string, rounds int) {
	arenas := each(rounds, func(i int) *arena { return &arena{t: t, dir: fmt.Sprint(dir, "-", i), sessions: sessions} })
	var setUp []coord.Op
	for _, a := range arenas {
		setUp = append(setUp, a.setUp()...)
	}
	t.commitAll(sessions[0], setUp)
	var took time.Duration
	for round, a := range arenas {
		if round%7 == 6 {
			a.sessions[1] = a.sessions[0] // a session's own calls race too
		}
		// One side starts late by a part of what a race takes, so that it meets each stage of the other.
		lead, began := took*time.Duration(round/2%4)/6, time.Now()
		t.together(2, func(side int) {
			if side == round%2 && lead > 0 {
				t.pause(lead)
			}
			for _, ops := range pair[side] {
				a.play(side, ops)
			}
		})
		if lead == 0 {
			took = time.Since(began)
		}
	}
	t.catchUp(sessions[0])
	for _, a := range arenas {
		if result := a.result(); !slices.Contains(allowed, result) {
			t.fail(fmt.Sprintf("a race in %s of A %s and B %s to end as they do in some order: %s", a.dir,
				showSome(pair[0], showOps), showSome(pair[1], showOps), strings.Join(allowed, " OR ")), result)
		}
	}
}

// refusalsAreFresh has a session read a node, and then commit right after another has changed it.
// What it read, or what a lagging server holds, must decide nothing.
func refusalsAreFresh(t *trial) {
	writer, s := t.connect(), t.connect()
	for round := range t.size(2, 20) {
		path := fmt.Sprint("/", round)
		t.missing(s, path)
		t.commit(writer, create(path, ""))
		t.commit(s, coord.Check(path, 0))
		t.get(s, path)
		t.commit(writer, put(path, ""))
		t.refused(s, 0, coord.ErrBadVersion, coord.Check(path, 0))
		t.commit(writer, put(path, ""))
		t.commit(s, coord.Set(path, nil, 2))
		t.children(s, path)
		t.commit(writer, create(path+"/c", ""))
		t.refused(s, 0, coord.ErrNotEmpty, remove(path))
		t.commit(writer, remove(path+"/c"), remove(path))
		t.refused(s, 0, coord.ErrNoNode, create(path+"/c", ""))
		t.commit(s, create(path, ""))
		t.commit(s, create(path+"/c", ""))
		t.commit(writer, remove(path+"/c"), remove(path))
		t.commit(writer, ephemeral(path))
		t.refused(s, 0, coord.ErrEphemeralParent, create(path+"/c", ""))
	}
}

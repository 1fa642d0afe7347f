package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/regent/regent/coord"
)

func oddValues(t *trial) {
	s := t.connect()
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	t.commit(s, create("/set", "old"))
	for i, value := range [][]byte{
		nil, {0}, {}, everyByte, []byte(" text\r\n"), []byte("null"), {0, 0, 0},
		[]byte(`\x00\\`), []byte("007"), []byte("{ \"b\": 1.0, \"a\": 2 }"), {0x1f, 0x8b, 8, 0}, {0xff, 0xfe}, []byte("a\x00"), nil,
	} {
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

func largestData(l coord.Limits, path string) int {
	return min(l.MaxValue, l.MaxBytes-l.OpBytes-len(path))
}

func largestValue(t *trial) {
	s := t.connect()
	value := noise(largestData(s.Limits(), "/a"))
	t.commit(s, create("/a", value))
	t.commit(s, create("/b", ""))
	t.commit(s, put("/b", value))
	t.holds(s, "/a", value, 0)
	t.holds(s, "/b", value, 1)
	for _, n := range t.getMany(s, "/a", "/b", "/a", "/b", "/a") {
		expect(t, "the length of the value", len(value), len(n.Data))
	}
	t.refused(s, 0, coord.ErrBadVersion, coord.Check("/a", 1), coord.Check("/b", 1))
	// A backend that keeps a value in pieces must drop those that a shorter value does not need.
	for i, length := range []int{len(value) / 2, 1 << 16, 1<<16 - 1, 1 << 12, 1} {
		shorter := value[len(value)-min(length, len(value)):]
		t.commit(s, put("/b", shorter))
		t.holds(s, "/b", shorter, coord.Version(i+2))
	}
}

func largeReply(t *trial) {
	// Together these are more than one reply may carry on most stores.
	const count = 40
	s := t.connect()
	paths := each(count, func(i int) string { return fmt.Sprintf("/%02d", i) })
	size := largestData(s.Limits(), paths[0])
	data := noise(size + count)
	t.createMany(s, each(count, func(i int) coord.Op { return create(paths[i], data[i:i+size]) }))
	for i, n := range t.getMany(s, paths...) {
		if string(n.Data) != data[i:i+size] {
			t.fail(paths[i]+" among other large values to hold "+showData([]byte(data[i:i+size])), n)
		}
	}
}

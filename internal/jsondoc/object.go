package jsondoc

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// MaxMembers bounds an object whose keys are field names.
const MaxMembers = 1000

// Object is a JSON object with a fixed set of known keys.
type Object struct {
	Value
	r      *Reader
	fields []Member
	known  []string
}

// Member is a value with its key.
type Member struct {
	Key string
	Value
}

// Object reads an object, of which only the given keys are known.
func (r *Reader) Object(v Value, known ...string) Object {
	o := Object{Value: v, r: r, known: known, fields: make([]Member, 0, len(known))}
	if v.Opens('n') {
		r.Fail(v.mustBe("an object in { }"))
	}
	for key, member := range r.entries(v) {
		if len(o.fields) == MaxMembers {
			r.Fail(v.Errorf("%s has more than %d keys", v.Name, MaxMembers))
		}
		o.fields = append(o.fields, Member{key, member})
	}
	return o
}

// Get returns the zero value for a member that is absent.
func (o Object) Get(key string) Value {
	for _, f := range o.fields {
		if f.Key == key {
			return f.Value
		}
	}
	return Value{}
}

// Need returns a member that must be there, and fails if it is not.
func (o Object) Need(key string) Value {
	v := o.Get(key)
	switch {
	case v.Present() || o.r.Err != nil:
	case v.src != nil:
		o.r.Fail(v.Errorf("%q is null", key))
	default:
		if near, ok := o.nearest(key); ok {
			o.r.Fail(near.Errorf("%q is missing; is %s a misspelling of it?", key, near.Name))
		}
		o.r.Fail(o.Errorf("%q is missing", key))
	}
	return v
}

// Version fails unless the version is from 1 to newest. None means 1.
func (o Object) Version(newest int64) {
	v := o.Get("version")
	if !v.Present() {
		return
	}
	n := o.r.integer(v, math.MinInt64, math.MaxInt64)
	if n < 1 || n > newest {
		expected := "1"
		if newest > 1 {
			expected = "1 to " + strconv.FormatInt(newest, 10)
		}
		o.r.Fail(v.Errorf("version %d is not supported; %s is expected", n, expected))
	}
}

// Unknown returns the members whose keys are not known.
func (o Object) Unknown() (fields []Member) {
	for _, f := range o.fields {
		if !slices.Contains(o.known, f.Key) {
			fields = append(fields, f)
		}
	}
	return fields
}

// Misspelt returns the absent key that an unknown member may be a misspelling of, or "".
func (o Object) Misspelt(m Member) string {
	for _, key := range o.known {
		if near, ok := o.nearest(key); ok && near == m.Value && !o.Get(key).Present() {
			return key
		}
	}
	return ""
}

// nearest returns the unknown member whose key is most like the given one, if
// any is close enough to be a slip.
func (o Object) nearest(key string) (near Value, ok bool) {
	best := max(2, len(key)/3) + 1
	for _, f := range o.Unknown() {
		if len(f.Key) > 4*len(key) {
			continue
		}
		other := strings.ToLower(f.Key)
		d := editDistance(key, other)
		if strings.Contains(other, strings.TrimSuffix(key, "s")) {
			d = min(d, 2)
		}
		if d < best {
			near, ok, best = f.Value, true, d
		}
	}
	return near, ok
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

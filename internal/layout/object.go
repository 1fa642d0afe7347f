package layout

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Extra holds the members of a node that this version does not know, as JSON
// without the braces, so that a rewrite keeps them. It is "" if there are none.
type Extra string

// maxMembers bounds an object whose keys are field names.
const maxMembers = 1000

// object is a JSON object with a fixed set of known keys.
type object struct {
	value
	r      *reader
	fields []field
	known  []string
}

type field struct {
	key string
	value
}

func (r *reader) object(v value, known ...string) object {
	o := object{value: v, r: r, known: known, fields: make([]field, 0, len(known))}
	if v.opens('n') {
		r.fail(v.mustBe("an object in { }"))
	}
	for key, member := range r.entries(v) {
		if len(o.fields) == maxMembers {
			r.fail(v.errorf("%s has more than %d keys", v.name, maxMembers))
		}
		o.fields = append(o.fields, field{key, member})
	}
	return o
}

// node reads a node's data as an object.
func (r *reader) node(data []byte, known ...string) object {
	v, err := parseNode(data)
	r.fail(err)
	v.name = "the node"
	return r.object(v, known...)
}

func (o object) get(key string) value {
	for _, f := range o.fields {
		if f.key == key {
			return f.value
		}
	}
	return value{}
}

// need returns a member that must be there, and fails if it is not.
func (o object) need(key string) value {
	v := o.get(key)
	switch {
	case v.present() || o.r.err != nil:
	case v.src != nil:
		o.r.fail(v.errorf("%q is null", key))
	default:
		if near, ok := o.nearest(key); ok {
			o.r.fail(near.errorf("%q is missing; is %s a misspelling of it?", key, near.name))
		}
		o.r.fail(o.errorf("%q is missing", key))
	}
	return v
}

// version fails unless the version is from 1 to newest. None means 1.
func (o object) version(newest int64) int64 {
	v := o.get("version")
	if !v.present() {
		return 1
	}
	n := o.r.integer(v, math.MinInt64, math.MaxInt64)
	if n < 1 || n > newest {
		expected := "1"
		if newest > 1 {
			expected = "1 to " + strconv.FormatInt(newest, 10)
		}
		o.r.fail(v.errorf("version %d is not supported; %s is expected", n, expected))
	}
	return n
}

func (o object) unknown() (fields []field) {
	for _, f := range o.fields {
		if !slices.Contains(o.known, f.key) {
			fields = append(fields, f)
		}
	}
	return fields
}

func (o object) extra() Extra {
	var out bytes.Buffer
	for i, f := range o.unknown() {
		if i > 0 {
			out.WriteByte(',')
		}
		out.Write(append(appendString(nil, f.key), ':'))
		_ = json.Compact(&out, f.raw()) // the value is valid JSON
	}
	return Extra(out.String())
}

// nearest returns the unknown member whose key is most like the given one, if
// any is close enough to be a slip.
func (o object) nearest(key string) (near value, ok bool) {
	best := max(2, len(key)/3) + 1
	for _, f := range o.unknown() {
		if len(f.key) > 4*len(key) {
			continue
		}
		other := strings.ToLower(f.key)
		d := editDistance(key, other)
		if strings.Contains(other, strings.TrimSuffix(key, "s")) {
			d = min(d, 2)
		}
		if d < best {
			near, ok, best = f.value, true, d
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

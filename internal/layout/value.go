package layout

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/regent/regent/cluster"
)

// value is a span of valid JSON. Values are walked in place, so reading costs
// no memory beyond the result, and any error can give its line. The zero value
// stands for an absent member.
type value struct {
	src        *source
	start, end int
	// name is what errors call the value.
	name string
}

func (v value) raw() []byte { return v.src.text[v.start:v.end] }

// present reports whether the value is there and is not null.
func (v value) present() bool { return v.src != nil && !v.opens('n') }

func (v value) opens(c byte) bool { return v.src != nil && v.src.text[v.start] == c }

func (v value) errorf(format string, args ...any) error {
	return v.src.errorf(v.start, format, args...)
}

func (v value) mustBe(kind string) error {
	found := excerpt(v.raw())
	switch {
	case v.opens('{'):
		found = "an object"
	case v.opens('['):
		found = "a list"
	case v.opens('"'):
		found = "the text " + excerpt([]byte(v.unquoted()))
	case len(v.raw()) <= excerptLength:
		found = string(v.raw())
	}
	return v.errorf("%s must be %s, not %s", v.name, kind, found)
}

const excerptLength = 40

// excerpt quotes the start of a user's text, safe for a terminal.
func excerpt(text []byte) string {
	short := text[:min(len(text), excerptLength)]
	if i := bytes.IndexAny(short, "\r\n"); i > 0 {
		return strconv.Quote(string(short[:i]))
	}
	if len(short) < len(text) {
		return strconv.Quote(string(short)) + "..."
	}
	return strconv.Quote(string(short))
}

// children yields what stands between the brackets of a list or object: items,
// or keys and values in turn.
func (v value) children() iter.Seq[value] {
	return func(yield func(value) bool) {
		text := v.src.text
		for i := skipSpace(text, v.start+1); i < v.end-1; {
			end, _ := skipValue(text, i)
			if !yield(value{src: v.src, start: i, end: end, name: v.name}) {
				return
			}
			i = skipSpace(text, skipSpace(text, end)+1)
		}
	}
}

// members yields the keys and values of an object.
func (v value) members() iter.Seq2[value, value] {
	return func(yield func(key, member value) bool) {
		var key value
		for child := range v.children() {
			if key.src == nil {
				key = child
				continue
			}
			if !yield(key, child) {
				return
			}
			key = value{}
		}
	}
}

// unquoted returns a string's text, and any other value as it is written.
func (v value) unquoted() string {
	raw := v.raw()
	if !v.opens('"') {
		return string(raw)
	}
	if bytes.IndexByte(raw, '\\') < 0 && utf8.Valid(raw) {
		return string(raw[1 : len(raw)-1])
	}
	var text string
	_ = json.Unmarshal(raw, &text) // raw is a valid JSON string
	return text
}

// reader converts values and keeps the first error, so that a decoder checks
// once, at its end. An absent or null value converts to zero.
type reader struct {
	err error
	// quoted is the first number that was written as a string.
	quoted value
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// is reports whether there is a value to read, and fails if it is of another kind.
func (r *reader) is(v value, opening byte, kind string) bool {
	if r.err != nil || !v.present() {
		return false
	}
	if !v.opens(opening) {
		r.fail(v.mustBe(kind))
	}
	return r.err == nil
}

func (r *reader) text(v value) string {
	if !r.is(v, '"', "text in quotes") {
		return ""
	}
	return v.unquoted()
}

func (r *reader) boolean(v value) bool {
	if r.err != nil || !v.present() {
		return false
	}
	text := v.unquoted()
	if text != "true" && text != "false" {
		r.fail(v.mustBe("true or false"))
	}
	return text == "true"
}

// integer reads a whole number from low to high, in quotes or not.
func (r *reader) integer(v value, low, high int64) int64 {
	if r.err != nil || !v.present() {
		return 0
	}
	text := v.unquoted()
	if !v.opens('"') {
		text = strings.TrimSuffix(text, ".0") // from tools that hold every number as a float
	} else if r.quoted.src == nil {
		r.quoted = v
	}
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax) || text[0] == '+':
		r.fail(v.mustBe("a whole number"))
	case err != nil || n < low || n > high:
		r.fail(v.mustBe(fmt.Sprintf("from %d to %d", low, high)))
	}
	return n
}

func (r *reader) int32(v value, low int64) int32 { return int32(r.integer(v, low, math.MaxInt32)) }

// items yields the items of a list until the reader fails.
func (r *reader) items(v value) iter.Seq[value] {
	return func(yield func(value) bool) {
		if !r.is(v, '[', "a list in [ ]") {
			return
		}
		name := "an item of " + v.name
		for item := range v.children() {
			if item.name = name; !item.present() {
				r.fail(item.errorf("%s is null", name))
			}
			if r.err != nil || !yield(item) {
				return
			}
		}
	}
}

// entries yields the members of an object until the reader fails, as it does at
// a repeated key: programs disagree on which of the two counts.
func (r *reader) entries(v value) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if !r.is(v, '{', "an object in { }") {
			return
		}
		seen := map[string]bool{}
		for key, member := range v.members() {
			name := key.unquoted()
			member.name = excerpt([]byte(name))
			if seen[name] {
				r.fail(key.errorf("the key %s is given twice", member.name))
			}
			seen[name] = true
			if r.err != nil || !yield(name, member) {
				return
			}
		}
	}
}

// brokerIDs reads a list of ids without judging them. An empty list is not nil.
func (r *reader) brokerIDs(v value) []cluster.BrokerID {
	ids := make([]cluster.BrokerID, 0, 3)
	for item := range r.items(v) {
		if len(ids) == cluster.MaxReplicas {
			r.fail(v.errorf("%s lists more than %d brokers", v.name, cluster.MaxReplicas))
		}
		ids = append(ids, cluster.BrokerID(r.int32(item, math.MinInt32)))
	}
	return ids[:len(ids):len(ids)]
}

// replicas reads a sound list of replicas, or nil for an empty one.
func (r *reader) replicas(v value) []cluster.BrokerID {
	ids := r.brokerIDs(v)
	if r.err != nil || len(ids) == 0 {
		return nil
	}
	if err := cluster.ValidateReplicas(ids); err != nil {
		r.fail(v.errorf("%s: %w", v.name, err))
	}
	return ids
}

// result returns what was decoded, or nothing but the error.
func result[T any](r *reader, decoded T) (T, error) {
	if r.err != nil {
		var zero T
		return zero, r.err
	}
	return decoded, nil
}

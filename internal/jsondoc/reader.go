package jsondoc

import (
	"errors"
	"iter"
	"math"
)

// Reader converts values and keeps the first error, so that a decoder checks
// once, at its end. An absent or null value converts to zero.
type Reader struct {
	Err error
	// Quoted is the first number that was written as a string.
	Quoted Value
}

// Fail keeps err, unless there is an earlier one.
func (r *Reader) Fail(err error) {
	if r.Err == nil {
		r.Err = err
	}
}

// Is reports whether there is a value to read, and fails if it is of another kind.
func (r *Reader) Is(v Value, opening byte, kind string) bool {
	if r.Err != nil || !v.Present() {
		return false
	}
	if !v.Opens(opening) {
		r.Fail(v.mustBe(kind))
	}
	return r.Err == nil
}

// Text reads a string.
func (r *Reader) Text(v Value) string {
	if !r.Is(v, '"', "text in quotes") {
		return ""
	}
	return v.Unquoted()
}

// integer reads a whole number from low to high, in quotes or not.
func (r *Reader) integer(v Value, low, high int64) int64 {
	if r.Err != nil || !v.Present() {
		return 0
	}
	if v.Opens('"') && r.Quoted.src == nil {
		r.Quoted = v
	}
	n, err := Integer(v.raw(), low, high)
	if kind, ok := errors.AsType[*KindError](err); ok {
		r.Fail(v.mustBe(kind.Want))
	}
	return n
}

// Int32 reads a whole number of at least low, in quotes or not.
func (r *Reader) Int32(v Value, low int64) int32 { return int32(r.integer(v, low, math.MaxInt32)) }

// Items yields the items of a list until the reader fails.
func (r *Reader) Items(v Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if !r.Is(v, '[', "a list in [ ]") {
			return
		}
		name := "an item of " + v.Name
		for item := range v.Children() {
			if item.Name = name; !item.Present() {
				r.Fail(item.Errorf("%s is null", name))
			}
			if r.Err != nil || !yield(item) {
				return
			}
		}
	}
}

// entries yields the members of an object until the reader fails, as it does at
// a repeated key: programs disagree on which of the two counts.
func (r *Reader) entries(v Value) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !r.Is(v, '{', "an object in { }") {
			return
		}
		seen := map[string]bool{}
		for key, member := range v.members() {
			name := key.Unquoted()
			member.Name = Excerpt([]byte(name))
			if seen[name] {
				r.Fail(key.Errorf("the key %s is given twice", member.Name))
			}
			seen[name] = true
			if r.Err != nil || !yield(name, member) {
				return
			}
		}
	}
}

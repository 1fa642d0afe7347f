package jsondoc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Value is a span of valid JSON. Values are walked in place, so reading costs
// no memory beyond the result, and any error can give its line. The zero value
// stands for an absent member.
type Value struct {
	src        *Source
	start, end int
	// Name is what errors call the value.
	Name string
}

func (v Value) raw() []byte { return v.src.text[v.start:v.end] }

// Present reports whether the value is there and is not null.
func (v Value) Present() bool { return v.src != nil && !v.Opens('n') }

// Opens reports whether the value starts with c.
func (v Value) Opens(c byte) bool { return v.src != nil && v.src.text[v.start] == c }

// Line returns the line on which the value starts.
func (v Value) Line() int { return v.src.Line(v.start) }

// Errorf returns an error that starts with the value's line and column.
func (v Value) Errorf(format string, args ...any) error {
	return v.src.Errorf(v.start, format, args...)
}

func (v Value) mustBe(kind string) error {
	return v.Errorf("%w", &KindError{Name: v.Name, Want: kind, Found: v.raw()})
}

// KindError is the error for a value of the wrong kind, or out of range.
type KindError struct {
	// Name is what to call the value, if that is known.
	Name string
	// Want is what it must be, as in "a whole number".
	Want string
	// Found is the value's JSON.
	Found []byte
}

func (e *KindError) Error() string {
	found := Excerpt(e.Found)
	switch {
	case e.Found[0] == '{':
		found = "an object"
	case e.Found[0] == '[':
		found = "a list"
	case e.Found[0] == '"':
		found = "the text " + Excerpt([]byte(Unquote(e.Found)))
	case len(e.Found) <= excerptLength:
		found = string(e.Found)
	}
	return fmt.Sprintf("%s must be %s, not %s", cmp.Or(e.Name, "a value"), e.Want, found)
}

const excerptLength = 40

// Excerpt quotes the start of a user's text, safe for a terminal.
func Excerpt(text []byte) string {
	short := text[:min(len(text), excerptLength)]
	if i := bytes.IndexAny(short, "\r\n"); i > 0 {
		return strconv.Quote(string(short[:i]))
	}
	if len(short) < len(text) {
		return strconv.Quote(string(short)) + "..."
	}
	return strconv.Quote(string(short))
}

// Children yields what stands between the brackets of a list or object: items,
// or keys and values in turn.
func (v Value) Children() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		text := v.src.text
		for i := skipSpace(text, v.start+1); i < v.end-1; {
			end, _ := skipValue(text, i)
			if !yield(Value{src: v.src, start: i, end: end, Name: v.Name}) {
				return
			}
			i = skipSpace(text, skipSpace(text, end)+1)
		}
	}
}

// members yields the keys and values of an object.
func (v Value) members() iter.Seq2[Value, Value] {
	return func(yield func(key, member Value) bool) {
		var key Value
		for child := range v.Children() {
			if key.src == nil {
				key = child
				continue
			}
			if !yield(key, child) {
				return
			}
			key = Value{}
		}
	}
}

// Unquoted returns a string's text, and any other value as it is written.
func (v Value) Unquoted() string { return Unquote(v.raw()) }

// Unquote is [Value.Unquoted] for valid JSON.
func Unquote(raw []byte) string {
	if raw[0] != '"' {
		return string(raw)
	}
	if bytes.IndexByte(raw, '\\') < 0 && utf8.Valid(raw) {
		return string(raw[1 : len(raw)-1])
	}
	var text string
	_ = json.Unmarshal(raw, &text) // raw is a valid JSON string
	return text
}

// Integer reads valid JSON as a whole number from low to high, in quotes or not.
// Its error is a [KindError].
func Integer(raw []byte, low, high int64) (int64, error) {
	text := Unquote(raw)
	if raw[0] != '"' {
		text = strings.TrimSuffix(text, ".0") // Some tools hold every number as a float.
	}
	switch n, err := strconv.ParseInt(text, 10, 64); {
	case errors.Is(err, strconv.ErrSyntax) || text[0] == '+':
		return 0, &KindError{Want: "a whole number", Found: raw}
	case err != nil || n < low || n > high:
		return 0, &KindError{Want: fmt.Sprintf("from %d to %d", low, high), Found: raw}
	default:
		return n, nil
	}
}

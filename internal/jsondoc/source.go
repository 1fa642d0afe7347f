// Package jsondoc reads JSON that people may have written or saved by hand, by the
// rules in docs/format.md. [Unmarshal] gives a stored node to encoding/json. A
// [Reader] walks a file instead, which keeps the line of every entry and finds all
// the bad ones in one pass.
package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/regent/regent/internal/text"
)

// Limits on any file or node that is read.
const (
	// MaxBytes bounds its size. A caller that reads a file needs no
	// more than one byte beyond it to get the refusal.
	MaxBytes = 128 << 20
	// MaxDepth bounds the nesting of its lists and objects.
	MaxDepth = 32
)

const (
	whitespace    = " \t\r\n"
	byteOrderMark = "\uFEFF"
)

// ErrEmpty is the error for data without any text.
var ErrEmpty = errors.New("it is empty")

// Source is a file or node as UTF-8 text. Every decoder reads through it, so
// all of them accept the same ways of saving.
type Source struct {
	text []byte
	// known is the position that the next one is counted from.
	known position
}

// position counts lines, and characters within a line, from 0.
type position struct{ offset, line, column int }

// NewSource turns data into text.
func NewSource(data []byte) (*Source, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxBytes>>20)
	}
	// C programs end text with NUL, and DOS tools with Ctrl-Z.
	data = bytes.TrimRight(text.Decode(data), whitespace+"\x00\x1a")
	if len(data) == 0 {
		return nil, ErrEmpty
	}
	return &Source{text: data}, nil
}

// Text returns the text that offsets refer to.
func (s *Source) Text() []byte { return s.text }

// locate returns the position of an offset. LF, CRLF and CR each end a line.
func (s *Source) locate(offset int) position {
	p := s.known
	if offset < p.offset {
		p = position{}
	}
	for ; p.offset < offset; p.offset++ {
		switch c := s.text[p.offset]; {
		case c == '\n' && p.offset > 0 && s.text[p.offset-1] == '\r':
		case c == '\n', c == '\r':
			p.line, p.column = p.line+1, 0
		case utf8.RuneStart(c):
			p.column++
		}
	}
	return p
}

// Line returns the line of an offset and counts on from there afterwards,
// which keeps a pass over a large plan linear.
func (s *Source) Line(offset int) (line int) {
	s.known = s.locate(offset)
	return s.known.line + 1
}

// Errorf returns an error that starts with the line and column of an offset.
func (s *Source) Errorf(offset int, format string, args ...any) error {
	p := s.locate(offset)
	return fmt.Errorf("line %d, column %d: %w", p.line+1, p.column+1, fmt.Errorf(format, args...))
}

// Parse returns the one JSON value that fills the text from an offset on.
func (s *Source) Parse(from int) (Value, error) {
	from = skipSpace(s.text, from)
	text := s.text[from:]
	end, tooDeep := skipValue(s.text, from)
	if !tooDeep && json.Valid(text) {
		return Value{src: s, start: from, end: end}, nil
	}
	var syntax *json.SyntaxError
	// The space makes an error at the end of the text differ from one at its last byte.
	err := json.Unmarshal(append(bytes.Clone(text), ' '), new(json.RawMessage))
	if errors.As(err, &syntax) {
		if at := from + int(syntax.Offset) - 1; !tooDeep || at < end {
			return Value{}, s.explain(from, at, syntax)
		}
	}
	return Value{}, s.Errorf(end, "lists and objects are nested more than %d deep", MaxDepth)
}

// ParseNode returns a node's JSON value. A node may be written back, so all of it
// must be UTF-8.
func ParseNode(data []byte) (Value, error) {
	s, err := NewSource(data)
	if err != nil {
		return Value{}, err
	}
	if !utf8.Valid(s.text) {
		return Value{}, s.Errorf(firstInvalid(s.text), "the text is not UTF-8")
	}
	v, err := s.Parse(0)
	v.Name = "the node"
	return v, err
}

func firstInvalid(text []byte) (offset int) {
	for offset < len(text) {
		r, size := utf8.DecodeRune(text[offset:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		offset += size
	}
	return offset
}

func skipSpace(text []byte, i int) int {
	for i < len(text) && isSpace(text[i]) {
		i++
	}
	return i
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// skipValue returns the end of the JSON value at i, or the place where it
// passes MaxDepth. It is safe on any text, and right on valid JSON.
func skipValue(text []byte, i int) (end int, tooDeep bool) {
	for depth := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			if depth == 0 {
				return min(i+1, len(text)), false
			}
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return i, true
			}
		case depth == 0 && (c == ',' || c == '}' || c == ']' || isSpace(c)):
			return i, false
		case c == '}' || c == ']':
			if depth--; depth == 0 {
				return i + 1, false
			}
		}
	}
	return len(text), false
}

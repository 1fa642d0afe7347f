package layout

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
	// MaxDocumentBytes bounds its size. A caller that reads a file needs no
	// more than one byte beyond it to get the refusal.
	MaxDocumentBytes = 128 << 20
	// MaxDepth bounds the nesting of its lists and objects.
	MaxDepth = 32
)

const (
	whitespace    = " \t\r\n"
	byteOrderMark = "\uFEFF"
)

var errNoData = errors.New("it is empty")

// source is a file or node as UTF-8 text. Every decoder reads through it, so
// all of them accept the same ways of saving.
type source struct {
	text []byte
	// known is the position that the next one is counted from.
	known position
}

// position counts lines, and characters within a line, from 0.
type position struct{ offset, line, column int }

func newSource(data []byte) (*source, error) {
	if len(data) > MaxDocumentBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", MaxDocumentBytes>>20)
	}
	// C programs end text with NUL, and DOS tools with Ctrl-Z.
	data = bytes.TrimRight(text.Decode(data), whitespace+"\x00\x1a")
	if len(data) == 0 {
		return nil, errNoData
	}
	return &source{text: data}, nil
}

// locate returns the position of an offset. LF, CRLF and CR each end a line.
func (s *source) locate(offset int) position {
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

// advance returns the line of an offset and counts on from there afterwards,
// which keeps a pass over a large plan linear.
func (s *source) advance(offset int) (line int) {
	s.known = s.locate(offset)
	return s.known.line + 1
}

func (s *source) errorf(offset int, format string, args ...any) error {
	p := s.locate(offset)
	return fmt.Errorf("line %d, column %d: %w", p.line+1, p.column+1, fmt.Errorf(format, args...))
}

// parse returns the one JSON value that fills the text from an offset on.
func (s *source) parse(from int) (value, error) {
	from = skipSpace(s.text, from)
	text := s.text[from:]
	end, tooDeep := skipValue(s.text, from)
	if !tooDeep && json.Valid(text) {
		return value{src: s, start: from, end: end}, nil
	}
	var syntax *json.SyntaxError
	// The space makes an error at the end of the text differ from one at its last byte.
	err := json.Unmarshal(append(bytes.Clone(text), ' '), new(json.RawMessage))
	if errors.As(err, &syntax) {
		if at := from + int(syntax.Offset) - 1; !tooDeep || at < end {
			return value{}, s.explain(from, at, syntax)
		}
	}
	return value{}, s.errorf(end, "lists and objects are nested more than %d deep", MaxDepth)
}

// parseNode returns a node's JSON value.
func parseNode(data []byte) (value, error) {
	s, err := newSource(data)
	if err != nil {
		return value{}, err
	}
	if !utf8.Valid(s.text) {
		return value{}, s.errorf(firstInvalid(s.text), "the text is not UTF-8")
	}
	return s.parse(0)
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

package jsondoc

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// TwoDocumentsError is the error for a second JSON object after the first.
type TwoDocumentsError struct{ FirstLine, SecondLine int }

func (e *TwoDocumentsError) Error() string {
	return fmt.Sprintf("there are two JSON objects, starting on lines %d and %d; keep one", e.FirstLine, e.SecondLine)
}

// explain turns a syntax error at an offset, in the value that starts at from,
// into the mistake that people most often make there.
func (s *Source) explain(from, at int, syntax *json.SyntaxError) error {
	if at >= len(s.text) {
		return s.Errorf(len(s.text), "the JSON ends early: it was cut off, or lacks a closing bracket or quote")
	}
	var (
		r, size = utf8.DecodeRune(s.text[at:])
		rest    = bytes.TrimPrefix(s.text[at:], []byte(byteOrderMark))
		before  = bytes.TrimRight(s.text[from:at], whitespace)
		during  = func(state string) bool { return strings.Contains(syntax.Error(), state) }
		cause   string
	)
	switch {
	case len(before) > 0 && !bytes.ContainsAny(before[:1], "{["):
		return s.notJSON(from)
	case during("in string") && (r == '\n' || r == '\r'):
		cause = "a line ends inside quotes: a closing quote is missing, or a long line was wrapped"
	case during("in string"), during("escape"):
		cause = "a backslash or control character inside quotes must be escaped"
	case (r == ']' || r == '}') && bytes.HasSuffix(before, []byte(",")):
		at, cause = from+len(before)-1, "JSON allows no trailing comma; remove it"
	case r == '/' || r == '#':
		cause = "JSON allows no comments; remove this one"
	case r == '\'':
		cause = `JSON allows no single quotes; use "`
	case strings.ContainsRune("“”„‟‘’«»", r):
		cause = `this is a curly quote, as word processors and web pages make them; use "`
	case r == '`':
		cause = "this backtick is not JSON; remove the Markdown around the text"
	case r == '\\':
		cause = "a backslash stands outside quotes, probably left over from escaping for a shell"
	case during("after top-level") && bytes.HasPrefix(rest, []byte("{")):
		return s.Errorf(at, "%w", &TwoDocumentsError{s.locate(from).line + 1, s.locate(at).line + 1})
	case r == utf8.RuneError && size == 1:
		cause = "the text is not UTF-8"
	case r != ' ' && !unicode.IsPrint(r) && !isSpace(s.text[at]):
		return s.Errorf(at, "the invisible character %U is not allowed here; remove it, or type a plain space", r)
	case during("after top-level"):
		return s.Errorf(at, "%s follows the end of the JSON; remove it", Excerpt(s.text[at:]))
	case len(before) == 0:
		return s.notJSON(from)
	case during("beginning of object key") && unicode.IsLetter(r):
		cause = "a key needs double quotes around it; a shell may have removed them"
	case unicode.IsDigit(r) && s.text[at-1] == '0':
		cause = "a number cannot start with a zero"
	case during("after array element") || during("after object key:value"):
		return s.Errorf(at, "a comma or the matching bracket is missing before %s", Excerpt(s.text[at:]))
	case during("in literal") || during("beginning of value") && unicode.IsLetter(r):
		at = from + len(bytes.TrimRightFunc(s.text[from:at], unicode.IsLetter))
		word := s.text[at : len(s.text)-len(bytes.TrimLeftFunc(s.text[at:], unicode.IsLetter))]
		return s.Errorf(at, "the bare word %s is not a JSON value; write a number, or text in double quotes", Excerpt(word))
	default:
		return s.Errorf(at, "%s is not valid JSON here", Excerpt(s.text[at:]))
	}
	return s.Errorf(at, "%s", cause)
}

func (s *Source) notJSON(from int) error {
	return s.Errorf(from, "%s is not JSON; it should start with {", Excerpt(s.text[from:]))
}

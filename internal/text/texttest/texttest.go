// Package texttest gives tests a text in all the forms that people save it in.
package texttest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// Encodings returns text in each encoding that Regent reads, by name.
func Encodings(t testing.TB, text string) map[string][]byte {
	forms := map[string][]byte{"UTF-8": []byte(text), "a mark": []byte("\uFEFF" + text), "two marks": []byte("\uFEFF\uFEFF" + text)}
	for name, e := range map[string]encoding.Encoding{
		"UTF-16LE":          unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"unmarked UTF-16LE": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"unmarked UTF-16BE": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"UTF-32LE":          utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
		"UTF-32BE":          utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	} {
		data, err := e.NewEncoder().Bytes([]byte(text))
		require.NoError(t, err)
		forms[name] = data
	}
	return forms
}

// SavedForms returns text as editors, shells and programs save it, by name.
func SavedForms(t testing.TB, text string) map[string][]byte {
	forms := Encodings(t, strings.ReplaceAll(text+"\n", "\n", "\r\n"))
	forms["clean"] = []byte(text)
	forms["final newline"] = []byte(text + "\n")
	forms["CR"] = []byte(strings.ReplaceAll(text+"\n", "\n", "\r"))
	forms["final NUL"] = []byte(text + "\x00")
	return forms
}

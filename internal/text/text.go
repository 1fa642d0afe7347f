// Package text turns the bytes of a file or stored node into UTF-8. All that
// people may have saved with an editor or a shell is read through it.
package text

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8, without byte order marks at its start. Bytes that
// are in no Unicode encoding stay as they are, for the caller to refuse or ignore.
func Decode(data []byte) []byte {
	decoder := unicode.BOMOverride(transform.Nop)
	// docs/format.md also promises UTF-32, and UTF-16 that has no mark. The zero in
	// the first character, which is ASCII in JSON, gives the byte order of that.
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")), bytes.HasPrefix(data, []byte("\x00\x00\xfe\xff")):
		decoder = utf32.UTF32(utf32.BigEndian, utf32.UseBOM).NewDecoder()
	case len(data) >= 4 && data[0] != 0 && data[1] == 0:
		decoder = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	case len(data) >= 4 && data[0] == 0 && data[1] != 0:
		decoder = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	}
	decoded, _, _ := transform.Bytes(decoder, data) // These decoders replace what is invalid, and never fail.
	return bytes.TrimLeft(decoded, "\uFEFF")
}

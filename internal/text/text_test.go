package text_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/internal/text"
	"github.com/regent/regent/internal/text/texttest"
)

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	const want = "{\"é\":\"😀\"}\r\n"
	for name, data := range texttest.Encodings(t, want) {
		assert.Equal(t, want, string(text.Decode(data)), name)
	}
}

func TestOtherBytesAreNotGuessedAt(t *testing.T) {
	for data, want := range map[string]string{"": "", "7": "7", "caf\xe9": "caf\xe9", "\uFEFFcaf\xe9": "caf\xe9", "\xff\xfea\x00b": "a\uFFFD"} {
		assert.Equal(t, want, string(text.Decode([]byte(data))), "%q", data)
	}
}

package texttest

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// RequirePrintable fails if a message could do more in a terminal than show.
func RequirePrintable(t testing.TB, err error) {
	if err != nil {
		require.True(t, utf8.ValidString(err.Error()), "%q", err)
		require.False(t, strings.ContainsFunc(err.Error(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }), "%q", err)
	}
}

package cli

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent/coord"
)

var soundURLs = map[string]string{
	"zk://a:2181":                "zk://a:2181",
	"etcd://a:1,b:2/x/y":         "etcd://a:1,b:2/x/y",
	"a:2181,b:2181/kafka":        "zk://a:2181,b:2181/kafka",
	"localhost":                  "zk://localhost",
	" ZK://a:1, b:2/orders/\r\n": "zk://a:1,b:2/orders",
	"zk://a:1/":                  "zk://a:1",
	"etcd://[::1]:2379,[::2]/r":  "etcd://[::1]:2379,[::2]/r",
	"zk://[fe80::1%eth0]:2181":   "zk://[fe80::1%eth0]:2181",
	"zk://zk_1.internal.:2181/é": "zk://zk_1.internal.:2181/é",
}

var wrongURLs = map[string]string{
	"":                       "has no host",
	"zk://":                  "has no host",
	"zk:///root":             "has no host",
	"zk://a:1,":              "server 2",
	"zk://a:0":               "port",
	"zk://a:65536":           "port",
	"zk://a:":                "port",
	"zk:/a:2181":             "port",
	"zk://::1:2181":          "brackets",
	"zk://a b:1":             "neither a name",
	"://a:1":                 "scheme",
	"zk//a:2181":             "empty name",
	"zk://a:1//":             "empty name",
	"zk://a:1/x/../y":        "cannot be . or ..",
	"zk://a:1/x,b:2/x":       "root once",
	"etcd://a:1,etcd://b:2":  "port",
	"zk://me:hunter2@a:1":    "no credentials",
	"zk://me:a/hunter2@a:1":  "no credentials",
	"zk://me:hunter2":        "port",
	"zk://a:1/?pass=hunter2": "no credentials",
}

func TestStoreURL(t *testing.T) {
	for raw, want := range soundURLs {
		u, err := parseStoreURL(raw)
		if assert.NoError(t, err, raw) {
			assert.Equal(t, want, u.String())
		}
	}
	for raw, cause := range wrongURLs {
		_, err := parseStoreURL(raw)
		if assert.ErrorContains(t, err, cause, raw) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

// withDatabase opens nothing: it is for parsing.
var withDatabase = Config{Databases: map[string]Opener{"pg": func(StoreConfig) (*coord.Store, error) { return nil, coord.ErrInvalid }}}

func TestDatabaseURL(t *testing.T) {
	for raw, want := range map[string]struct{ shown, passedOn, root string }{
		"pg://": {"pg://", "pg://", "/"},
		" PG://me:hunter2@a:1,[::1]/db?root=/x/\n": {"pg://a:1,[::1]/db?root=/x", "pg://me:hunter2@a:1,[::1]/db", "/x"},
		"pg:///db?host=/run/pg&root=%2Fa%20b%26c+&password=hunter2@": {
			"pg:///db?root=/a%20b%26c%2B", "pg:///db?host=/run/pg&password=hunter2@", "/a b&c+",
		},
		"pg://me:hunter2?@a?sslmode=require": {"pg://a", "pg://me:hunter2?@a?sslmode=require", "/"},
	} {
		u, err := withDatabase.parseURL(raw)
		require.NoError(t, err, raw)
		assert.Equal(t, want, struct{ shown, passedOn, root string }{u.String(), u.database.Secret(), u.root})
		again, err := withDatabase.parseURL(u.secret())
		require.NoError(t, err, raw)
		assert.Equal(t, u, again)
	}
	for raw, cause := range map[string]string{
		"pg://me:hunter2":                  "not HOST or HOST:PORT",
		"pg://me:1/hunter2@a/db":           "write @ as %40",
		"pg://me:x@hunter2@a/db":           "write @ as %40",
		"pg://a:1?password=x@hunter2":      "write @ as %40",
		"pg://me:1/x?hunter2@a/db?a=b":     "NAME=VALUE",
		"pg://a/db?password=x&hunter2":     "NAME=VALUE",
		"pg://me:hunter2%@a/db":            "% as %25",
		"pg://me:hunter2 x@a/db":           "a space as %20",
		"pg://me:hunter2@a/db/orders":      "?root=/orders",
		"pg://me:hunter2@a/db?root=orders": "must start with /",
		"other://me:hunter2@a/db":          "no credentials",
	} {
		_, err := withDatabase.parseURL(raw)
		if assert.ErrorContains(t, err, cause, raw) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func FuzzStoreURL(f *testing.F) {
	for _, seeds := range []map[string]string{soundURLs, wrongURLs} {
		for raw := range seeds {
			f.Add(raw)
		}
	}
	f.Fuzz(func(t *testing.T, raw string) {
		u, err := parseStoreURL(raw)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		require.NotEmpty(t, u.servers)
		require.NoError(t, coord.ValidatePath(u.root))
		again, err := parseStoreURL(u.String())
		require.NoError(t, err)
		require.Equal(t, u, again)
	})
}

func FuzzOutputIsInert(f *testing.F) {
	for _, seed := range []string{"plain é", "\x1b]0;title\a", "\u009b2J", "\x9b2J", "a\rb\nc", "\u202egnp.exe", "\x7f", "\U000e0001"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var out strings.Builder
		p := newPrinter(&out)
		p.linef("%s", text)
		require.NoError(t, p.json(text))
		require.NoError(t, p.flush())
		lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
		require.Len(t, lines, 2)
		for _, line := range lines {
			require.True(t, utf8.ValidString(line))
			require.Equal(t, -1, strings.IndexFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }), "%q", line)
		}
		var decoded string
		require.NoError(t, json.Unmarshal([]byte(lines[1]), &decoded))
		if utf8.ValidString(text) {
			require.Equal(t, text, decoded)
		}
	})
}

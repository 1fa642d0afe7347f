package layout

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/regent/regent/cluster"
)

// marshal encodes one of this package's own structs, which cannot fail.
func marshal(v any) []byte {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func appendString(out []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return append(out, marshal(s)...)
		}
	}
	return append(append(append(out, '"'), s...), '"')
}

func appendInt[N ~int32 | ~int](out []byte, prefix string, n N) []byte {
	return strconv.AppendInt(append(out, prefix...), int64(n), 10)
}

func appendIDs(out []byte, prefix string, ids []cluster.BrokerID) []byte {
	out = append(append(out, prefix...), '[')
	separator := ""
	for _, id := range ids {
		out, separator = appendInt(out, separator, id), ","
	}
	return append(out, ']')
}

// closeObject ends an object that has at least one member.
func closeObject(out []byte, extra Extra) []byte {
	if extra != "" {
		out = append(append(out, ','), extra...)
	}
	return append(out, '}')
}

package layout

import (
	"encoding/json"
	"math"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
)

// Extra holds the members of a node that this version does not know, as JSON
// without the braces, so that a rewrite keeps them. It is "" if there are none.
type Extra string

// withMembers adds to an object that has at least one member.
func withMembers(object []byte, extra Extra) []byte {
	if extra == "" {
		return object
	}
	return append(append(append(object[:len(object)-1], ','), extra...), '}')
}

// result returns what was decoded, or nothing but the error.
func result[T any](decoded T, err error) (T, error) {
	if err != nil {
		var zero T
		return zero, err
	}
	return decoded, nil
}

// These are numbers with a range. Each may be written in quotes, or end in ".0".
type (
	integer      int32
	natural      int32
	bit          int32
	brokerOrNone int32
	portOrNone   int32
	long         int64
	longOrNone   int64
)

func (n *natural) UnmarshalJSON(data []byte) error { return setNumber(n, data, 0, math.MaxInt32) }
func (n *integer) UnmarshalJSON(data []byte) error {
	return setNumber(n, data, math.MinInt32, math.MaxInt32)
}
func (n *bit) UnmarshalJSON(data []byte) error          { return setNumber(n, data, 0, 1) }
func (n *brokerOrNone) UnmarshalJSON(data []byte) error { return setNumber(n, data, -1, math.MaxInt32) }
func (n *portOrNone) UnmarshalJSON(data []byte) error   { return setNumber(n, data, -1, math.MaxUint16) }
func (n *longOrNone) UnmarshalJSON(data []byte) error   { return setNumber(n, data, -1, math.MaxInt64) }
func (n *long) UnmarshalJSON(data []byte) error {
	return setNumber(n, data, math.MinInt64, math.MaxInt64)
}

func setNumber[N ~int32 | ~int64](into *N, data []byte, low, high int64) error {
	n, err := jsondoc.Integer(data, low, high)
	*into = N(n)
	return err
}

// flag is a boolean that may be written in quotes.
type flag bool

func (f *flag) UnmarshalJSON(data []byte) error {
	text := jsondoc.Unquote(data)
	if text != "true" && text != "false" {
		return &jsondoc.KindError{Want: "true or false", Found: data}
	}
	*f = text == "true"
	return nil
}

// timestamp is a time in RFC 3339, or "" for none.
type timestamp time.Time

func (t *timestamp) UnmarshalJSON(data []byte) error {
	if text := jsondoc.Unquote(data); text != "" && (*time.Time)(t).UnmarshalText([]byte(text)) != nil {
		return &jsondoc.KindError{Want: "a time like 2006-01-02T15:04:05Z", Found: data}
	}
	return nil
}

// brokerList is a valid list of replicas. An empty one is read as nil.
type brokerList []cluster.BrokerID

func (l *brokerList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && !isNull(data) {
		return &jsondoc.KindError{Want: "a list in [ ]", Found: data}
	}
	var ids []natural
	if err := json.Unmarshal(data, &ids); err != nil || len(ids) == 0 {
		return err
	}
	*l = make(brokerList, len(ids))
	for i, id := range ids {
		(*l)[i] = cluster.BrokerID(id)
	}
	return cluster.ValidateReplicas(*l)
}

func isNull(data []byte) bool { return string(data) == "null" }

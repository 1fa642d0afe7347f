package kafkawire

import (
	"cmp"
	"encoding/binary"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// maxMessage keeps an error's text well inside Kafka's limit on strings.
const maxMessage = 8 << 10

var errNoResult = cluster.ErrUnknown.Errorf("the response has no result for this entry")

func codeOf(err error) int16 {
	if err == nil {
		return 0
	}
	return int16(cmp.Or(cluster.CodeOf(err), cluster.ErrUnknown))
}

func messageOf(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	if len(text) > maxMessage {
		text = strings.ToValidUTF8(text[:maxMessage], "") + "..."
	}
	return &text
}

// errorFrom is the inverse of codeOf and messageOf.
func errorFrom(number int16, message *string) error {
	code := cluster.Code(number)
	switch {
	case code == 0:
		return nil
	case orEmpty(message) == "" || *message == code.Error():
		return code
	}
	return code.Errorf("%s", *message)
}

func setRefusal(tags *kmsg.Tags, err error) {
	tags.Set(tagRefusal, append(kbin.AppendInt16(nil, codeOf(err)), *messageOf(err)...))
}

func refusalIn(tags *kmsg.Tags) error {
	data, _ := tag(tags, tagRefusal)
	if len(data) < 2 {
		return nil
	}
	return errorFrom(int16(binary.BigEndian.Uint16(data)), new(string(data[2:])))
}

// entryCode is for an entry that has a code but no message. Any text of err's own
// goes into the tags.
func entryCode(tags *kmsg.Tags, err error) int16 {
	if _, bare := err.(cluster.Code); err != nil && !bare { //nolint:errorlint // a wrapped code has its own text
		setRefusal(tags, err)
	}
	return codeOf(err)
}

// entryError is the inverse of entryCode.
func entryError(tags *kmsg.Tags, code int16) error {
	if code == 0 {
		return nil
	}
	return first(refusalIn(tags), errorFrom(code, nil))
}

// first returns the first error that is not nil.
func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// invalid turns a failure to decode part of a request into its refusal.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return cluster.ErrInvalidRequest.Errorf("%v", err)
}

// notController undoes Kafka's way of refusing a whole request on each entry.
func notController[T any](results []T, errOf func(T) error) (err error) {
	for _, r := range results {
		if err = errOf(r); cluster.CodeOf(err) != cluster.ErrNotController {
			return nil
		}
	}
	return err
}

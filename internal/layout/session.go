package layout

import (
	"bytes"
	"fmt"
	"time"

	"github.com/regent/regent/internal/jsondoc"
)

// WithSessionTimeout adds its session's timeout to what [EncodeBroker] returned,
// so that a newcomer with the same id knows how long a dead one can linger.
func WithSessionTimeout(registration []byte, timeout time.Duration) []byte {
	open := bytes.Clone(bytes.TrimSuffix(registration, []byte("}")))
	return fmt.Appendf(open, `,"regent_session_timeout_ms":%d}`, timeout.Milliseconds())
}

// SessionTimeout returns the timeout that a registration states, if it does.
func SessionTimeout(registration []byte) (timeout time.Duration, stated bool) {
	var node struct {
		Millis natural `json:"regent_session_timeout_ms"`
	}
	if _, err := jsondoc.Unmarshal(registration, jsondoc.AnyVersion, &node); err != nil {
		return 0, false
	}
	return time.Duration(node.Millis) * time.Millisecond, node.Millis > 0
}

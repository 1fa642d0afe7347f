package layout

import (
	"bytes"
	"fmt"
	"time"
)

// WithSessionTimeout adds its session's timeout to what [EncodeBroker] returned,
// so that a newcomer with the same id knows how long a dead one can linger.
func WithSessionTimeout(registration []byte, timeout time.Duration) []byte {
	open := bytes.Clone(bytes.TrimSuffix(registration, []byte("}")))
	return fmt.Appendf(open, `,"regent_session_timeout_ms":%d}`, timeout.Milliseconds())
}

// SessionTimeout returns the timeout that a registration states, if it does.
func SessionTimeout(registration []byte) (timeout time.Duration, stated bool) {
	var r reader
	millis := r.int32(r.node(registration).get("regent_session_timeout_ms"), 0)
	if r.err != nil || millis == 0 {
		return 0, false
	}
	return time.Duration(millis) * time.Millisecond, true
}

package layout

import (
	"bytes"
	"encoding/json"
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
	var fields struct {
		Millis int32 `json:"regent_session_timeout_ms"`
	}
	if err := json.Unmarshal(registration, &fields); err != nil || fields.Millis <= 0 {
		return 0, false
	}
	return time.Duration(fields.Millis) * time.Millisecond, true
}

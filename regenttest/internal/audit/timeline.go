package audit

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Timeline records what happens in a run. Few are ever read, so entries are
// formatted only then, and their arguments must not change.
type Timeline struct {
	began time.Time

	mu      sync.Mutex
	entries []entry
}

type entry struct {
	at   time.Duration
	text func() string
}

func (t *Timeline) add(text func() string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = append(t.entries, entry{time.Since(t.began), text})
}

// Notef adds an entry.
func (t *Timeline) Notef(format string, args ...any) {
	t.add(func() string { return fmt.Sprintf(format, args...) })
}

// String has a line for each entry, with its time in seconds.
func (t *Timeline) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var out strings.Builder
	for _, e := range t.entries {
		fmt.Fprintf(&out, "%11.6f %s\n", e.at.Seconds(), e.text())
	}
	return out.String()
}

// Logger returns a logger that writes to the timeline.
func (t *Timeline) Logger() hclog.Logger { return logger{Logger: hclog.NewNullLogger(), timeline: t} }

type logger struct {
	hclog.Logger
	timeline *Timeline
	name     string
	with     []any
}

func (l logger) Named(name string) hclog.Logger {
	l.name += " " + name
	return l
}

func (l logger) With(args ...any) hclog.Logger {
	l.with = slices.Concat(l.with, args)
	return l
}

func (l logger) Info(msg string, args ...any) {
	l.timeline.add(func() string { return fmt.Sprintf("log  %s: %s %v", l.name, msg, slices.Concat(l.with, args)) })
}

func (l logger) Warn(msg string, args ...any)  { l.Info(msg, args...) }
func (l logger) Error(msg string, args ...any) { l.Info(msg, args...) }

func (l logger) Log(level hclog.Level, msg string, args ...any) {
	if level >= hclog.Info {
		l.Info(msg, args...)
	}
}

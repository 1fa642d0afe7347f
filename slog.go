package regent

import (
	"context"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// LogTo returns a logger that writes to a log/slog one, for [Config.Logger] or a client's. The
// attribute "component" names the part of the node that logs.
func LogTo(to *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(slogSink{to})
	return logger
}

type slogSink struct{ to *slog.Logger }

func (s slogSink) Accept(name string, level hclog.Level, message string, args ...any) {
	if name != "" {
		args = append([]any{"component", name}, args...)
	}
	// Both count their levels from Info, in steps of their own.
	s.to.Log(context.Background(), slog.Level(level-hclog.Info)*(slog.LevelWarn-slog.LevelInfo), message, args...)
}

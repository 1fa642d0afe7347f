package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// failure marks an error of the work itself. Any other is one of usage.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// usageError is wrong usage that only the command could find.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// listError is the one kind of error that takes several lines.
type listError struct {
	summary string
	items   []string
}

func (e listError) Error() string { return e.summary }

// These find credentials in a URL that was given in the wrong place, and that an
// error would otherwise repeat.
var (
	userInfo          = regexp.MustCompile(`://\S*@`)
	passwordParameter = regexp.MustCompile(`([?&](?:ssl)?password=)[^\s"]*`)
)

func (a *app) printError(err error, hint string) {
	text := strings.Join(strings.FieldsFunc(err.Error(), func(r rune) bool { return r == '\n' }), "; ")
	// After the real cause, this only says that the retrying has ended.
	text = strings.ReplaceAll(text, " ("+context.DeadlineExceeded.Error()+")", "")
	text = passwordParameter.ReplaceAllString(text, "$1...")
	a.progressf("regent: %s%s", userInfo.ReplaceAllString(text, "://...@"), hint)
	var list listError
	if errors.As(err, &list) {
		for _, item := range list.items {
			a.progressf("  %s", item)
		}
	}
}

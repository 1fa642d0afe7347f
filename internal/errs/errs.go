// Package errs has what package errors lacks.
package errs

import (
	"errors"
	"slices"
)

// IsAny reports whether err matches one of the targets.
func IsAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

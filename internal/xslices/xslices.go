// Package xslices has what package slices lacks.
package xslices

// Map converts each item of a list.
func Map[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = convert(item)
	}
	return to
}

package conformance

import (
	"errors"
	"fmt"
	"strings"

	"github.com/regent/regent/coord"
)

// show words a value for a failure. What came from the store is quoted or cut short.
func show(v any) string {
	switch v := v.(type) {
	case nil:
		return "success"
	case coord.Node:
		return showNode(v)
	case []string:
		return showPaths(v)
	case error:
		if refusal, ok := errors.AsType[*coord.OpError](v); ok {
			return fmt.Sprintf("operation %d refused: %v", refusal.Index, refusal.Err)
		}
	}
	return fmt.Sprint(v)
}

func showNode(n coord.Node) string {
	if !n.Exists {
		return "missing"
	}
	return fmt.Sprintf("%s (version %d, stamp %d, owner %#x)", showData(n.Data), n.Version, n.Created, n.Owner)
}

func showData(data []byte) string {
	const most = 24
	if len(data) > most {
		return fmt.Sprintf("%q... (%d bytes)", data[:most], len(data))
	}
	return fmt.Sprintf("%q", data)
}

func showPath(path string) string { return fmt.Sprintf("%.80q", path) }

func showPaths(paths []string) string { return showSome(paths, showPath) }

func showOps(ops []coord.Op) string {
	return showSome(ops, func(op coord.Op) string {
		if len(op.Data) == 0 {
			return fmt.Sprintf("%.120s", op)
		}
		return fmt.Sprintf("%.120s = %s", op, showData(op.Data))
	})
}

func showSome[T any](items []T, word func(T) string) string {
	const most = 8
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, word(item))
	}
	if len(items) > most {
		words = append(words, fmt.Sprintf("and %d more", len(items)-most))
	}
	return "[" + strings.Join(words, "; ") + "]"
}

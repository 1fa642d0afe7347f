package coord

import (
	"fmt"
	"strconv"
	"strings"
)

const maxPathBytes = 4096

// ValidatePath returns an error matching [ErrInvalid] unless path is "/" or a
// series of "/name" of at most 4,096 bytes. The rules for a name are
// ZooKeeper's, on every backend: it is UTF-8, is not "." or "..", and has no
// control characters, nothing from the private use area and nothing from
// U+FFF0 up, which rules out most emoji.
func ValidatePath(path string) error {
	if fault := pathFault(path); fault != "" {
		return fmt.Errorf("%w path %.200q: %s", ErrInvalid, path, fault)
	}
	return nil
}

func pathFault(path string) string {
	switch {
	case path == "/":
		return ""
	case !strings.HasPrefix(path, "/"):
		return "it must start with /"
	case len(path) > maxPathBytes:
		return fmt.Sprintf("it is longer than %d bytes", maxPathBytes)
	}
	for name := range strings.SplitSeq(path[1:], "/") {
		switch name {
		case "":
			return "it has an empty name"
		case ".", "..":
			return "a name cannot be . or .."
		}
	}
	for _, r := range path { // bytes that are not UTF-8 come as U+FFFD
		if r < 0x20 || (r >= 0x7f && r <= 0x9f) || (r >= 0xd800 && r <= 0xf8ff) || r >= 0xfff0 {
			return fmt.Sprintf("the character %U is not allowed", r)
		}
	}
	return ""
}

// SplitPath returns the parent and the last name of a valid path, or of the
// prefix of a sequential node. For "/" it returns "/" and "".
func SplitPath(path string) (parent, name string) {
	i := strings.LastIndexByte(path, '/')
	if i <= 0 {
		return "/", path[i+1:]
	}
	return path[:i], path[i+1:]
}

func childPath(parent, name string) string {
	return strings.TrimSuffix(parent, "/") + "/" + name
}

// showPath makes any path safe to print.
func showPath(path string) string {
	if pathFault(path) == "" && !strings.ContainsFunc(path, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return path
	}
	return fmt.Sprintf("%.200q", path)
}

package etcd

import (
	"strings"

	"github.com/regent/regent/coord"
)

// span is a range of keys, or one key if end is empty.
type span struct{ key, end string }

func nodeKey(path string) string {
	parent, name := coord.SplitPath(path)
	return parent + "\x00" + name
}

// nodePath is the inverse of nodeKey.
func nodePath(key string) string {
	parent, name, _ := strings.Cut(key, "\x00")
	return strings.TrimSuffix(parent, "/") + "/" + name
}

func sequenceKey(path string) string { return nodeKey(path) + "\x00" }

func isSequenceKey(key string) bool { return strings.HasSuffix(key, "\x00") }

// nodeSpan covers a node's key and its sequence key.
func nodeSpan(path string) span {
	key := nodeKey(path)
	return span{key, key + "\x01"}
}

// childSpan covers the nodeSpan of each child.
func childSpan(path string) span { return span{path + "\x00", path + "\x01"} }

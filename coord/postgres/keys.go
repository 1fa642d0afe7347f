package postgres

import (
	"crypto/sha256"
	"encoding/hex"

	"github.com/regent/regent/coord"
)

const (
	hashBytes = 16
	// tagBytes is how much of a path's hash a notification carries. Two paths with
	// the same tag only fire each other's watches for nothing.
	tagBytes = 6
)

// hash is schema.sql's regent_hash.
func hash(path string) []byte {
	sum := sha256.Sum256([]byte(path))
	return sum[:hashBytes]
}

// key is the hash of a node's parent followed by its own, so that a node's
// children are one range of the index.
type key []byte

func keyOf(path string) key {
	parent, _ := coord.SplitPath(path)
	if path == "/" {
		parent = ""
	}
	return append(append(make(key, 0, 2*hashBytes), hash(parent)...), hash(path)...)
}

func (k key) parentHash() []byte { return k[:hashBytes] }

func (k key) ownHash() []byte { return k[hashBytes:] }

func tagOf(pathHash []byte) string { return hex.EncodeToString(pathHash[:tagBytes]) }

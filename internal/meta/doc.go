// Package meta describes a cluster's stored state as plain values, with no word
// of paths, encodings or the store. The controller's core asks for reads and
// writes in these terms, and package metastore carries them out.
package meta

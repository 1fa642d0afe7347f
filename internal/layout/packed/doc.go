// Package packed is the compact layout, in which many partitions share a node.
// docs/format.md describes the bytes. There are four kinds of node:
//
//   - A page holds the assignments and states of about 200 partitions, of any topics.
//   - An index lists the topics in a range of names, and the pages of each.
//   - A table has the generation and checksum of 128 pages.
//   - The manifest has those of every index and table.
//
// Each transaction raises the generation, and writes the manifest with whatever it
// changes. So one ISR change writes a page, a table and the manifest, and no node can be
// lost or set back unnoticed. Pages say which topics they hold, so any one of the other
// nodes can be rebuilt from them.
//
// An [Image] is the whole layout in memory, which a [Writer] changes. [Read] gets some
// topics without the rest. The package reaches the store only through what it is given.
package packed

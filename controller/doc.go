// Package controller runs for controller and, while it is the active one, keeps the
// cluster in repair. Programs start one through package regent, and need this package
// only for [Options] and [Stats].
//
// The package holds the election and a thin loop. The loop gives events to a pure core,
// carries out the reads and writes that the core asks for, and hands what was stored to a
// publisher, which tells the nodes. docs/architecture.md follows a failover through them.
package controller

// Package controller runs for the office of controller and, while it holds it,
// keeps the cluster in repair. Programs start one through package regent, and
// need this package only for [Options] and [Stats].
//
// One goroutine takes events in order and alone touches the context, which is
// the controller's copy of the cluster. Each event goes the same way: package
// fsm decides from the context, the decisions are stored in fenced and
// version-checked batches, and only then are the brokers told, each through a
// channel of its own that holds the latest state still to send.
//
// Nothing is kept that the store does not hold, so a controller can die between
// any two writes and the next one finishes its work.
package controller

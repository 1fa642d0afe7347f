// Package fsm holds every decision that the controller makes: the partition and
// replica state machines, who leads, what the ISR becomes, where replicas go and
// when a move is finished.
//
// It is pure. It does no I/O, reads no clock, starts no goroutine and never
// changes its arguments, so the same input always gives the same decision.
// Programs that embed Regent need it only for [PlacementPolicy] and
// [LeaderPolicy], whose proposals it checks.
package fsm

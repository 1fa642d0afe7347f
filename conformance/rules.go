package conformance

import "time"

// pace says what else may run beside a check.
type pace int

const (
	busy    pace = iota // works all the time
	heavy               // works so hard that it would starve short sessions, and runs after those
	waiting             // mostly waits for a clock
	lasting             // waits for up to a minute, beside all of the above
	quiet               // waits, and in the full suite runs alone, where no other traffic can help the backend
	alone               // breaks the whole store
)

type check struct {
	rule     int
	title    string
	name     string
	pace     pace
	run      func(*trial)
	needs    []need
	fullOnly bool // the quick suite leaves it out
	parts    bool // it takes the Partition hooks, which a harness need not have
}

func (c check) result(status Status) Result {
	return Result{Rule: c.rule, Title: c.title, Check: c.name, Status: status}
}

func (c check) notRun(reason string) Result {
	result := c.result(NotRun)
	result.Reason = reason
	return result
}

// allChecks lists the rules of docs/contract.md with their checks. Users cite the numbers, so a
// new rule goes at the end.
func allChecks() (all []check) {
	by := func(name string, p pace, run func(*trial), needs ...need) check {
		return check{name: name, pace: p, run: run, needs: needs}
	}
	full := func(name string, p pace, run func(*trial), needs ...need) check {
		return check{name: name, pace: p, run: run, needs: needs, fullOnly: true}
	}
	parted := func(name string, run func(*trial)) check {
		return check{name: name, pace: alone, run: run, parts: true}
	}
	rule := func(number int, title string, checks ...check) {
		for _, c := range checks {
			c.rule, c.title = number, title
			all = append(all, c)
		}
	}

	rule(1, "Paths",
		by("invalid paths", busy, invalidPaths),
		by("odd names", busy, oddNames),
		by("longest paths", heavy, longestPaths))
	rule(2, "Roots",
		by("roots keep apart", busy, rootsKeepApart),
		by("top of the store", alone, topOfTheStore, needLink))
	rule(3, "Values",
		by("empty and odd values", busy, oddValues),
		by("largest value", busy, largestValue),
		by("slices are the caller's", busy, slicesAreTheCallers))
	rule(4, "Versions",
		by("versions count writes", busy, versionsCountWrites),
		by("delete then create", busy, deleteThenCreate))
	rule(5, "Creation stamps",
		by("stamps grow", busy, stampsGrow),
		by("stamps under contention", heavy, stampsUnderContention))
	rule(6, "Parents and children",
		by("tree shape", busy, treeShape),
		by("delete races create", busy, deleteRacesCreate))
	rule(7, "Ephemerals",
		by("owner survives writes", busy, ownerSurvivesWrites),
		by("path taken over", busy, ownerEnds(byClose)),
		by("owner crashes", waiting, ownerEnds(byTimeout)),
		by("owner is revoked", waiting, ownerEnds(byRevoke), needExpire),
		full("many ephemerals", heavy, manyEphemerals))
	rule(8, "Sequence numbers",
		by("numbers grow", busy, numbersGrow),
		by("numbers under contention", busy, numbersUnderContention),
		by("taken names", busy, numbersSkipTakenNames))

	rule(9, "Reads",
		by("direct children", busy, directChildren),
		by("many nodes", busy, manyNodes),
		full("large reply", heavy, largeReply),
		full("largest reads", heavy, largestReads))
	rule(10, "Fresh reads",
		by("own and earlier writes", busy, ownAndEarlierWrites),
		by("fresh at every size", heavy, freshAtEverySize),
		full("reads never go back", heavy, readsNeverGoBack),
		by("overlapping reads", busy, overlappingReads),
		by("reads across reconnects", waiting, readsAcrossReconnects, needLink))

	rule(11, "Atomicity",
		by("refusal leaves nothing", busy, refusalLeavesNothing),
		by("no half is seen", heavy, noHalfIsSeen),
		full("lists are whole", heavy, listsAreWhole))
	rule(12, "Steps",
		by("steps see each other", busy, stepsSeeEachOther),
		by("one write per path", busy, oneWritePerPath))
	rule(13, "Blame",
		by("first failure and cause", busy, firstFailureAndCause),
		full("long refusals", heavy, longRefusals))
	rule(14, "Limits",
		by("up to the limits", heavy, upToTheLimits),
		full("long paths up to the limits", heavy, longPathsUpToTheLimits),
		by("past the limits", busy, pastTheLimits))
	rule(15, "Same as the reference",
		by("random sequences", heavy, randomSequences))
	rule(16, "One order",
		by("linearizable", busy, linearizableWhenCalm),
		by("linearizable under faults", waiting, linearizableUnderFaults, needLink),
		by("refusals are fresh", busy, refusalsAreFresh),
		full("racing pairs", heavy, racingPairs))
	rule(17, "Durability",
		by("writes survive a crash", alone, writesSurviveCrash, needRestart),
		by("writes survive a failover", alone, writesSurviveFailover, needFailover),
		full("quiet restart", alone, quietRestart, needRestart),
		full("quiet failover", alone, quietFailover, needFailover))

	rule(18, "Three outcomes",
		by("lost reply", waiting, lostReply, needLink),
		full("wait cut short", waiting, waitCutShort, needLink),
		by("write while cut off", waiting, writeWhileCutOff, needLink))
	rule(19, "Settling",
		by("late request", waiting, lateRequest, needLink),
		by("abandoned request", waiting, abandonedRequest, needLink),
		full("settle after a failure", waiting, settleAfterFailure, needLink),
		by("settle beside writes", busy, settleBesideWrites))

	rule(20, "Watches",
		by("node watch", busy, nodeWatch),
		by("children watch", busy, childrenWatch),
		by("every change", busy, everyChange),
		by("sequential node", busy, sequentialIsReported),
		full("watches on odd names", busy, oddNamesAreReported),
		by("owner closes", busy, endIsReported(byClose)),
		by("owner times out", quiet, endIsReported(byTimeout)),
		full("owner is revoked", waiting, endIsReported(byRevoke), needExpire),
		by("armed on return", busy, armedOnReturn),
		full("armed during an outage", waiting, armedDuringOutage, needLink),
		full("many events", heavy, manyEvents),
		full("idle watch lasts", lasting, idleWatchLasts))
	rule(21, "The last change",
		by("bursts", heavy, bursts),
		by("many watches", heavy, manyWatches))
	rule(22, "Watches across outages",
		by("watch across a reconnect", waiting, watchAcrossReconnect, needLink),
		by("watch across many faults", waiting, watchAcrossFaults, needLink),
		full("many watches across a reconnect", heavy, manyWatchesAcrossReconnect, needLink),
		by("watch across compaction", alone, watchAcrossCompaction, needCompact),
		by("watch across a restart", alone, watchAcrossRestart, needRestart))
	rule(23, "The end of a watch",
		by("cancel ends one watch", busy, cancelEndsOneWatch),
		full("stop leaves the others", busy, stopLeavesOthers),
		by("no leak after cancel", busy, noLeakAfterCancel))

	rule(24, "Live sessions",
		by("ids are never reused", busy, idsAreNeverReused),
		by("idle session lives", waiting, idleSessionLives),
		full("busy session lives", heavy, busySessionLives),
		by("session survives a cut", waiting, sessionSurvivesCut, needLink),
		full("session survives a long outage", lasting, sessionSurvivesLongOutage, needLink),
		by("short timeouts are kept", waiting, timeoutIsKept(2*time.Second, 2900*time.Millisecond), needLink),
		full("long timeouts are kept", lasting, timeoutIsKept(18*time.Second, longTimeout, 10*time.Minute), needLink),
		full("overlapping heartbeats", waiting, overlappingHeartbeats, needLink),
		full("stalled client", quiet, stalledClient, needLink))
	rule(25, "Doubt",
		by("heartbeat asks the store", waiting, heartbeatAsksTheStore, needLink),
		by("doubt when cut", waiting, doubtComesFirst(link.Cut), needLink),
		by("doubt when stalled", waiting, doubtComesFirst(link.Stall), needLink),
		by("doubt ends", waiting, doubtEnds, needLink))
	rule(26, "Expiry",
		by("timed out", waiting, timedOut, needLink),
		by("revoked", waiting, revoked, needExpire),
		full("no write after a timeout", waiting, endedWritesNothing(byTimeout), needLink),
		by("no write after revoking", waiting, endedWritesNothing(byRevoke), needExpire),
		full("late write", waiting, lateWrite, needLink),
		by("writes race closing", heavy, writesRaceEnd(byClose)),
		full("writes race revoking", heavy, writesRaceEnd(byRevoke), needExpire),
		full("writes race a timeout", quiet, writesRaceEnd(byTimeout)))
	rule(27, "Restarts",
		by("restart expires nobody", alone, restartExpiresNobody, needRestart))

	rule(28, "The epoch counter",
		by("advance is atomic", busy, advanceIsAtomic),
		by("epochs under contention", busy, epochsUnderContention))
	rule(29, "Fences",
		by("old fence", busy, oldFence),
		by("fence races advance", busy, fenceRacesAdvance))
	rule(30, "Elections",
		by("one winner at a time", busy, oneWinnerAtATime),
		by("successor after a timeout", waiting, successorAfterTimeout),
		by("winner loses the reply", waiting, winnerLosesReply, needLink))

	rule(31, "Contexts",
		by("ended context", busy, endedContext),
		by("silent store", waiting, silentStore, needLink))
	rule(32, "Closing",
		by("close ends the session", busy, closeEndsSession),
		by("end leaves the connection open", busy, endLeavesConnOpen),
		full("end while cut off", waiting, endWhileCutOff, needLink),
		by("close only drops the connection", waiting, closeOnlyDrops),
		by("close on a silent store", waiting, closeOnSilentStore, needLink),
		by("close leaves no goroutine", busy, closeLeavesNoGoroutine),
		full("close while cut off", waiting, closeWhileCutOff, needLink))
	rule(33, "Reaching the store",
		by("one live address", waiting, oneLiveAddress, needLink),
		by("address dies", waiting, sessionMoves(link.Cut), needLink),
		full("address goes silent", lasting, sessionMoves(link.Stall), needLink),
		by("connect keeps trying", waiting, connectKeepsTrying, needLink))
	rule(34, "Denial",
		by("denied is not missing", alone, deniedIsNotMissing, needDeny))
	rule(35, "Partitions",
		parted("leader is parted", serverIsParted(true)),
		parted("follower is parted", serverIsParted(false)))
	return all
}

package conformance

// pace says what else may run beside a check.
type pace int

const (
	busy    pace = iota // works all the time
	waiting             // mostly waits for a clock
	alone               // breaks the whole store
)

type check struct {
	rule  int
	title string
	name  string
	pace  pace
	run   func(*trial)
	needs []need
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
	rule := func(number int, title string, checks ...check) {
		for _, c := range checks {
			c.rule, c.title = number, title
			all = append(all, c)
		}
	}

	rule(1, "Paths",
		by("invalid paths", busy, invalidPaths),
		by("odd names", busy, oddNames))
	rule(2, "Roots",
		by("roots keep apart", busy, rootsKeepApart))
	rule(3, "Values",
		by("empty and odd values", busy, oddValues),
		by("largest value", busy, largestValue))
	rule(4, "Versions",
		by("versions count writes", busy, versionsCountWrites),
		by("delete then create", busy, deleteThenCreate))
	rule(5, "Creation stamps",
		by("stamps grow", busy, stampsGrow))
	rule(6, "Parents and children",
		by("tree shape", busy, treeShape),
		by("delete races create", busy, deleteRacesCreate))
	rule(7, "Ephemerals",
		by("owner survives writes", busy, ownerSurvivesWrites),
		by("path taken over", busy, pathTakenOver),
		by("owner crashes", waiting, ownerCrashes))
	rule(8, "Sequence numbers",
		by("numbers grow", busy, numbersGrow),
		by("numbers under contention", busy, numbersUnderContention))

	rule(9, "Reads",
		by("direct children", busy, directChildren),
		by("many nodes", busy, manyNodes))
	rule(10, "Fresh reads",
		by("own and earlier writes", busy, ownAndEarlierWrites),
		by("reads across reconnects", waiting, readsAcrossReconnects, needLink))

	rule(11, "Atomicity",
		by("refusal leaves nothing", busy, refusalLeavesNothing),
		by("no half is seen", busy, noHalfIsSeen))
	rule(12, "Steps",
		by("steps see each other", busy, stepsSeeEachOther),
		by("one write per path", busy, oneWritePerPath))
	rule(13, "Blame",
		by("first failure and cause", busy, firstFailureAndCause))
	rule(14, "Limits",
		by("up to the limits", busy, upToTheLimits),
		by("past the limits", busy, pastTheLimits))
	rule(15, "Same as the reference",
		by("random sequences", busy, randomSequences))
	rule(16, "One order",
		by("linearizable", busy, linearizableWhenCalm),
		by("linearizable under faults", waiting, linearizableUnderFaults, needLink))
	rule(17, "Durability",
		by("writes survive a crash", alone, writesSurviveCrash, needRestart),
		by("writes survive a failover", alone, writesSurviveFailover, needFailover))

	rule(18, "Three outcomes",
		by("lost reply", waiting, lostReply, needLink),
		by("write while cut off", waiting, writeWhileCutOff, needLink))
	rule(19, "Settling",
		by("late request", waiting, lateRequest, needLink),
		by("abandoned request", waiting, abandonedRequest, needLink),
		by("settle beside writes", busy, settleBesideWrites))

	rule(20, "Watches",
		by("node watch", busy, nodeWatch),
		by("children watch", busy, childrenWatch),
		by("armed on return", busy, armedOnReturn))
	rule(21, "The last change",
		by("bursts", busy, bursts),
		by("many watches", busy, manyWatches))
	rule(22, "Watches across outages",
		by("watch across a reconnect", waiting, watchAcrossReconnect, needLink),
		by("watch across compaction", alone, watchAcrossCompaction, needCompact),
		by("watch across a restart", alone, watchAcrossRestart, needRestart))
	rule(23, "The end of a watch",
		by("cancel ends one watch", busy, cancelEndsOneWatch),
		by("no leak after cancel", busy, noLeakAfterCancel))

	rule(24, "Live sessions",
		by("idle session lives", waiting, idleSessionLives),
		by("session survives a cut", waiting, sessionSurvivesCut, needLink))
	rule(25, "Doubt",
		by("doubt when cut", waiting, doubtComesFirst(link.Cut), needLink),
		by("doubt when stalled", waiting, doubtComesFirst(link.Stall), needLink),
		by("doubt ends", waiting, doubtEnds, needLink))
	rule(26, "Expiry",
		by("timed out", waiting, timedOut, needLink),
		by("revoked", waiting, revoked, needExpire))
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
		by("winner loses the reply", waiting, winnerLosesReply, needLink))

	rule(31, "Contexts",
		by("ended context", busy, endedContext),
		by("silent store", waiting, silentStore, needLink))
	rule(32, "Closing",
		by("close ends the session", busy, closeEndsSession),
		by("close leaves no goroutine", busy, closeLeavesNoGoroutine))
	rule(33, "Reaching the store",
		by("one live address", waiting, oneLiveAddress, needLink),
		by("connect keeps trying", waiting, connectKeepsTrying, needLink))
	rule(34, "Denial",
		by("denied is not missing", alone, deniedIsNotMissing, needDeny))
	return all
}

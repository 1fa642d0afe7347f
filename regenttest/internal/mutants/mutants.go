package main

// mutant is a bug put in on purpose: text that occurs once in a file, and what
// takes its place.
type mutant struct {
	name, file, old, new string
}

// caughtByTests names the package whose tests must catch a bug that the simulation cannot. Its
// pauses hold a node's calls but not its timers, and it does not check what only costs availability.
var caughtByTests = map[string]string{"paused-node-judges": "./internal/detect", "verdict-removes-last-member": "./regenttest"}

var mutants = []mutant{
	{
		"shard-restart-keeps-token", "internal/ownership/ownership.go",
		"case owner.Restarted:", "case false:",
	},
	{
		"shard-lease-not-revoked", "internal/metastore/grants.go",
		"return err != nil || brokers", "return err == nil || brokers",
	},
	{
		"shard-lease-not-awaited", "internal/core/owners.go",
		"o.begin(w, w.p.SingleOwner.Lease)", "o.begin(w, 0)",
	},
	{
		"shard-lease-unconfirmed", "broker/leases.go",
		"if r.tenure.grant != k.grant {", "if r.tenure.grant == nil {",
	},
	{
		"shard-released-early", "broker/releases.go",
		"!r.ready || w.dispatcher.isWorking(r.name())", "!r.ready",
	},
	{
		"no-fence", "internal/metastore/term_commit.go",
		"f.term.Fence().Commit(f.ctx, f.conn, ops...)", "f.conn.Commit(f.ctx, ops...)",
	},
	{
		"tell-before-writing", "internal/core/leaders.go",
		"		l.c.do(write, stored)\n",
		`		for _, s := range write.States {
			var assumed meta.Written
			if s.Over == meta.Present {
				assumed.PartitionEpoch = s.State.PartitionEpoch + 1
			}
			write.Result = append(write.Result, assumed)
		}
		stored()
		l.c.requests.start("write", nil, func(t *task) { l.c.do(write, func() { t.finish(nil, nil) }) })
`,
	},
	{
		"no-broker-epoch-check", "broker/fence.go",
		"case c.BrokerEpoch != brokerEpoch:", "case false:",
	},
	{
		"unknown-outcome-as-refusal", "internal/metastore/term_commit.go",
		"coord.ErrUnknownOutcome); isRefusal(err) {", "coord.ErrUnknownOutcome); unknown || isRefusal(err) {",
	},
	{
		"no-controller-epoch-check", "broker/fence.go",
		"case c.ControllerEpoch < max(controllerEpoch, 1):", "case false:",
	},
	{
		"leader-epoch-not-raised", "fsm/situation.go",
		"next.LeaderEpoch = p.LeaderEpoch + 1", "next.LeaderEpoch = p.LeaderEpoch",
	},
	{
		"always-unclean", "fsm/leader.go",
		"d.Next.Leader == cluster.NoBroker && s.Unclean", "d.Next.Leader == cluster.NoBroker",
	},
	{
		"new-storage-unnoticed", "fsm/leader.go",
		`return s.LostStorage == ""`, "return true",
	},
	{
		"restart-continues-leader-epoch", "fsm/leader.go",
		"if restarted(p.Leader) {", "if false {",
	},
	{
		"stray-deleted-unconfirmed", "broker/strays.go",
		"case suspect.topicGone(stored) || stored.Released:", "case true:",
	},
	{
		"failed-delivery-forgotten", "internal/publish/channel.go",
		"if ch.backlog.putBack(p); ", "if ",
	},
	{
		"proposed-isr-hidden", "broker/replica.go",
		"role.Proposed = r.proposal.ids()", "role.Proposed = nil",
	},
	{
		"verdict-without-witness", "internal/verdict/verdict.go",
		"return witnessed //", "return true //",
	},
	{
		"verdict-removes-last-member", "fsm/leader.go",
		"return member.Up() && member.holdsData(p)", "return member.Up() && member.holdsData(p) && !member.Judged",
	},
	{
		"balancer-ignores-its-pace", "internal/core/pacer.go",
		"|| slices.ContainsFunc(adding, isBusy) ||", "|| slices.ContainsFunc(adding, isBusy) && false ||",
	},
	{
		"balancer-drops-before-copying", "fsm/reassign.go",
		"needed = p.Adding", "needed = nil",
	},
	{
		"paused-node-judges", "internal/detect/line.go",
		"time.Since(began) > 2*tick", "began.IsZero()",
	},
}

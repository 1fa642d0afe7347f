package main

// mutant is a bug put in on purpose: text that occurs once in a file, and what
// takes its place.
type mutant struct {
	name, file, old, new string
}

var mutants = []mutant{
	{
		"no-fence", "controller/store.go",
		"r.term.Fence().Commit(r.ctx, r.session, ops...)", "r.session.Commit(r.ctx, ops...)",
	},
	{
		"tell-before-writing", "controller/decide.go",
		"	refusals, err := r.commitAll(w)\n	if err != nil {\n		return nil, nil, err\n	}\n",
		`	for i := range changes {
		if c := &changes[i]; c.WriteState && c.p.stored {
			before := c.p.state()
			r.takeState(c)
			r.publish()
			c.p.setState(before, c.p.extra)
		}
	}
	refusals, err := r.commitAll(w)
	if err != nil {
		return nil, nil, err
	}
`,
	},
	{
		"no-broker-epoch-check", "broker/fence.go",
		"case c.BrokerEpoch != m.epoch:", "case false:",
	},
	{
		"unknown-outcome-as-refusal", "controller/store.go",
		"!unknown && isRefusal(err)", "unknown || isRefusal(err)",
	},
	{
		"no-controller-epoch-check", "broker/fence.go",
		"case c.ControllerEpoch < max(m.controllerEpoch, 1):", "case false:",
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
		`return standing.LostStorage == ""`, "return true",
	},
	{
		"restart-continues-leader-epoch", "fsm/leader.go",
		"p.Leader != cluster.NoBroker && s.Standing(p.Leader).Restarted", "false",
	},
	{
		"stray-deleted-unconfirmed", "broker/strays.go",
		"case gone || released[suspect]:", "case gone || released[suspect] || readable:",
	},
	{
		"failed-delivery-forgotten", "controller/channel.go",
		"		left.absorb(ch.pending)\n		ch.pending = left\n", "",
	},
	{
		"proposed-isr-hidden", "broker/replica.go",
		"role.Proposed = r.proposal.ids()", "role.Proposed = nil",
	},
}

// Package planning runs the balancer's planner outside the controller's loop. For each survey it
// asks the brokers for their loads, smooths those, applies the brakes, and plans.
package planning

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/balance"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
)

// Runner plans for one term. It is safe for concurrent use, and plans one survey at a time.
type Runner struct {
	planner balance.Planner
	poller  poller
	// turn is held by whoever uses the planner and the loads.
	turn   chan struct{}
	loads  loads
	polled time.Time
}

// New returns a runner, which holds nothing that needs closing.
func New(self cluster.Broker, transport cluster.Transport, planner balance.Planner) *Runner {
	return &Runner{planner: planner, poller: poller{self, transport}, turn: make(chan struct{}, 1)}
}

// Answer returns the moves that the brakes allow. It fails only if ctx ends.
func (r *Runner) Answer(ctx context.Context, survey *core.Survey) (made core.PlanMade, err error) {
	err = r.withView(ctx, survey, func(v view) {
		made = core.PlanMade{Serial: survey.Serial, Full: v.full()}
		options, stopped := v.brake(survey.Options, r.loads.doubt, &made.Holds)
		var err error
		if made.Utilisation, err = v.Utilisation(); err == nil {
			made.Plan, err = r.plan(v.Snapshot, options)
		}
		if err != nil {
			made.Holds = append(made.Holds, fmt.Sprintf("The balancer has no plan: %v.", err))
		} else if stopped {
			made.Moves, made.Stopped = nil, true
		}
		r.planShards(survey, &made)
	})
	return made, err
}

// Preview returns the moves that would be made with no brake on.
func (r *Runner) Preview(ctx context.Context, survey *core.Survey) (plan balance.Plan, err error) {
	ended := r.withView(ctx, survey, func(v view) {
		var made core.PlanMade
		made.Plan, err = r.plan(v.Snapshot, survey.Options)
		r.planShards(survey, &made)
		plan = balance.Plan{Moves: append(made.Moves, made.ShardMoves...), Problems: made.Problems}
	})
	return plan, cmp.Or(ended, err)
}

// withView polls the brokers at most about once in an interval, so that each poll weighs the same.
func (r *Runner) withView(ctx context.Context, survey *core.Survey, use func(view)) error {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if time.Since(r.polled) >= survey.Interval*9/10 {
		answers := r.poller.poll(ctx, survey)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r.polled = time.Now()
		r.loads.take(survey, answers)
	}
	use(newView(survey, &r.loads))
	return nil
}

// plan keeps an embedder's planner from ending the process, or from moving a partition twice. The
// controller checks each move again when it is to begin.
func (r *Runner) plan(s balance.Snapshot, o balance.Options) (plan balance.Plan, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			plan, err = balance.Plan{}, fmt.Errorf("the planner panicked: %v", cause)
		}
	}()
	if plan, err = r.planner.Plan(s, o); err != nil {
		return balance.Plan{}, err
	}
	seen := map[cluster.TopicPartition]bool{}
	for _, m := range plan.Moves {
		if seen[m.TopicPartition] || len(m.To) != len(m.From) || cluster.ValidateReplicas(m.To) != nil {
			return balance.Plan{}, fmt.Errorf("the planner moves %v twice, or from %v to %v", m.TopicPartition, m.From, m.To)
		}
		seen[m.TopicPartition] = true
	}
	return balance.Plan{Moves: slices.Clone(plan.Moves), Problems: plan.Problems}, nil
}

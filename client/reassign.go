package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// Pace says how [Client.Reassign] runs a plan. The zero value starts every move
// at once and does not wait for them.
type Pace struct {
	// MaxMoves, if above 0, bounds how many of the plan's moves run at once. It
	// implies Wait.
	MaxMoves int
	// Wait makes the call return only when every move has finished.
	Wait bool
	// Progress, if set, is called whenever the counts change.
	Progress func(Progress)
}

// Progress counts the moves of a plan.
type Progress struct {
	Done    int `json:"done"`
	Running int `json:"running"`
	// Pending moves have not been started.
	Pending int `json:"pending"`
}

// Reassign checks a plan as [Client.CheckPlan] does, runs it and returns its changes, from which
// [Undo] makes the plan that reverses them. If the check fails nothing moves.
//
// Only ctx bounds the waiting. When it ends, or someone cancels or replaces one
// of the moves, those that were started run on and no more start; running the
// plan again resumes it.
func (c *Client) Reassign(ctx context.Context, plan []cluster.Move, pace Pace) ([]Change, error) {
	changes, err := c.CheckPlan(ctx, plan)
	if err != nil {
		return nil, err
	}
	pending := make([]cluster.Move, len(changes))
	for i, change := range changes {
		pending[i] = cluster.Move{TopicPartition: change.TopicPartition, Replicas: change.To}
	}
	var (
		running []cluster.Move
		told    Progress
		poll    = newBackoff()
	)
	for {
		n := len(pending)
		if pace.MaxMoves > 0 {
			n = min(n, pace.MaxMoves-len(running))
		}
		if n > 0 {
			if err := c.start(ctx, pending[:n], plan); err != nil {
				return changes, err
			}
			running, pending = append(running, pending[:n]...), pending[n:]
			poll.Reset()
		}
		now := Progress{len(changes) - len(running) - len(pending), len(running), len(pending)}
		if pace.Progress != nil && now != told {
			pace.Progress(now)
		}
		told = now
		if len(running) == 0 || !pace.Wait && pace.MaxMoves <= 0 {
			return changes, nil
		}
		if !poll.Wait(ctx) {
			return changes, ctx.Err()
		}
		if running, err = c.stillRunning(ctx, running); err != nil {
			return changes, err
		}
	}
}

// start starts all of moves, which are part of plan, or none.
func (c *Client) start(ctx context.Context, moves, plan []cluster.Move) error {
	resp, _, err := ask(ctx, c, &cluster.ReassignRequest{Moves: moves, AllOrNothing: true})
	if err != nil {
		return err
	}
	refusals := map[cluster.TopicPartition]error{}
	for _, r := range resp.Results {
		if r.Err != nil && !errors.Is(r.Err, cluster.ErrNotAttempted) {
			refusals[r.TopicPartition] = r.Err
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	refusal := &PlanError{}
	for i, m := range plan {
		if err := refusals[m.TopicPartition]; err != nil {
			refusal.Bad = append(refusal.Bad, BadMove{i, m.TopicPartition, err})
		}
	}
	return refusal
}

func (c *Client) stillRunning(ctx context.Context, moves []cluster.Move) (running []cluster.Move, err error) {
	statuses, err := c.VerifyPlan(ctx, moves)
	if metastore.Unanswered(err) {
		c.cfg.Logger.Warn("cannot read the moves' progress", "error", err)
		return moves, nil
	}
	for _, s := range statuses {
		switch s.State {
		case MoveDone:
		case MoveRunning:
			running = append(running, s.Move)
		default:
			return nil, fmt.Errorf("the move of %v was cancelled or replaced, or its topic is gone or quarantined, so no further moves were started", s.TopicPartition)
		}
	}
	return running, err
}

// Moves lists the moves that are running or queued.
func (c *Client) Moves(ctx context.Context) ([]MoveStatus, error) {
	d, err := c.Describe(ctx)
	if err != nil {
		return nil, err
	}
	moves := []MoveStatus{}
	for _, t := range d.Topics {
		for i := range t.Partitions {
			if p := &t.Partitions[i]; Moving(p) {
				tp := cluster.TopicPartition{Topic: t.Name, Partition: p.ID}
				moves = append(moves, progress(cluster.Move{TopicPartition: tp, Replicas: p.Destination()}, p))
			}
		}
	}
	return moves, nil
}

// CancelMoves puts moving partitions back on their old replicas, and returns a result for each. One
// that is not moving gets [cluster.ErrNoReassignment].
func (c *Client) CancelMoves(ctx context.Context, partitions []cluster.TopicPartition) ([]cluster.PartitionResult, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	var moves []cluster.Move
	for _, tp := range slices.Compact(slices.SortedFunc(slices.Values(partitions), cluster.TopicPartition.Compare)) {
		moves = append(moves, cluster.Move{TopicPartition: tp})
	}
	resp, repeated, err := ask(ctx, c, &cluster.ReassignRequest{Moves: moves})
	if err != nil {
		return nil, err
	}
	return forgive(resp.Results, repeated, cluster.ErrNoReassignment), nil
}

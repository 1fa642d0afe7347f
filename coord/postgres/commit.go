package postgres

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/coord/driverkit"
)

const commitSQL = `CALL regent_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, NULL, NULL, NULL, NULL)`

// testLetters are regent_commit's names for the tests.
var testLetters = map[driverkit.Test]byte{driverkit.Exists: 'e', driverkit.Persistent: 'p', driverkit.Absent: 'a', driverkit.Childless: 'c'}

// transaction is a plan as the arguments of regent_commit, which takes a column
// at a time.
type transaction struct {
	ops  []coord.Op
	plan *driverkit.Plan

	keys           [][]byte
	tests, actions []byte
	operands       []int32
	setContents    [][]byte
	plain          creates
	sequential     creates // with the parents' keys, and the prefixes for paths
	nths           []int32
	payloads       []string
}

type creates struct {
	keys, paths, contents [][]byte
	owners                []*int64
}

func (c *creates) add(k key, op coord.Op, session coord.SessionID) {
	var owner *int64
	if op.Ephemeral {
		owner = new(int64(session))
	}
	c.keys, c.paths = append(c.keys, k), append(c.paths, []byte(op.Path))
	c.contents, c.owners = append(c.contents, notNull(op.Data)), append(c.owners, owner)
}

// notNull keeps pgx from sending no bytes as NULL.
func notNull(data []byte) []byte {
	if data == nil {
		return []byte{}
	}
	return data
}

func newTransaction(ops []coord.Op, session coord.ConnInfo) *transaction {
	tx := &transaction{ops: ops, plan: driverkit.NewPlan(ops)}
	keys := make([]key, len(ops))
	for i, op := range ops {
		keys[i] = keyOf(op.Path)
	}
	for _, c := range tx.plan.Conditions {
		tx.addCondition(c, keys[c.Op])
	}
	if tx.plan.Contradiction != nil {
		return tx
	}
	siblings := map[string]int32{}
	for i, op := range ops {
		switch {
		case op.Sequential:
			parent, _ := coord.SplitPath(op.Path)
			tx.sequential.add(keyOf(parent), op, session.ID)
			tx.nths = append(tx.nths, siblings[parent])
			siblings[parent]++
		case op.Kind == coord.OpCreate:
			tx.plain.add(keys[i], op, session.ID)
		}
	}
	tx.payloads = payloads(ops, keys, session.Timeout)
	return tx
}

// addCondition also attaches a set or a delete to the condition that finds its row.
func (tx *transaction) addCondition(c driverkit.Condition, k key) {
	op := tx.ops[c.Op]
	operand, action := int32(c.Version), byte('-')
	switch {
	case c.Test == driverkit.Persistent:
		k = keyOf(c.Path)
	case c.Test == driverkit.Childless:
		operand = int32(len(c.Deleted))
	case op.Kind == coord.OpSet:
		action, tx.setContents = 's', append(tx.setContents, notNull(op.Data))
	case op.Kind == coord.OpDelete:
		action = 'd'
	}
	tx.keys, tx.operands = append(tx.keys, k), append(tx.operands, operand)
	tx.tests, tx.actions = append(tx.tests, testLetters[c.Test]), append(tx.actions, action)
}

// payloads returns the notifications of an applied transaction. The server adds
// those of sequential nodes, whose paths only it knows.
func payloads(ops []coord.Op, keys []key, timeout time.Duration) (all []string) {
	var entries []string
	for i, op := range ops {
		switch {
		case op.Kind == coord.OpCheck || op.Sequential:
		case op.Kind == coord.OpSet:
			entries = append(entries, string(entryNode)+tagOf(keys[i].ownHash()))
		default:
			entries = append(entries, string(entryBoth)+tagOf(keys[i].ownHash()), string(entryChildren)+tagOf(keys[i].parentHash()))
		}
	}
	slices.Sort(entries)
	for part := range slices.Chunk(slices.Compact(entries), payloadEntries) {
		all = append(all, strings.Join(part, ""))
	}
	if slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Ephemeral }) {
		all = append(all, string(hintTimeout)+strconv.FormatInt(timeout.Milliseconds(), 10))
	}
	return all
}

func (tx *transaction) args(session coord.SessionID, generation int64) []any {
	writes := tx.plan.Contradiction == nil && slices.ContainsFunc(tx.ops, func(op coord.Op) bool { return op.Kind != coord.OpCheck })
	plain, seq := tx.plain, tx.sequential
	return []any{
		session, generation, writes,
		tx.keys, string(tx.tests), tx.operands, string(tx.actions), tx.setContents,
		plain.keys, plain.paths, plain.contents, plain.owners,
		seq.keys, tx.nths, seq.paths, seq.contents, seq.owners,
		tx.payloads,
	}
}

// reply is what regent_commit returns.
type reply struct {
	outcome  string
	failed   *int64
	versions []int64
	numbers  []int64
}

// noVersion stands for a missing node in reply.versions.
const noVersion = -1

// finish completes the plan's results, or returns why nothing was applied.
func (tx *transaction) finish(r reply) error {
	switch r.outcome {
	case "expired":
		return coord.ErrExpired
	case "void":
		return driverkit.ErrOldGeneration
	case "refused":
		return tx.plan.Conditions[*r.failed-1].Refusal(r.versions[*r.failed-1] != noVersion)
	}
	if tx.plan.Contradiction != nil {
		return tx.plan.Contradiction
	}
	for i, c := range tx.plan.Conditions {
		if tx.actions[i] == 's' {
			tx.plan.Results[c.Op].Version = coord.Version(r.versions[i] + 1)
		}
	}
	for i, op := range tx.ops {
		if op.Sequential {
			tx.plan.Results[i].Path = fmt.Sprintf("%s%010d", op.Path, r.numbers[0])
			r.numbers = r.numbers[1:]
		}
	}
	return nil
}

func (c *conn) Commit(ctx context.Context, ops []coord.Op) ([]coord.Result, error) {
	tx := newTransaction(ops, c.info)
	err := c.call(ctx, func(ctx context.Context) error {
		return c.generation.Commit(func(generation int64) error {
			r, err := c.send(ctx, tx.args(c.info.ID, generation))
			if err != nil {
				return err
			}
			return tx.finish(r)
		})
	})
	if err != nil {
		return nil, err
	}
	return tx.plan.Results, nil
}

// send makes the transaction's one round trip.
func (c *conn) send(ctx context.Context, args []any) (r reply, err error) {
	req := c.request(writes)
	req.once = true
	err = c.client.pool.run(ctx, req, func(ctx context.Context, l *link, _ func()) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := l.call(ctx, commitSQL, args, &r.outcome, &r.failed, &r.versions, &r.numbers)
		if err != nil && refusal(err) == nil {
			return fmt.Errorf("%w: %s", coord.ErrUnknownOutcome, oneLine(err))
		}
		return err
	})
	return r, err
}

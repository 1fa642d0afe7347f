package core

import (
	"errors"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
)

// This file follows the reassignment plan that an operator stores by hand.

// errUnchanged marks an entry of the plan that needs no move to be started.
var errUnchanged = errors.New("the partition has that destination already")

func (m *moves) planMayHaveAdvanced() {
	switch {
	case len(m.planned) > largePlan:
		m.planDue.setAfter(movesDelay)
	case len(m.planned) > 0:
		m.planDue.set(m.c.now)
	}
}

// readStored reads the stored plan or election, and goes on if there is one to act on.
// Nobody can be answered, so its valid entries run and the others are reported.
func readStored(t *task, kind meta.Kind, then func(meta.StoredRequest)) {
	c, key := t.c, meta.Key{Kind: kind}
	read := &meta.ReadRequest{Kind: kind}
	c.do(read, func() {
		stored := read.Result
		if c.quarantine.note(key, stored.Damage); !stored.Revision.Exists() || stored.Damage != nil {
			t.finish(nil, nil)
			return
		}
		for _, bad := range stored.Bad {
			c.report.drop("", c.cfg.Layout.Locate(key), bad.Error())
		}
		var names set[string]
		for _, entry := range stored.Entries {
			names.add(entry.Topic)
		}
		t.loadUnknown(names.take(names.len()), func() { then(stored) })
	})
}

// leaveStored ends a task by leaving only the given entries in what it has read. If that has
// been rewritten or replaced meanwhile, it stays as it is, and its watch brings another task.
func leaveStored(t *task, kind meta.Kind, read meta.Revision, entries []cluster.Move) {
	t.c.report.saveDropped() // What was dropped is on record before its only other trace goes.
	t.c.do(&meta.WriteRequest{Kind: kind, Over: read, Entries: entries}, func() { t.finish(nil, nil) })
}

// followPlan starts the moves in the stored plan, and strikes from it those that are
// finished or wrong.
func (m *moves) followPlan(t *task) {
	c := m.c
	m.planWaits, m.planned = false, nil
	// As under Kafka, a move in the stored plan may wait for a broker to appear.
	mayAdd := func(id cluster.BrokerID) bool { return c.members.presence(id) != fsm.Retired }
	readStored(t, meta.Plan, func(plan meta.StoredRequest) {
		m.admit(t, plan.Entries, mayAdd, func(parts []*partition, errs []error) {
			for i, entry := range plan.Entries {
				if errs[i] == nil && slices.Equal(entry.Replicas, parts[i].whole().Destination()) {
					errs[i] = errUnchanged
				}
			}
			m.start(t, Planned, nil, plan.Entries, parts, errs, func() {
				var left []cluster.Move
				m.planned = map[cluster.TopicPartition]bool{}
				for i, entry := range plan.Entries {
					if p := parts[i]; errs[i] != nil && !errors.Is(errs[i], errUnchanged) {
						c.report.drop(entry.Topic, entry.String(), "not moved: "+errs[i].Error())
					} else if !p.topic.gone && (p.Moving() || p.waitsToMove()) {
						left, m.planned[entry.TopicPartition] = append(left, entry), true
					}
				}
				if len(left) > 0 && len(left) == len(plan.Entries)+len(plan.Bad) {
					t.finish(nil, nil)
				} else {
					leaveStored(t, meta.Plan, plan.Revision, left)
				}
			})
		})
	})
}

// strikeFromPlan removes partitions from the stored plan, and then goes on. If it cannot, it
// refuses the task, whose moves the plan would undo.
func (m *moves) strikeFromPlan(t *task, names map[cluster.TopicPartition]bool, then func()) {
	c := m.c
	if len(names) == 0 {
		then()
		return
	}
	read := &meta.ReadRequest{Kind: meta.Plan}
	c.do(read, func() {
		plan := read.Result
		left := slices.DeleteFunc(slices.Clone(plan.Entries), func(entry cluster.Move) bool { return names[entry.TopicPartition] })
		if len(left) == len(plan.Entries) {
			then()
			return
		}
		write := &meta.WriteRequest{Kind: meta.Plan, Over: plan.Revision, Entries: left}
		c.do(write, func() {
			switch {
			case write.Result == nil:
				then()
			case errors.Is(write.Result, meta.ErrTooLarge):
				t.finish(nil, cluster.ErrBusy.Errorf("%s lists these partitions, and is too large to be rewritten until more of its moves finish",
					c.cfg.Layout.Locate(meta.Key{Kind: meta.Plan})))
			default:
				t.next = func() { m.strikeFromPlan(t, names, then) }
			}
		})
	})
}

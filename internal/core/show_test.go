package core_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/meta"
)

// This file puts values into the words of a transcript.

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

func showState(s cluster.PartitionState) string {
	return fmt.Sprintf("leader %d at epoch %d, ISR %v", s.Leader, s.LeaderEpoch, s.ISR) + when(s.Recovering, ", recovering") +
		when(s.LostStorage != "", ", lost "+string(s.LostStorage)) + when(len(s.Queued) > 0, fmt.Sprint(", queued ", s.Queued))
}

// showAll lists items, and counts those that repeat the one before.
func showAll(items []string) string {
	var parts []string
	for i := 0; i < len(items); {
		n := 1
		for i+n < len(items) && items[i+n] == items[i] {
			n++
		}
		parts, i = append(parts, items[i]+when(n > 1, fmt.Sprintf(" x%d", n))), i+n
	}
	return strings.Join(parts, "; ")
}

func showAssignments(assignments []cluster.Assignment) string {
	var items []string
	for _, a := range assignments {
		items = append(items, fmt.Sprint(a.Replicas)+when(a.Moving(), fmt.Sprintf(" adding %v removing %v", a.Adding, a.Removing)))
	}
	return showAll(items)
}

func showRecord(r meta.BrokerRecord) string {
	text := fmt.Sprintf("epoch %d, %s on %s", r.Epoch, r.Process, r.Storage) + when(r.Leaving, ", leaving") + when(!r.Down.IsZero(), ", down")
	for _, name := range sortedKeys(r.Owed) {
		owed := r.Owed[name]
		text += ", a restart owed to " + name + when(len(owed.Partitions) > 0, fmt.Sprint(owed.Partitions)) + when(owed.LostStorage != "", " without "+string(owed.LostStorage))
	}
	return text
}

// showID numbers topic ids in the order in which they appear.
func (w *world) showID(id cluster.TopicID) string {
	if !slices.Contains(w.ids, id) {
		w.ids = append(w.ids, id)
	}
	return fmt.Sprint("#", slices.Index(w.ids, id)+1)
}

func (w *world) printUpdate(t core.TopicUpdate, urgent bool) {
	var parts []string
	if t.Removed && len(t.Partitions) > 0 {
		parts = append(parts, "removed from the metadata")
	} else if len(t.Partitions) > 0 {
		var ids []cluster.PartitionID
		for _, p := range t.Partitions {
			ids = append(ids, p.ID)
		}
		parts = append(parts, fmt.Sprint("metadata of ", ids))
	}
	orders := map[string][]cluster.PartitionID{}
	for _, role := range t.Roles {
		order := fmt.Sprintf("%d %s", role.Broker, map[bool]string{true: "leads", false: "follows"}[role.Partition.Leader == role.Broker])
		orders[order] = append(orders[order], role.Partition.ID)
	}
	for _, stop := range t.Stops {
		order := fmt.Sprintf("%d %s", stop.Broker, map[bool]string{true: "wipes", false: "stops"}[stop.Delete])
		orders[order] = append(orders[order], stop.Partition)
	}
	for _, order := range sortedKeys(orders) {
		parts = append(parts, fmt.Sprint(strings.Replace(order, "wipes", "deletes", 1), " ", orders[order]))
	}
	w.print("tell%s of %s: %s", when(urgent, " at once"), t.Name, strings.Join(parts, ", "))
}

func showComplete(topics []core.TopicUpdate) string {
	var items []string
	for _, t := range topics {
		unknown := len(slices.DeleteFunc(slices.Clone(t.Partitions), (*meta.Partition).HasState))
		items = append(items, fmt.Sprintf("%s with %d states and %d roles", t.Name, len(t.Partitions)-unknown, len(t.Roles))+
			when(unknown > 0 || len(t.Partitions) == 0, ", keep the rest"))
	}
	return cmp.Or(strings.Join(items, "; "), "no topics")
}

func showReply(reply core.Reply) string {
	outcome := func(err error) string {
		if err == nil {
			return "done"
		}
		return err.Error()
	}
	var items []string
	switch r := reply.Response.(type) {
	case *cluster.TopicsResponse:
		for _, result := range r.Results {
			items = append(items, outcome(result.Err))
		}
	case *cluster.PartitionsResponse:
		for _, result := range r.Results {
			items = append(items, outcome(result.Err))
		}
	case *cluster.AlterPartitionResponse:
		for _, result := range r.Results {
			items = append(items, outcome(result.Err))
		}
	case *cluster.ControlledShutdownResponse:
		return fmt.Sprint("it still leads ", r.Remaining)
	case *cluster.ListReassignmentsResponse:
		for _, m := range r.Moves {
			items = append(items, fmt.Sprintf("%v moves to %v", m.TopicPartition, m.Target()))
		}
	case *cluster.AllocateProducerIDsResponse:
		return fmt.Sprintf("%d ids from %d", r.Count, r.First)
	default:
		return outcome(reply.Err)
	}
	return cmp.Or(showAll(items), "nothing")
}

// outcome describes what the store holds, without the epochs, which a crash may raise further.
func (s *store) outcome() string {
	var text strings.Builder
	for _, name := range sortedKeys(s.topics) {
		t := s.topics[name]
		fmt.Fprintf(&text, "%s%s: %s\n", name, when(s.markers[name].Revision.Exists(), ", marked"), showAssignments(t.Assignments))
		for _, p := range sortedKeys(t.states) {
			fmt.Fprintf(&text, "  %d: leader %d, ISR %v\n", p, t.states[p].State.Leader, t.states[p].State.ISR)
		}
	}
	fmt.Fprintf(&text, "plan %v, election %v, brokers %v\n", s.requests[meta.Plan].Entries, s.requests[meta.Election].Entries, sortedKeys(s.records))
	return text.String()
}

func (w *world) printReport(lists []string) {
	r := w.store.report
	for _, list := range lists {
		for _, n := range map[string][]cluster.Note{"waiting": r.Waiting, "unreadable": r.Unreadable, "dropped": r.Dropped, "decisions": r.Decisions}[list] {
			w.print("%s: %s: %s", list, n.Subject, n.Text)
		}
	}
}

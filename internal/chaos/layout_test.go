//go:build chaos && linux

package chaos

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/unpacked"
	"github.com/regent/regent/internal/xslices"
)

// chosenLayout is the same in the nodes, which inherit the environment.
func chosenLayout() cluster.Layout { return cluster.Layout(os.Getenv("REGENT_CHAOS_LAYOUT")) }

// inKafkasLayout returns what a transaction on packed nodes amounts to, so that one checker serves
// both layouts. It returns nothing for one that the manifest's version is sure to refuse.
func inKafkasLayout(ctx context.Context, conn coord.Conn, ops []coord.Op) ([]coord.Op, error) {
	i := slices.IndexFunc(ops, func(op coord.Op) bool { return op.Path == packed.Manifest && op.Kind == coord.OpSet })
	if i < 0 {
		return nil, nil
	}
	unread := func(err error) ([]coord.Op, error) { return nil, fmt.Errorf("%w: %v", coord.ErrUnavailable, err) } //nolint:errorlint // the write was not sent, whatever became of the read
	names, err := conn.Children(ctx, packed.Folder)
	if err != nil {
		return unread(err)
	}
	paths := xslices.Map(names, func(name string) string { return packed.Folder + "/" + name })
	found, err := conn.Get(ctx, paths)
	if err != nil {
		return unread(err)
	}
	// The sender has seen that version. If it still stands, nothing has changed during the reads.
	manifest, err := conn.Get(ctx, []string{packed.Manifest})
	if err != nil {
		return unread(err)
	} else if manifest[0].Version != ops[i].Version {
		return nil, nil
	}
	nodes := unpacked.Nodes{}
	for n, node := range found {
		nodes[paths[n]] = node.Data
	}
	same, err := nodes.Apply(ops)
	if err != nil {
		panic(fmt.Sprint("a write would leave the packed nodes damaged: ", err))
	}
	return same, nil
}

// observePacked journals the lasting topics. A partition's state and assignment share a page.
func (r *run) observePacked(ctx context.Context, s *coord.Session) {
	view, err := packed.Read(packed.On(ctx, s), lasting[:])
	if err != nil {
		return
	}
	for _, name := range lasting {
		t := view.Topics[name]
		if t == nil || t.Damage != nil || len(view.Faults) > 0 {
			r.fail(fmt.Errorf("topic %s is missing or damaged: %+v, %v", name, t, view.Faults))
			return
		}
		r.journal.add(entry{Read: &reading{Topic: name, Partitions: t.Content().Partitions}})
	}
}

// Package unpacked tells what a transaction on the compact layout amounts to in Kafka's. So the
// checkers of the simulation and of the chaos run judge both layouts by the same rules.
package unpacked

import (
	"bytes"
	"maps"
	"path"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/xslices"
)

// Nodes has the data of the packed nodes at one moment, by path.
type Nodes map[string][]byte

// Get is that of [packed.Source].
func (n Nodes) Get(paths []string) ([]coord.Node, error) {
	return xslices.Map(paths, func(path string) coord.Node { return coord.Node{Exists: n[path] != nil, Data: n[path]} }), nil
}

// Children is that of [packed.Source].
func (n Nodes) Children(string) ([]string, error) {
	return xslices.Map(slices.Sorted(maps.Keys(n)), path.Base), nil
}

// Writes reports whether an operation changes a packed node.
func Writes(op coord.Op) bool { return op.Kind != coord.OpCheck && path.Dir(op.Path) == packed.Folder }

// Apply changes the nodes as a transaction does. It returns the writes to topics and states that
// would have had the same effect in Kafka's layout, with the partition epochs as their versions.
func (n Nodes) Apply(ops []coord.Op) ([]coord.Op, error) {
	if !slices.ContainsFunc(ops, Writes) {
		return nil, nil
	}
	before, err := n.topics()
	if err != nil {
		return nil, err
	}
	for _, op := range ops {
		if Writes(op) && op.Kind == coord.OpDelete {
			delete(n, op.Path)
		} else if Writes(op) {
			n[op.Path] = bytes.Clone(op.Data)
		}
	}
	after, err := n.topics()
	var same []coord.Op
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if before[name].ID != after[name].ID {
			same = append(same, coord.Delete(layout.TopicPath(name), coord.AnyVersion))
			delete(before, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		same = append(same, differences(before[name], after[name])...)
	}
	return same, err
}

func (n Nodes) topics() (map[string]packed.Content, error) {
	if len(n) == 0 {
		return nil, nil
	}
	var image packed.Image
	if _, err := image.Sync(n); err != nil {
		return nil, err
	} else if faults := image.Faults(); len(faults) > 0 {
		return nil, faults[0]
	}
	topics := map[string]packed.Content{}
	for _, name := range image.Names() {
		if damage := image.Topic(name).Damage; damage != nil {
			return nil, damage
		}
		topics[name] = image.Topic(name).Content()
	}
	return topics, nil
}

func encodeTopic(c packed.Content) []byte {
	assignments := xslices.Map(c.Partitions, func(p cluster.Partition) cluster.Assignment { return p.Assignment })
	return layout.EncodeTopic(layout.Topic{ID: c.ID, Partitions: assignments, SingleOwner: c.SingleOwner, Extra: c.Extra})
}

func differences(was, now packed.Content) (ops []coord.Op) {
	if data := encodeTopic(now); was.Name == "" {
		ops = append(ops, coord.Create(layout.TopicPath(now.Name), data))
	} else if !bytes.Equal(data, encodeTopic(was)) {
		ops = append(ops, coord.Set(layout.TopicPath(now.Name), data, coord.AnyVersion))
	}
	for i, p := range now.Partitions {
		var old cluster.Partition
		if i < len(was.Partitions) {
			old = was.Partitions[i]
		}
		at, data := layout.StatePath(now.Name, p.ID), layout.EncodeState(p.PartitionState, now.StateExtras[p.ID])
		switch {
		case !p.HasState() && old.HasState():
			ops = append(ops, coord.Delete(at, coord.Version(old.PartitionEpoch)))
		case !p.HasState():
		case !old.HasState() && p.PartitionEpoch == 0:
			ops = append(ops, coord.Create(at, data))
		case p.PartitionEpoch != old.PartitionEpoch || !bytes.Equal(data, layout.EncodeState(old.PartitionState, was.StateExtras[p.ID])):
			ops = append(ops, coord.Set(at, data, coord.Version(p.PartitionEpoch-1)))
		}
	}
	return ops
}

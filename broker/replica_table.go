package broker

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"

	"github.com/regent/regent/cluster"
)

// replicaTable holds a topic's replicas in the order of their partitions. A failover goes through
// them in that order, and with a map it spent much of its time waiting for memory.
type replicaTable []replicaRow

// A row covers as many partitions as a word has bits.
const (
	rowBits = 6
	rowSize = 1 << rowBits
)

// replicaRow has the held replicas among rowSize consecutive partitions. It is never empty.
type replicaRow struct {
	number cluster.PartitionID
	// held has a bit for each partition of the row, and replicas an item for each bit that is set.
	held     uint64
	replicas []*replica
}

// place returns the bit of a partition, and where its replica is or would go.
func (row *replicaRow) place(id cluster.PartitionID) (bit uint64, at int) {
	bit = 1 << (id & (rowSize - 1))
	return bit, bits.OnesCount64(row.held & (bit - 1))
}

// row returns where the row of a partition is, or would go.
func (t replicaTable) row(id cluster.PartitionID) (at int, found bool) {
	number := id >> rowBits
	if number >= 0 && int(number) < len(t) && t[number].number == number {
		return int(number), true
	}
	return slices.BinarySearchFunc(t, number, func(row replicaRow, number cluster.PartitionID) int { return cmp.Compare(row.number, number) })
}

// get returns nil if the table has no such replica.
func (t replicaTable) get(id cluster.PartitionID) *replica {
	if i, found := t.row(id); found {
		if bit, at := t[i].place(id); t[i].held&bit != 0 {
			return t[i].replicas[at]
		}
	}
	return nil
}

// put adds a replica, in place of any of the same partition.
func (t *replicaTable) put(r *replica) {
	id := r.state.id
	i, found := t.row(id)
	if !found {
		*t = slices.Insert(*t, i, replicaRow{number: id >> rowBits})
	}
	row := &(*t)[i]
	if bit, at := row.place(id); row.held&bit != 0 {
		row.replicas[at] = r
	} else {
		row.held, row.replicas = row.held|bit, slices.Insert(row.replicas, at, r)
	}
}

func (t *replicaTable) remove(id cluster.PartitionID) {
	if t.get(id) == nil {
		return
	}
	i, _ := t.row(id)
	row := &(*t)[i]
	bit, at := row.place(id)
	if row.held, row.replicas = row.held&^bit, slices.Delete(row.replicas, at, at+1); row.held == 0 {
		*t = slices.Delete(*t, i, i+1)
	}
}

// all yields the replicas in order. The table may change between two of them.
func (t *replicaTable) all() iter.Seq[*replica] {
	return func(yield func(*replica) bool) {
		if len(*t) == 0 {
			return
		}
		for r := (*t)[0].replicas[0]; r != nil && yield(r); {
			r = t.after(r.state.id)
		}
	}
}

// after returns the replica of the next partition that has one, or nil.
func (t replicaTable) after(id cluster.PartitionID) *replica {
	i, found := t.row(id)
	if found {
		bit, at := t[i].place(id)
		if t[i].held&bit != 0 {
			at++
		}
		if at < len(t[i].replicas) {
			return t[i].replicas[at]
		}
		i++
	}
	if i == len(t) {
		return nil
	}
	return t[i].replicas[0]
}

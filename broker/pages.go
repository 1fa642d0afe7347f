package broker

import (
	"cmp"
	"iter"
	"slices"

	"github.com/regent/regent/cluster"
)

// pageSize is how many partitions are copied to change one. With the allocator's
// header, a full page takes just under 1.5 KiB.
const pageSize = 63

func pageNumber(id cluster.PartitionID) int { return int(id / pageSize) }

// samePage reports whether a partition can follow another in its page.
func samePage(before, id cluster.PartitionID) bool {
	return id > before && pageNumber(id) == pageNumber(before)
}

// page holds those partitions of a topic that have one page number, in ascending
// order. It is never empty.
type page []packed

// pages holds a topic's partitions. Snapshots of the metadata share the pages that
// an update leaves alone.
type pages []page

func (ps pages) all() iter.Seq[*packed] {
	return func(yield func(*packed) bool) {
		for _, pg := range ps {
			for i := range pg {
				if !yield(&pg[i]) {
					return
				}
			}
		}
	}
}

func (ps pages) count() (n int) {
	for _, pg := range ps {
		n += len(pg)
	}
	return n
}

// unpack returns copies that share nothing. keep, if set, may adjust each or leave it out.
func (ps pages) unpack(keep func(*packed, *cluster.Partition) bool) []cluster.Partition {
	size := 0
	for p := range ps.all() {
		size += len(p.ids)
	}
	all, ids, n := make([]cluster.Partition, ps.count()), make([]cluster.BrokerID, size), 0
	for p := range ps.all() {
		if p.unpackInto(&all[n], ids[:len(p.ids)]); keep == nil || keep(p, &all[n]) {
			n, ids = n+1, ids[len(p.ids):]
		}
	}
	return all[:n]
}

// locate returns where the page of a partition is, or would go.
func (ps pages) locate(id cluster.PartitionID) (int, bool) {
	number := pageNumber(id)
	if number >= 0 && number < len(ps) && pageNumber(ps[number][0].id) == number {
		return number, true
	}
	return slices.BinarySearchFunc(ps, number, func(pg page, number int) int { return cmp.Compare(pageNumber(pg[0].id), number) })
}

// find returns nil if there is no such partition.
func (ps pages) find(id cluster.PartitionID) *packed {
	at, found := ps.locate(id)
	if !found {
		return nil
	}
	pg := ps[at]
	i := int(id - pg[0].id)
	if i < 0 || i >= len(pg) || pg[i].id != id {
		if i, found = slices.BinarySearchFunc(pg, id, func(p packed, id cluster.PartitionID) int { return cmp.Compare(p.id, id) }); !found {
			return nil
		}
	}
	return &pg[i]
}

// with returns the partitions with the updates laid over them in order. It leaves ps
// as it is, and may keep the pages of updates.
func (ps pages) with(updates pages) pages {
	next := append(make(pages, 0, max(len(ps), len(updates))), ps...)
	for _, update := range updates {
		at, found := next.locate(update[0].id)
		if !found {
			next = slices.Insert(next, at, nil)
		}
		if next[at] = next[at].with(update); len(next[at]) == 0 {
			next = slices.Delete(next, at, at+1)
		}
	}
	return next
}

// overwritten is the quick way of with, for a page without gaps that neither gains nor loses a
// partition. It returns nil for any other.
func (pg page) overwritten(update page) page {
	if len(pg) == 0 {
		return nil
	}
	first, last := pg[0].id, pg[len(pg)-1].id
	if int(last-first) != len(pg)-1 || update[0].id < first || update[len(update)-1].id > last || update.removesAny() {
		return nil
	}
	if len(update) == len(pg) {
		return update
	}
	next := slices.Clone(pg)
	for _, p := range update {
		next[p.id-first] = p
	}
	return next
}

func (pg page) removesAny() bool {
	return slices.ContainsFunc(pg, func(p packed) bool { return p.deleted() })
}

func (pg page) with(update page) page {
	if len(pg) == 0 && !update.removesAny() {
		return update
	}
	if next := pg.overwritten(update); next != nil {
		return next
	}
	var scratch [pageSize]packed
	merged := scratch[:0]
	for _, p := range update {
		before := 0
		for before < len(pg) && pg[before].id < p.id {
			before++
		}
		if merged, pg = append(merged, pg[:before]...), pg[before:]; len(pg) > 0 && pg[0].id == p.id {
			pg = pg[1:]
		}
		if !p.deleted() {
			merged = append(merged, p)
		}
	}
	return slices.Concat(merged, pg)
}

package kafkawire

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/regent/regent/cluster"
)

// recast shares a list of 32-bit numbers under another type, which spares the
// controller's updates several allocations a partition. Nil stays nil.
func recast[To, From ~int32](ids []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(ids))), len(ids))
}

func wireIDs(ids []cluster.BrokerID) []int32   { return recast[int32](ids) }
func brokerIDs(ids []int32) []cluster.BrokerID { return recast[cluster.BrokerID](ids) }

// convert maps a list. Nil stays nil, and empty stays empty, since Kafka's null
// arrays mean "all".
func convert[From, To any](list []From, f func(*From) To) []To {
	if list == nil {
		return nil
	}
	out := make([]To, len(list))
	for i := range list {
		out[i] = f(&list[i])
	}
	return out
}

// groupBy gathers the items of each key, in the order that keys first appear. It
// keeps nil and empty apart as convert does.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) [][]T {
	if items == nil {
		return nil
	}
	groups, index := [][]T{}, map[K]int{}
	// Items mostly come in runs of one key, and a key's only run needs no copy.
	for len(items) > 0 {
		key, n := keyOf(items[0]), 1
		for n < len(items) && keyOf(items[n]) == key {
			n++
		}
		if i, seen := index[key]; seen {
			groups[i] = append(groups[i], items[:n]...)
		} else {
			index[key], groups = len(groups), append(groups, items[:n:n])
		}
		items = items[n:]
	}
	return groups
}

// answers puts a response's entries back in the request's order, which Kafka
// does not keep.
type answers[K comparable, V any] map[K][]V

func (a answers[K, V]) add(key K, v V) { a[key] = append(a[key], v) }

// take returns the key's answers in turn. The last one repeats, because Kafka
// answers a repeated entry once.
func (a answers[K, V]) take(key K, missing V) V {
	queue := a[key]
	if len(queue) == 0 {
		return missing
	}
	if len(queue) > 1 {
		a[key] = queue[1:]
	}
	return queue[0]
}

// sieve lets the sound entries of a request through to the server, and keeps the
// faults of those that have no form in package cluster.
type sieve[T any] struct {
	sound  []T
	faults []error
}

func (s *sieve[T]) add(entry T, fault error) {
	if s.faults = append(s.faults, fault); fault == nil {
		s.sound = append(s.sound, entry)
	}
}

// merge returns a result for each entry that was added, given the server's results
// for the sound ones.
func merge[T, R any](x *exchange, s sieve[T], results []R, failed func(error) R) []R {
	return convert(s.faults, func(fault *error) R {
		if err := first(x.err, *fault); err != nil {
			return failed(err)
		}
		if len(results) == 0 {
			return failed(errNoResult)
		}
		r := results[0]
		results = results[1:]
		return r
	})
}

// sortPartitions is for Kafka, which sends them in any order.
func sortPartitions(partitions []cluster.Partition) {
	for i := 1; i < len(partitions); i++ {
		if partitions[i-1].ID > partitions[i].ID {
			slices.SortStableFunc(partitions, func(a, b cluster.Partition) int { return cmp.Compare(a.ID, b.ID) })
			return
		}
	}
}

func partitionOf(topic string, partition int32) cluster.TopicPartition {
	return cluster.TopicPartition{Topic: topic, Partition: cluster.PartitionID(partition)}
}

func recoveryState(recovering bool) int8 {
	if recovering {
		return 1
	}
	return 0
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

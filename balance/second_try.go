package balance

import "slices"

// large is the part of an average broker's load from which a replica counts as large.
const large = 0.1

// evenTwice evens out the load, and then does so again from where the large replicas have ended.
// The first try moves small replicas for the sake of a large one that later has to go after all.
// The second is kept if it copies less, and its peak is about as low.
func (e evener) evenTwice() {
	start := len(e.log)
	e.even(0, e.dims)
	first := slices.Clone(e.log[start:])
	ofLarge := slices.DeleteFunc(slices.Clone(first), func(s step) bool { return !e.isLarge(s.partition) })
	if len(ofLarge) == 0 || len(ofLarge) == len(first) {
		return
	}
	copied, peak := e.copied(), e.highestPeak()
	e.retake(start, ofLarge)
	e.even(0, e.dims)
	if e.copied() >= copied || e.highestPeak() > peak+tolerance/3 {
		e.retake(start, first)
	}
}

// retake puts other steps in the place of the log's, from start on.
func (m *model) retake(start int, steps []step) {
	m.takeBack(start)
	for _, s := range steps {
		m.take(s)
	}
}

func (m *model) isLarge(i partitionIndex) bool {
	return slices.Max(m.partitions[i].load[:m.dims])*float64(len(m.open)) >= large
}

func (m *model) highestPeak() (peak float64) {
	for _, b := range m.open {
		peak = max(peak, m.peak(b))
	}
	return peak
}

// copied is the load that the log has put on other brokers, in all dimensions together.
func (m *model) copied() (load float64) {
	for _, c := range m.changes() {
		for _, amount := range m.partitions[c.partition].load[:m.dims] {
			load += amount * float64(m.copies(c))
		}
	}
	return load
}

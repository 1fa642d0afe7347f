package packed

import (
	"slices"

	"github.com/regent/regent/cluster"
)

// pageWeight is how full a page is filled. With a table and the manifest, one change then
// writes under 8 KB. Records that grow later stay where they are.
const pageWeight = 4000

// page holds runs of any topics.
type page struct {
	number int32
	// stamp is what its table lists.
	stamp stamp
	runs  []*run
	// damage is set if it cannot be used. users then counts the topics that name it.
	damage *Damage
	users  int
}

// run is consecutive partitions of one topic. The one that starts at partition 0 is the
// topic's head, and repeats what the index says of the topic.
type run struct {
	// topic has only a name and a serial if it was decoded from any other run.
	topic        *Topic
	page         *page
	first, count int32
	records      []byte
	weight       int
}

func (r *run) end() int32 { return r.first + r.count }

// overhead bounds what the run takes besides its records.
func (r *run) overhead() int {
	if r.first == 0 {
		return r.topic.size() + 8
	}
	return len(r.topic.Name) + 16
}

func (p *page) ref() ref { return ref{pageKind, p.number} }

func (p *page) size() (size int) {
	for _, r := range p.runs {
		size += r.overhead() + len(r.records)
	}
	return size
}

func (p *page) weight() (weight int) {
	for _, r := range p.runs {
		weight += r.overhead() + r.weight
	}
	return weight
}

// drop removes a topic's runs.
func (p *page) drop(t *Topic) {
	p.runs = slices.DeleteFunc(p.runs, func(r *run) bool { return r.topic == t })
}

// encode also makes the runs' records part of the result, so that one copy is kept.
func (p *page) encode(generation int64) ([]byte, stamp) {
	out := open(p.ref(), generation, p.size())
	for _, r := range p.runs {
		if out = appendNumber(appendNumber(out, r.first), r.count); r.first == 0 {
			out = appendNumber(r.topic.appendTo(out), r.topic.edits)
		} else {
			out = appendLong(appendBytes(out, r.topic.Name), r.topic.serial)
		}
		out = append(out, r.records...)
		r.records = out[len(out)-len(r.records) : len(out) : len(out)]
	}
	return seal(out, generation)
}

func (p *page) decode(body []byte) error {
	var records checker
	for in := (input{rest: body}); len(in.rest) > 0; {
		r := &run{page: p, topic: &Topic{}, first: in.number(), count: int32(in.count(4))}
		if r.first == 0 {
			r.topic.Header, r.topic.edits = in.header(), in.number()
		} else {
			r.topic.Name, r.topic.serial = in.name(), in.long()
		}
		in.require(r.count > 0 && r.first <= cluster.MaxRequestPartitions-r.count)
		start := in.rest
		for i := int32(0); i < r.count && !in.failed; i++ {
			one := in.record()
			in.require(records.check(one) == nil)
			r.weight += one.weight()
		}
		if in.failed {
			p.runs = nil
			return errMalformed
		}
		r.records, p.runs = start[:len(start)-len(in.rest)], append(p.runs, r)
	}
	return nil
}

// loadPage takes a page as it was read. mismatch says why that is not the one to use, or is nil.
func loadPage(number int32, want stamp, body []byte, mismatch error) *page {
	p := &page{number: number, stamp: want}
	if mismatch == nil {
		mismatch = p.decode(body)
	}
	if mismatch != nil {
		p.damage = &Damage{Path: p.ref().path(), Cause: mismatch, want: want}
	}
	return p
}

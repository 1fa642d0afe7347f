package packed

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
)

// span is some writes in a row that are for ascending partitions of one run.
type span struct {
	run      *run
	from, to int
}

// PutStates stores states, closes the Writer, and fills in a result for each. As a node's
// version does in Kafka's layout, a partition epoch starts at 0 and rises by one.
func (w *Writer) PutStates(writes []meta.StateWrite, results []meta.Written) {
	pages, spans := w.im.spansOf(writes, results)
	tickets := make([]Ticket, len(pages))
	for i, p := range pages {
		if w.dirty[p.ref()] {
			w.flush() // Making room below must send none of these changes.
		}
		for _, s := range spans[p] {
			s.run.records = withStates(s.run, writes[s.from:s.to], results[s.from:s.to])
		}
		w.need(2, p.size()+maxTableSize)
		w.touch(p, 0)
		tickets[i] = w.ticket()
	}
	w.flush()
	for i, p := range pages {
		if refusal := w.Outcome(tickets[i]); refusal != nil {
			for _, s := range spans[p] {
				for n := s.from; n < s.to; n++ {
					results[n].Err = refusal
				}
			}
		}
	}
}

// spansOf groups writes by page, so that each page is written once whatever their order. It refuses
// those whose topic is gone or damaged.
func (im *Image) spansOf(writes []meta.StateWrite, results []meta.Written) (pages []*page, spans map[*page][]span) {
	spans = map[*page][]span{}
	var t *Topic
	for i := 0; i < len(writes); {
		first := &writes[i]
		if i == 0 || first.Topic != writes[i-1].Topic {
			t = im.topics[first.Topic.Name]
		}
		s := span{from: i, to: i + 1}
		if t != nil && t.Damage == nil && t.origin == first.Topic.Revision.Origin {
			s.run = t.runOf(first.Partition)
		}
		if s.run == nil {
			results[i].Err = meta.ErrConflict
			i++
			continue
		}
		for ; s.to < len(writes); s.to++ {
			if next := &writes[s.to]; next.Topic != first.Topic || next.Partition <= writes[s.to-1].Partition || int32(next.Partition) >= s.run.end() {
				break
			}
		}
		p := s.run.page
		if spans[p] == nil {
			pages = append(pages, p)
		}
		spans[p], i = append(spans[p], s), s.to
	}
	return pages, spans
}

// withStates returns a run's records with new states. It refuses a write that was decided from
// another state than the stored one.
func withStates(r *run, writes []meta.StateWrite, results []meta.Written) []byte {
	var scratch [128]byte
	out, in := make([]byte, 0, max(len(r.records), r.weight)+len(writes)), input{rest: r.records}
	// Records from kept onwards have yet to be copied.
	kept, p := r.records, cluster.PartitionID(r.first)
	for i := range writes {
		write := &writes[i]
		for ; p < write.Partition; p++ {
			in.record()
		}
		in.bytes()
		before := kept[:len(kept)-len(in.rest)]
		old, state := in.bytes(), write.State
		p++
		switch present := len(old) > 0; {
		case present != (write.Over == meta.Present), present && partitionEpoch(old) != state.PartitionEpoch:
			results[i].Err = meta.ErrConflict
			continue
		case present:
			state.PartitionEpoch++
		default:
			state.PartitionEpoch = 0
		}
		results[i].PartitionEpoch = state.PartitionEpoch
		out, kept = appendBytes(append(out, before...), appendState(scratch[:0], &state, layout.Extra(write.Extra))), in.rest
	}
	return append(out, kept...)
}

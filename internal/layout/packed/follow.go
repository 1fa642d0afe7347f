package packed

import "slices"

// follow brings the state up to date with the nodes if only records have changed, which is all
// that a change of leader, ISR or replicas does. It decodes just those pages, so that a second
// writer can keep up with a busy controller. Otherwise it reports false and changes nothing.
func (im *Image) follow() (changed []string, ok bool) {
	m, err := newestManifest(im.nodes)
	if err != nil || len(im.faults) > 0 || len(m.tables) != len(im.tables) || !slices.EqualFunc(m.indexes, im.indexes, im.sameIndex) {
		return nil, false
	}
	var rewritten []*page
	for number, want := range m.tables {
		var t table
		node := im.nodes[ref{tableKind, int32(number)}]
		if want.generation < im.tables[number].generation || node.matches(want) != nil || t.decode(node.body) != nil {
			return nil, false
		}
		for i, want := range t {
			p, ok := im.followPage(int32(number*pagesPerTable+i), want)
			if !ok {
				return nil, false
			} else if p != nil {
				rewritten = append(rewritten, p)
			}
		}
	}
	for _, now := range rewritten {
		p := im.pages[now.number]
		p.stamp = now.stamp
		for i, r := range p.runs {
			r.records, r.weight = now.runs[i].records, now.runs[i].weight
			if t, edits := r.topic, now.runs[i].topic.edits; r.first == 0 && t.edits != edits {
				if t.edits = edits; t.Damage == nil {
					changed = append(changed, t.Name)
				}
			}
		}
	}
	im.generation, im.tables, im.held, im.stale = m.generation, m.tables, m.branches(), false
	slices.Sort(changed)
	return changed, true
}

func (im *Image) sameIndex(now, was *index) bool {
	return now.number == was.number && now.first == was.first && now.stamp == was.stamp && im.nodes[now.ref()].stamp == now.stamp
}

// followPage returns a page if it has been rewritten. It reports false if more than the records
// in it have changed.
func (im *Image) followPage(number int32, want stamp) (rewritten *page, ok bool) {
	was, node := im.pages[number], im.nodes[ref{pageKind, number}]
	switch {
	case was == nil:
		return nil, want.generation == 0
	case was.damage != nil:
		return nil, want == was.stamp && node.stamp != want
	case want == was.stamp || node.stamp != want || !node.exists:
		return nil, want == was.stamp && node.stamp == want
	}
	now := loadPage(number, want, node.body, node.valid())
	return now, now.damage == nil && slices.EqualFunc(now.runs, was.runs, samePlace)
}

func samePlace(a, b *run) bool {
	return a.first == b.first && a.count == b.count && a.topic.Name == b.topic.Name && a.topic.serial == b.topic.serial &&
		(a.first > 0 || a.topic.equal(&b.topic.Header))
}

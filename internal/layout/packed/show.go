package packed

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/layout"
)

// Is reports whether data claims to be a packed node.
func Is(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }

type shownStamp struct {
	Node       string `json:"node"`
	Generation int64  `json:"generation"`
	Checksum   string `json:"checksum"`
}

func showStamp(r ref, s stamp) shownStamp {
	return shownStamp{r.path()[len(Folder)+1:], s.generation, fmt.Sprintf("%08x", s.checksum)}
}

type shownNode struct {
	shownStamp
	shownRange
	Tables  []shownStamp `json:"tables,omitempty"`
	Indexes []shownIndex `json:"indexes,omitempty"`
	Pages   []shownStamp `json:"pages,omitempty"`
	Topics  []shownTopic `json:"topics,omitempty"`
}

type shownRange struct {
	From  string `json:"from,omitempty"`
	Until string `json:"until,omitempty"`
}

type shownIndex struct {
	shownStamp
	shownRange
}

type shownTopic struct {
	Name           string               `json:"name"`
	Serial         int64                `json:"serial"`
	ID             cluster.TopicID      `json:"id,omitzero"`
	Origin         int64                `json:"origin,omitempty"`
	Edits          int32                `json:"edits,omitempty"`
	PartitionCount int32                `json:"partition_count,omitempty"`
	RepairedEpoch  cluster.LeaderEpoch  `json:"repaired_epoch,omitempty"`
	SingleOwner    *cluster.SingleOwner `json:"single_owner,omitempty"`
	Extra          layout.Extra         `json:"extra,omitempty"`
	Pages          []int32              `json:"pages,omitempty"`
	Partitions     []shownPartition     `json:"partitions,omitempty"`
}

type shownPartition struct {
	ID cluster.PartitionID `json:"partition"`
	cluster.Assignment
	*cluster.PartitionState
	Extra layout.Extra `json:"extra,omitempty"`
}

func showTopic(t *Topic) shownTopic {
	return shownTopic{
		Name: t.Name, Serial: t.serial, ID: t.ID, Origin: t.origin, Edits: t.edits, PartitionCount: t.Partitions,
		RepairedEpoch: t.RepairedEpoch, SingleOwner: t.SingleOwner, Extra: t.Extra, Pages: t.pages,
	}
}

func showRun(r *run) shownTopic {
	shown, in := showTopic(r.topic), input{rest: r.records}
	var lists arena
	for id := r.first; id < r.end(); id++ {
		var p cluster.Partition
		one := shownPartition{ID: cluster.PartitionID(id), Extra: lists.partition(in.record(), &p)}
		if one.Assignment = p.Assignment; p.HasState() {
			one.PartitionState = new(p.PartitionState)
		}
		shown.Partitions = append(shown.Partitions, one)
	}
	return shown
}

// Show returns a packed node of any kind as JSON, or why it is not valid by itself.
func Show(data []byte) ([]byte, error) {
	r, s, body, err := unseal(data)
	if err != nil {
		return nil, err
	}
	shown := shownNode{shownStamp: showStamp(r, s)}
	if err := shown.fill(r, stored{exists: true, stamp: s, body: body}); err != nil {
		return nil, err
	}
	return json.Marshal(shown)
}

func (shown *shownNode) fill(r ref, node stored) error {
	switch r.kind {
	case pageKind:
		var p page
		err := p.decode(node.body)
		for _, r := range p.runs {
			shown.Topics = append(shown.Topics, showRun(r))
		}
		return err
	case tableKind:
		var t table
		err := t.decode(node.body)
		for i, s := range t {
			if s.generation > 0 {
				shown.Pages = append(shown.Pages, showStamp(ref{pageKind, r.number*pagesPerTable + int32(i)}, s))
			}
		}
		return err
	case indexKind:
		var x index
		err := x.decode(node.body)
		shown.shownRange = shownRange{x.first, x.next}
		for _, t := range x.topics {
			shown.Topics = append(shown.Topics, showTopic(t))
		}
		return err
	}
	m, err := decodeManifest(node)
	if err != nil {
		return err
	}
	for i, s := range m.tables {
		shown.Tables = append(shown.Tables, showStamp(ref{tableKind, int32(i)}, s))
	}
	for _, x := range m.indexes {
		shown.Indexes = append(shown.Indexes, shownIndex{showStamp(x.ref(), x.stamp), shownRange{x.first, x.next}})
	}
	return nil
}

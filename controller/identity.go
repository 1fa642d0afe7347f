package controller

import (
	"cmp"
	"errors"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// past tells under which id a topic's partitions were given out. Under any other,
// brokers take their replicas for an earlier topic's, and delete them.
type past struct {
	hasFolder bool
	// kept is from the folder of its partitions.
	kept cluster.TopicID
	// heard is from this node's metadata, and may be stale.
	heard cluster.Topic
}

func (r *reign) readPasts(names []string, hint []cluster.Topic) (map[string]past, error) {
	folders, err := r.read(mapSlice(names, layout.PartitionsPath)...)
	pasts := map[string]past{}
	for i, folder := range folders {
		pasts[names[i]] = past{hasFolder: folder.Exists, kept: layout.DecodeKeptID(folder.Data)}
	}
	for _, t := range hint {
		if p, ok := pasts[t.Name]; ok && cmp.Or(p.kept, t.ID) == t.ID {
			p.heard = t
			pasts[t.Name] = p
		}
	}
	return pasts, err
}

// ensureID gives a node without a topic id the one that the topic had, or a new
// one. It reports false if the node must be read again.
func (r *reign) ensureID(t *topic, doc *layout.Topic, node *coord.Node) (ok bool, err error) {
	if !doc.ID.IsZero() {
		return true, nil
	}
	if doc.ID = t.had; doc.ID.IsZero() {
		if doc.ID, err = cluster.NewTopicID(r.cfg.Random); err != nil {
			return false, err
		}
	}
	refusal, err := r.commit(coord.Set(layout.TopicPath(t.name), layout.EncodeTopic(*doc), node.Version))
	if errors.Is(refusal, coord.ErrTooLarge) {
		r.faultIfTooLarge(t, layout.TopicPath(t.name), refusal)
		t.version = node.Version
	}
	node.Version++
	return refusal == nil, err
}

// keepIDRounds bounds the tries while topics' nodes keep changing. The next load of
// a topic tries again.
const keepIDRounds = 3

// keepIDs copies each topic's id into its folder, if that is empty as Kafka's are.
// A topic that lost its id would otherwise pass for a later one.
func (r *reign) keepIDs(topics ...*topic) (err error) {
	for round := 0; round < keepIDRounds && len(topics) > 0 && err == nil; round++ {
		topics, err = r.keepIDsOnce(topics)
	}
	return err
}

func (r *reign) keepIDsOnce(topics []*topic) (refused []*topic, err error) {
	folders, err := r.read(mapSlice(topics, func(t *topic) string { return layout.PartitionsPath(t.name) })...)
	if err != nil {
		return nil, err
	}
	// Read second, to show that a folder is not that of a topic that has replaced ours.
	nodes, err := r.read(mapSlice(topics, func(t *topic) string { return layout.TopicPath(t.name) })...)
	if err != nil {
		return nil, err
	}
	var w writes
	var written []*topic
	for i, t := range topics {
		folder, node, path := folders[i], nodes[i], layout.PartitionsPath(t.name)
		switch {
		case !folder.Exists || !node.Exists || node.Created != t.created:
		case len(folder.Data) == 0:
			w.add(coord.Check(layout.TopicPath(t.name), node.Version), coord.Set(path, layout.EncodeKeptID(cmp.Or(t.id, t.heard.ID)), folder.Version))
			written = append(written, t)
		case layout.DecodeKeptID(folder.Data).IsZero():
			r.log.Warn("the copy of a topic's id is unreadable; empty its node, and the next controller writes it again", "path", path)
		}
	}
	refusals, err := r.commitAll(w)
	for i, t := range written {
		if refusals[i] != nil {
			refused = append(refused, t)
		}
	}
	return refused, err
}

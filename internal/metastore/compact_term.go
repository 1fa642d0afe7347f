package metastore

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// compactTerm is the compact layout as the controller uses it. It keeps all the packed nodes in
// memory. Only a repair writes them too, and that shows as a refused write or at the next read.
type compactTerm struct {
	assignmentSizes
	io      *fenced
	watches *watches
	image   packed.Image
}

func (compactLayout) forTerm(io *fenced, w *watches) termTopics {
	return &compactTerm{io: io, watches: w}
}

// compactBatch sizes the controller's steps. Their length is then set by its own work, of a few
// microseconds for each partition, and not by the store's.
const compactBatch = 2048

func (c *compactTerm) Batch() int      { return cmp.Or(c.io.candidate.MaxBatch, compactBatch) }
func (*compactTerm) MaxTopicSize() int { return math.MaxInt32 }

// LoadBatch is a share of the topics, which are in memory already. Each share then frees its cached
// metadata for the next, where one read of all would need several times the cluster's memory.
func (c *compactTerm) LoadBatch() int { return max(512, c.image.Len()/16) }

func (c *compactTerm) Locate(key meta.Key) string {
	if key.Kind != meta.TopicDoc && key.Kind != meta.State {
		return locate(key)
	}
	switch t := c.image.Topic(key.Topic); {
	case t == nil:
		return packed.Folder
	case t.Damage != nil && key.Kind == meta.TopicDoc:
		return t.Damage.Path
	default:
		return t.Locate(key.Partition)
	}
}

// sync catches up with the store, and rebuilds what can be. While the nodes do not show which
// topics there are, it waits as it would for a store that is down, so that brokers keep what they have.
func (c *compactTerm) sync() error {
	for {
		var changed []string
		err := c.io.persist("read "+packed.Folder, func() (err error) {
			changed, err = c.image.Sync(packed.On(c.io.ctx, c.io.conn))
			return err
		})
		if err != nil {
			return err
		}
		for _, name := range changed {
			c.watches.changed(meta.Key{Kind: meta.TopicDoc, Topic: name})
		}
		for _, fault := range c.image.Faults() {
			c.io.candidate.Logger.Warn("a packed node is damaged; rebuilding it from the others", "path", fault.Path, "error", fault.Cause)
		}
		if err := c.edit(func(*packed.Writer) {}); err != nil || c.image.Current() {
			return err
		}
	}
}

// edit makes changes, and stores them. Its error ends the term; the Writer has any refusal.
func (c *compactTerm) edit(change func(*packed.Writer)) (err error) {
	w := c.image.Edit(c.io.term.Fence().Limits(c.io.conn), func(ops []coord.Op) error {
		var group writes
		var refusals []error
		group.add(nil, ops...)
		if refusals, err = c.io.checkAndCommit(group); err != nil {
			return err
		}
		return refusals[0]
	})
	change(w)
	_ = w.Close()
	return err
}

// ready makes the image fit for a write. It reads nothing unless a write has been refused.
func (c *compactTerm) ready() error {
	if c.image.Current() {
		return nil
	}
	return c.sync()
}

func (c *compactTerm) list() ([]string, error) {
	if err := c.sync(); err != nil {
		return nil, err
	}
	return c.image.Names(), nil
}

func (c *compactTerm) read(topics []meta.TopicRef) ([]meta.StoredTopic, error) {
	if err := c.sync(); err != nil {
		return nil, err
	}
	names := xslices.Map(topics, func(t meta.TopicRef) string { return t.Name })
	markers, err := c.readBeside(layout.DeleteTopics, names)
	if err != nil {
		return nil, err
	}
	settings, err := c.readBeside(topicSettingsFolder, names)
	if err != nil {
		return nil, err
	}
	stored := make([]meta.StoredTopic, len(topics))
	for i, known := range topics {
		t, s, marker := c.image.Topic(known.Name), &stored[i], markers[known.Name]
		s.Name, s.Marker = known.Name, meta.StoredMarker{Revision: revisionOf(marker), ID: layout.DecodeKeptID(marker.Data)}
		if t == nil {
			continue
		}
		s.Revision, s.KeptID, s.Settings = t.Revision(), t.ID, decodeTopicSettings(settings[known.Name])
		switch s.MayHaveStates = t.Damage != nil || t.HasStates(); {
		case t.Damage != nil:
			s.Damage = t.Damage.Cause
		case s.Revision != known.Revision:
			s.ID, s.Assignments, s.SingleOwner, s.Extra = t.ID, t.Assignments(), t.SingleOwner, meta.Extra(t.Extra)
		}
	}
	return stored, nil
}

var topicSettingsFolder = layout.SettingsFolder(settingsEntity("any").Type)

// readBeside reads the nodes that topics have in a folder. Few have a marker, and only those with
// settings a node for them. So for a good share of all topics, a listing saves most of the reads.
func (c *compactTerm) readBeside(folder string, names []string) (map[string]coord.Node, error) {
	const few, namesPerRead = 64, 32
	if len(names) > few && len(names)*namesPerRead > c.image.Len() {
		listed, err := c.io.list(folder)
		if err != nil {
			return nil, err
		}
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			_, found := slices.BinarySearch(listed, name)
			return !found
		})
	}
	nodes, err := c.io.read(childPaths(folder, names)...)
	found := map[string]coord.Node{}
	for i, node := range nodes {
		if node.Exists {
			found[names[i]] = node
		}
	}
	return found, err
}

func (c *compactTerm) write(topics []meta.TopicWrite) ([]meta.TopicWritten, error) {
	var created []string
	for _, t := range topics {
		if !t.Revision.Exists() {
			created = append(created, t.Name)
		}
	}
	// An earlier topic of the same name may have left its settings.
	leftovers, err := c.readBeside(topicSettingsFolder, created)
	if err == nil {
		err = c.ready()
	}
	if err != nil {
		return nil, err
	}
	results, tickets := make([]meta.TopicWritten, len(topics)), make([]packed.Ticket, len(topics))
	err = c.edit(func(w *packed.Writer) {
		for i, t := range topics {
			attributes := packed.Attributes{Name: t.Name, ID: t.ID, SingleOwner: t.SingleOwner, Extra: layout.Extra(t.Extra)}
			old := c.image.Topic(t.Name)
			if old != nil {
				attributes.RepairedEpoch = old.RepairedEpoch
			}
			var invalid error
			switch {
			case old == nil && !t.Revision.Exists():
				var draft *packed.Draft
				if draft, invalid = packed.NewAssignments(attributes, t.Assignments); invalid == nil {
					tickets[i] = w.Put(draft, firstSettings(t, leftovers[t.Name])...)
				}
			case old != nil && old.Damage == nil && old.Revision() == t.Revision && len(t.Assignments) >= int(old.Partitions):
				tickets[i], results[i].Revision, invalid = w.Assign(old, attributes, t.Assignments)
			default:
				results[i].Err = meta.ErrConflict
			}
			if invalid != nil { // The core has checked all but the number of partitions.
				results[i].Err = errors.Join(meta.ErrTooLarge, invalid)
			}
		}
		_ = w.Close() // Each ticket has its outcome.
		for i := range results {
			results[i].Err = cmp.Or(results[i].Err, w.Outcome(tickets[i]))
		}
	})
	return results, err
}

// firstSettings gives a new topic a node for its settings only if it has some. With many small
// topics, empty ones would be nearly all of the store's nodes.
func firstSettings(t meta.TopicWrite, leftover coord.Node) []coord.Op {
	if len(t.Settings) == 0 && !leftover.Exists {
		return nil
	}
	return []coord.Op{upsert(topicSettingsPath(t.Name), layout.EncodeSettings(t.Settings, ""), leftover)}
}

// keepIDs has nothing to do, since no topic is stored without its id.
func (*compactTerm) keepIDs([]meta.TopicRef) error { return nil }

// erase removes each topic whole, when its last part comes.
func (c *compactTerm) erase(parts []meta.Erasure) error {
	var erased []string
	for {
		if err := c.ready(); err != nil {
			return err
		}
		var names []string
		for _, part := range parts {
			if t := c.image.Topic(part.Topic.Name); part.From == 0 && t != nil && t.Revision().Origin == part.Topic.Revision.Origin {
				names = append(names, t.Name)
			}
		}
		if erased == nil {
			erased = names
		}
		if len(names) == 0 {
			// A topic without settings may have been given its first between the read and the write.
			return c.io.remove(removalsOf(childPaths(topicSettingsFolder, erased)))
		}
		if err := c.remove(names); err != nil {
			return err
		}
	}
}

// remove makes one attempt to delete topics, each with its settings and marker.
func (c *compactTerm) remove(names []string) error {
	with := map[string][]coord.Op{}
	for _, folder := range []string{topicSettingsFolder, layout.DeleteTopics} {
		nodes, err := c.readBeside(folder, names)
		if err != nil {
			return err
		}
		for name, node := range nodes {
			with[name] = append(with[name], coord.Delete(folder+"/"+name, node.Version))
		}
	}
	return c.edit(func(w *packed.Writer) {
		for _, name := range names {
			w.Remove(c.image.Topic(name), with[name]...)
		}
	})
}

func (c *compactTerm) readStates(parts []meta.StateRead) ([]meta.StoredState, error) {
	if err := c.sync(); err != nil {
		return nil, err
	}
	return c.image.States(parts), nil
}

func (c *compactTerm) writeStates(states []meta.StateWrite) ([]meta.Written, error) {
	results := make([]meta.Written, len(states))
	for from, size := 0, cmp.Or(c.io.candidate.MaxBatch, len(states)); from < len(states); from += size {
		to := min(from+size, len(states))
		err := c.ready()
		if err == nil {
			err = c.edit(func(w *packed.Writer) { w.PutStates(states[from:to], results[from:to]) })
		}
		if err != nil {
			return nil, err
		}
	}
	return results, nil
}

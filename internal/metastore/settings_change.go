package metastore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/schema"
	"github.com/regent/regent/internal/xslices"
)

const (
	// settingsBatch bounds the entities that are read, and held in memory, at once.
	settingsBatch = 500
	// settingsTimeout bounds the store's work for one batch.
	settingsTimeout = 10 * time.Second
	// settingsBatchAttempts is how often a batch may meet other writers before it is split.
	settingsBatchAttempts = 3
)

// errSettingsRace means that another writer got in first, so that the entities must be read again.
var errSettingsRace = errors.New("other writers got in first")

// ChangeSettings applies changes to what is stored, many to a transaction, and
// announces each in the transaction that makes it. Concurrent changes all take
// effect, one after the other. validate may be nil.
//
// It returns one result for each change. An error means that this change was not
// made, unless it matches [cluster.ErrTimedOut]. Once the store fails to answer,
// all changes that are left get [cluster.ErrNotAttempted], so the call ends soon.
func (st *Store) ChangeSettings(ctx context.Context, req *cluster.AlterSettingsRequest, declared *schema.Schema, validate cluster.SettingsValidator) []error {
	w := settingsWriter{schema: declared, validate: validate}
	return w.change(ctx, st.Session, req)
}

// ChangeSettings is [Store.ChangeSettings] on this session alone, and without a schema.
func (s *Session) ChangeSettings(ctx context.Context, req *cluster.AlterSettingsRequest, validate cluster.SettingsValidator) []error {
	w := settingsWriter{schema: &schema.Schema{}, validate: validate}
	return w.change(ctx, func(context.Context) (*Session, error) { return s, nil }, req)
}

func (w *settingsWriter) change(ctx context.Context, session func(context.Context) (*Session, error), req *cluster.AlterSettingsRequest) []error {
	edits := xslices.Map(req.Changes, func(c cluster.SettingsChange) *settingsEdit {
		err := c.Entity.Validate()
		return &settingsEdit{SettingsChange: c, done: err != nil, err: err}
	})
	w.validateOnly = req.ValidateOnly
	for rest := unfinishedEdits(edits); len(rest) > 0; {
		batch := nextSettingsBatch(rest)
		rest = rest[len(batch):]
		step, cancel := context.WithTimeout(ctx, settingsTimeout)
		var outage error
		if w.Session, outage = session(step); outage == nil {
			outage = w.write(step, batch)
		}
		cancel()
		if outage != nil {
			abandonEdits(unfinishedEdits(edits), outage)
			break
		}
	}
	return xslices.Map(edits, func(e *settingsEdit) error { return e.err })
}

// settingsEdit is one change on its way into the store.
type settingsEdit struct {
	cluster.SettingsChange
	// topic ties the change to the topic that was there when it was first read.
	topic topicPin
	// read is the entity's node as last read, and next what is to replace it.
	read coord.Node
	next cluster.Settings
	// writes is empty for an entity that has no node and needs none.
	writes []coord.Op
	// sent is set while a transaction with this change may have applied.
	sent bool
	done bool
	err  error
}

func (e *settingsEdit) finish(err error) { e.done, e.err = true, err }

func (e *settingsEdit) deletes() bool { return len(e.writes) > 0 && e.writes[0].Kind == coord.OpDelete }

func unfinishedEdits(edits []*settingsEdit) []*settingsEdit {
	return slices.DeleteFunc(slices.Clone(edits), func(e *settingsEdit) bool { return e.done })
}

func abandonEdits(edits []*settingsEdit, outage error) {
	for i, e := range edits {
		if e.sent || i == 0 {
			e.finish(cluster.ErrTimedOut.Errorf("%v", outage))
		} else {
			e.finish(cluster.ErrNotAttempted.Errorf("not attempted: %v", outage))
		}
	}
}

// nextSettingsBatch ends a batch before an entity comes again, so that its second
// change applies to the result of the first.
func nextSettingsBatch(edits []*settingsEdit) []*settingsEdit {
	seen := map[cluster.Entity]bool{}
	for i, e := range edits {
		if seen[e.Entity] || i == settingsBatch {
			return edits[:i]
		}
		seen[e.Entity] = true
	}
	return edits
}

// settingsRemovedOp belongs in every transaction that deletes a settings node. A
// node that is made again starts at version 0, so its version alone cannot tell a
// writer that it is not the node which was read. The version of its folder does.
func settingsRemovedOp(t cluster.EntityType) coord.Op {
	return coord.Set(layout.SettingsFolder(t), nil, coord.AnyVersion)
}

// settingsWriter carries out the changes of one request.
type settingsWriter struct {
	*Session
	schema       *schema.Schema
	validate     cluster.SettingsValidator
	validateOnly bool
	// singleNotices is set once a node has been seen that cannot read a bulk notice.
	singleNotices bool
	// folders holds the versions that the folders had before the batch's nodes were read.
	folders map[cluster.EntityType]coord.Version
}

// write finishes every edit of the batch, unless it returns an outage. A batch
// that keeps failing is halved, so that one entity's trouble fails no other.
func (w *settingsWriter) write(ctx context.Context, batch []*settingsEdit) (outage error) {
	pause := backoff.Backoff{Max: 50 * time.Millisecond}
	for attempt := 1; ; attempt++ {
		err := w.attempt(ctx, batch)
		batch = unfinishedEdits(batch)
		raced := errors.Is(err, errSettingsRace)
		switch {
		case len(batch) == 0:
			return nil
		case IsOutage(err) || errors.Is(err, context.DeadlineExceeded):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case raced && attempt < settingsBatchAttempts:
		case len(batch) > 1:
			if outage := w.write(ctx, batch[:len(batch)/2]); outage != nil {
				return outage
			}
			return w.write(ctx, batch[len(batch)/2:])
		case !raced:
			batch[0].finish(err)
			return nil
		case attempt == maxAttempts:
			batch[0].finish(cluster.ErrBusy.Errorf("the settings of %.80q were not changed: %d attempts met other writers", batch[0].Entity, maxAttempts))
			return nil
		default:
			pause.Wait(ctx)
		}
	}
}

// attempt reads the batch once, and writes it in as few transactions as it fits.
func (w *settingsWriter) attempt(ctx context.Context, batch []*settingsEdit) error {
	if err := w.readFoldersAndTopics(ctx, batch); err != nil {
		return err
	}
	batch = unfinishedEdits(batch)
	nodes, err := w.readNodes(ctx, batch)
	if err != nil {
		return err
	}
	parents, err := w.readParents(ctx, batch)
	if err != nil {
		return err
	}
	for i, e := range batch {
		if err := w.prepare(ctx, e, nodes[i], parents[schema.Parent(e.Entity)]); err != nil {
			return err
		}
	}
	for batch = unfinishedEdits(batch); len(batch) > 0; {
		written, err := w.commitSome(ctx, batch)
		if err != nil {
			return err
		}
		batch = batch[written:]
	}
	return nil
}

func (w *settingsWriter) readNodes(ctx context.Context, batch []*settingsEdit) ([]coord.Node, error) {
	return w.conn.GetMany(ctx, xslices.Map(batch, func(e *settingsEdit) string { return layout.SettingsPath(e.Entity) }))
}

// readParents reads the defaults that the batch's edits of lists may start from. Those that
// cannot be read count as none, as they do in a description.
func (w *settingsWriter) readParents(ctx context.Context, batch []*settingsEdit) (map[cluster.Entity]cluster.Settings, error) {
	parents := map[cluster.Entity]cluster.Settings{}
	for _, e := range batch {
		parent := schema.Parent(e.Entity)
		if _, known := parents[parent]; known || !schema.EditsLists(e.SettingsChange) {
			continue
		}
		read, err := w.Settings(ctx, parent)
		if err != nil {
			return nil, err
		}
		parents[parent] = read[0].Settings
	}
	return parents, nil
}

// readFoldersAndTopics notes the folders' versions, and refuses the changes whose topic is gone.
func (w *settingsWriter) readFoldersAndTopics(ctx context.Context, batch []*settingsEdit) error {
	var (
		types  []cluster.EntityType
		topics []*settingsEdit
	)
	for _, e := range batch {
		if !slices.Contains(types, e.Entity.Type) {
			types = append(types, e.Entity.Type)
		}
		if e.Entity.Type == cluster.TopicEntity {
			topics = append(topics, e)
		}
	}
	nodes, err := w.conn.GetMany(ctx, append(xslices.Map(types, layout.SettingsFolder), layout.Topics, packed.Folder))
	if err != nil {
		return err
	}
	var pins []topicPin
	if len(topics) > 0 {
		names := xslices.Map(topics, func(e *settingsEdit) string { return e.Entity.Name })
		if pins, err = layoutOf(nodes[len(types)], nodes[len(types)+1]).pins(ctx, w.Session, names); err != nil {
			return err
		}
	}
	for i, e := range topics {
		switch pin := pins[i]; {
		case pin.origin == 0:
			e.finish(cluster.ErrUnknownTopicOrPartition.Errorf("topic %s does not exist", e.Entity.Name))
		case e.topic.origin != 0 && e.topic.origin != pin.origin:
			e.finish(cluster.ErrUnknownTopicOrPartition.Errorf("topic %s was deleted and made again while its settings were being changed", e.Entity.Name))
		default:
			e.topic = pin
		}
	}
	w.folders = map[cluster.EntityType]coord.Version{}
	for i, t := range types {
		w.folders[t] = nodes[i].Version
	}
	return nil
}

// prepare works out the write that makes a change, or finishes one that needs none or is refused.
func (w *settingsWriter) prepare(ctx context.Context, e *settingsEdit, node coord.Node, parent cluster.Settings) error {
	stored, extra, refusal := decodeEntitySettings(e.Entity, node)
	if refusal == nil {
		e.next, refusal = w.schema.Apply(e.SettingsChange, stored, parent)
	}
	if refusal == nil {
		refusal = cluster.ValidateSettings(e.Entity, e.next, w.validate)
	}
	if refusal != nil || w.validateOnly {
		e.finish(refusal)
		return nil
	}
	path := layout.SettingsPath(e.Entity)
	e.read, e.writes = node, []coord.Op{upsert(path, layout.EncodeSettings(e.next, extra), node)}
	// Clients and users come and go, so one without settings keeps no node.
	switch unneeded := layout.HasFreeNames(e.Entity.Type) && len(e.next) == 0 && extra == ""; {
	case unneeded && !node.Exists:
		e.writes = nil
	case unneeded:
		children, err := w.children(ctx, path)
		if err == nil && len(children) == 0 {
			e.writes = []coord.Op{coord.Delete(path, node.Version)}
		}
		return err
	}
	return nil
}

// commitSome writes as many of the leading edits as one transaction takes, and returns their number.
func (w *settingsWriter) commitSome(ctx context.Context, edits []*settingsEdit) (int, error) {
	if len(edits) > 1 && !w.singleNotices {
		bulk, err := w.allNodesHave(ctx, cluster.FeatureBulkNotices)
		if err != nil {
			return 0, err
		}
		w.singleNotices = !bulk
	}
	ops := w.transaction(edits)
	for limits := w.conn.Limits(); len(edits) > 1 && limits.Fit(ops) < len(ops); ops = w.transaction(edits) {
		edits = edits[:max(1, len(edits)*limits.Fit(ops)/len(ops))]
	}

	_, err := w.conn.Commit(ctx, ops...)
	switch {
	case err == nil:
		for _, e := range edits {
			e.finish(nil)
		}
		for t := range w.folders {
			if slices.ContainsFunc(edits, func(e *settingsEdit) bool { return e.Entity.Type == t && e.deletes() }) {
				w.folders[t]++ // this transaction has raised it
			}
		}
		return len(edits), nil
	case errors.Is(err, coord.ErrUnknownOutcome):
		err = w.resolveUnknown(ctx, edits)
	case errors.Is(err, coord.ErrNoNode):
		// The next read tells whether it was a topic or a folder that went.
		err = w.restoreFolders(ctx)
	case errs.IsAny(err, coord.ErrBadVersion, coord.ErrExists, coord.ErrNotEmpty):
		err = nil
	}
	if err != nil {
		return 0, err
	}
	return 0, errSettingsRace
}

// transaction returns the operations that make and announce the edits.
func (w *settingsWriter) transaction(edits []*settingsEdit) []coord.Op {
	var (
		ops              []coord.Op
		checked, removed []cluster.EntityType
	)
	for _, e := range edits {
		t := e.Entity.Type
		if e.read.Exists && !slices.Contains(checked, t) {
			checked, ops = append(checked, t), append(ops, coord.Check(layout.SettingsFolder(t), w.folders[t]))
		}
		if e.deletes() && !slices.Contains(removed, t) {
			removed, ops = append(removed, t), append(ops, settingsRemovedOp(t))
		}
		ops = append(ops, e.writes...)
		if t == cluster.TopicEntity {
			ops = append(ops, e.topic.check)
		}
		if w.singleNotices {
			ops = append(ops, layout.SettingsNoticeOp(e.Entity))
		}
	}
	if !w.singleNotices {
		ops = append(ops, layout.SettingsNoticeOp(xslices.Map(edits, func(e *settingsEdit) cluster.Entity { return e.Entity })...))
	}
	return ops
}

// resolveUnknown finishes the edits whose write, of unknown outcome, is what the
// store now holds. If it applied and another has followed, making the change once
// more is harmless, because every edit is idempotent.
func (w *settingsWriter) resolveUnknown(ctx context.Context, edits []*settingsEdit) error {
	var nodes []coord.Node
	err := w.conn.Settle(ctx)
	if err == nil {
		nodes, err = w.readNodes(ctx, edits)
	}
	if err != nil {
		for _, e := range edits {
			e.sent = true
		}
		return fmt.Errorf("%w: %w", coord.ErrUnknownOutcome, err)
	}
	for i, e := range edits {
		settings, _, err := decodeEntitySettings(e.Entity, nodes[i])
		replaced := nodes[i].Created != e.read.Created
		written := replaced || nodes[i].Version != e.read.Version
		// A node that stands in the place of the one to delete is somebody's later work.
		if replaced && e.deletes() || written && err == nil && maps.Equal(settings, e.next) {
			e.finish(nil)
		}
	}
	return nil
}

// restoreFolders makes the folders that someone has removed by hand.
func (w *settingsWriter) restoreFolders(ctx context.Context) error {
	err := w.conn.EnsurePath(ctx, layout.ConfigChanges)
	for _, t := range slices.Sorted(maps.Keys(w.folders)) {
		if err == nil {
			err = w.conn.EnsurePath(ctx, layout.SettingsFolder(t))
		}
	}
	return err
}

package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/xslices"
)

// ErrNotEmpty means that a root cannot be filled with a copy, because it holds something.
var ErrNotEmpty = errors.New("it is not empty")

// filling writes a copy of a cluster into a root. Nobody can use the root meanwhile. Each
// transaction checks the transfer's token, so one that a later attempt has replaced writes no more.
type filling struct {
	job      *Job
	transfer layout.Transfer
	layout   cluster.Layout
	// format is the data of the format's node without the transfer.
	format []byte
	// found is that node as [filling.inspect] read it.
	found formatState
}

// openJob starts a job on a root that need not hold a cluster, and on sessions that no follower
// guards. The caller ends it with the function that is returned.
func openJob(ctx context.Context, store *coord.Store, session coord.SessionConfig, cfg JobConfig) (*Job, func(), error) {
	connecting, cancel := context.WithTimeout(ctx, cfg.StepTimeout)
	defer cancel()
	sessions, err := store.Keep(connecting, session)
	if err != nil {
		return nil, nil, err
	}
	end := func() { _ = sessions.Close(context.WithoutCancel(ctx)) } // If that fails, the session times out.
	s, err := sessions.Session(connecting)
	if err != nil {
		end()
		return nil, nil, err
	}
	cfg.StoreName = store.String()
	return &Job{store: New(sessions), cfg: cfg, limits: s.Limits()}, end, nil
}

func freshFormat(ctx context.Context, j *Job) (formatState, error) {
	return step(ctx, j, func(ctx context.Context, s *Session) (formatState, error) { return s.freshFormat(ctx) })
}

// inspect refuses a root that holds anything but an unfinished copy of the same cluster, made in the same way.
func (f *filling) inspect(ctx context.Context) (err error) {
	if f.found, err = freshFormat(ctx, f.job); err != nil {
		return err
	}
	if f.found.unfinished() && f.found.Cluster == f.transfer.Cluster && (f.found.From == "") == (f.transfer.From == "") {
		return nil
	}
	names, err := f.job.children(ctx, "/")
	if err != nil || len(names) == 0 {
		return err
	}
	return fmt.Errorf("cannot fill %s: %w: it holds %.200s", f.job.cfg.StoreName, ErrNotEmpty, strings.Join(childPaths("", names), ", "))
}

func (f *filling) token() string { return layout.TransferToken(f.transfer.ID) }

func (f *filling) guard() guard {
	return guard{check: []coord.Op{coord.Check(f.token(), coord.AnyVersion)}, limits: f.job.limits}
}

// claim takes the root, provided that it is still as it was inspected, and gives it all that nodes
// need to register. The provenance comes with that, so a node that finds it can register.
func (f *filling) claim(ctx context.Context, origin layout.Provenance) error {
	f.transfer.Phase = layout.Filling
	format := layout.WithTransfer(f.format, f.transfer)
	ops := []coord.Op{coord.Create(layout.Regent, nil), coord.Create(layout.Format, format)}
	if f.found.unfinished() {
		ops = []coord.Op{coord.Delete(layout.TransferToken(f.found.ID), coord.AnyVersion), coord.Set(layout.Format, format, f.found.node.Version)}
	}
	err := f.job.commit(ctx, unguarded, append(ops, coord.Create(f.token(), nil)))
	if errs.IsAny(err, coord.ErrExists, coord.ErrNoNode, coord.ErrBadVersion) {
		return fmt.Errorf("cannot fill %s: %w: someone else has begun to write there", f.job.cfg.StoreName, ErrNotEmpty)
	}
	if err == nil && f.found.unfinished() {
		err = f.clear(ctx)
	}
	if err != nil {
		return err
	}
	ops = nil
	data := map[string][]byte{layout.ClusterID: layout.EncodeClusterID(f.transfer.Cluster)}
	if f.layout == cluster.LayoutCompact {
		data[layout.Topics] = []byte(packed.Mark)
	}
	for _, path := range layout.Skeleton() {
		if path != layout.Regent && path != layout.Format {
			ops = append(ops, coord.Create(path, data[path]))
		}
	}
	return f.job.commit(ctx, f.guard(), append(ops, coord.Create(layout.Origin, layout.EncodeProvenance(origin))))
}

// clear removes all but the claim.
func (f *filling) clear(ctx context.Context) (err error) {
	for range maxAttempts {
		var paths []string
		if paths, err = walk(ctx, f.job, func(path string) bool { return path != layout.Format && path != f.token() }); err != nil {
			return err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return path == layout.Regent })
		var ops []coord.Op
		for _, path := range slices.Backward(paths) {
			ops = append(ops, coord.Delete(path, coord.AnyVersion))
		}
		// Registrations may come and go while the tree is listed.
		if err = f.commitLevels(ctx, "removing an unfinished copy", ops); !errs.IsAny(err, coord.ErrNoNode, coord.ErrNotEmpty) {
			return err
		}
	}
	return err
}

// release leaves the root empty again.
func (f *filling) release(ctx context.Context) error {
	// What is being removed must not pass for a verified copy.
	if err := f.conclude(ctx, f.transfer); err != nil {
		return err
	}
	if err := f.clear(ctx); err != nil {
		return err
	}
	return f.commit(ctx, []coord.Op{
		coord.Delete(f.token(), coord.AnyVersion), coord.Delete(layout.Format, coord.AnyVersion), coord.Delete(layout.Regent, coord.AnyVersion),
	})
}

// errCopyReplaced is the refusal of a transaction whose token is gone.
var errCopyReplaced = errors.New("a later attempt has taken this copy's place")

func (f *filling) commit(ctx context.Context, ops []coord.Op) error {
	err := f.job.commit(ctx, f.guard(), ops)
	if refusal, ok := errors.AsType[*coord.OpError](err); ok && refusal.Index == 0 && errors.Is(err, coord.ErrNoNode) {
		return errCopyReplaced
	}
	return err
}

func depth(op coord.Op) int { return strings.Count(op.Path, "/") }

// commitLevels applies operations that are sorted by depth, up or down. Those of one depth do not
// depend on each other, so several transactions are under way at once.
func (f *filling) commitLevels(ctx context.Context, doing string, ops []coord.Op) error {
	var mu sync.Mutex
	done, total, g := 0, len(ops), f.guard()
	f.job.progress(doing, 0, total)
	for len(ops) > 0 {
		end := slices.IndexFunc(ops, func(op coord.Op) bool { return depth(op) != depth(ops[0]) })
		if end < 0 || g.fit(ops) == len(ops) { // Within one transaction, the order is kept anyway.
			end = len(ops)
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(callsInFlight / 4)
		for level := ops[:end]; len(level) > 0; {
			batch := level[:g.fit(level)]
			level = level[len(batch):]
			group.Go(func() error {
				err := f.commit(ctx, batch)
				mu.Lock()
				defer mu.Unlock()
				if err == nil {
					done += len(batch)
					f.job.progress(doing, done, total)
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		ops = ops[end:]
	}
	return nil
}

// encode returns the writes that put an image into a root that has been claimed, parents first. It
// refuses what is too large for the store.
func (f *filling) encode(im *layout.Image) ([]coord.Op, error) {
	nodes := map[string][]byte{}
	if epoch := int(im.ControllerEpoch); epoch > 0 {
		nodes[layout.ControllerEpoch] = []byte(strconv.Itoa(epoch))
	}
	for _, n := range im.Nodes {
		nodes[n.Path] = n.Data
		// The nodes are not from one moment, so a folder may have gone before it was read.
		for parent, _ := coord.SplitPath(n.Path); parent != "/"; parent, _ = coord.SplitPath(parent) {
			if _, listed := nodes[parent]; !listed {
				nodes[parent] = nil
			}
		}
	}
	var ops []coord.Op
	skeleton := layout.Skeleton()
	for _, path := range slices.Sorted(maps.Keys(nodes)) {
		switch data := nodes[path]; {
		case len(data) > f.job.limits.MaxValue:
			return nil, fmt.Errorf("%s is %w for %s: it has %d bytes", path, coord.ErrTooLarge, f.job.cfg.StoreName, len(data))
		case !slices.Contains(skeleton, path):
			ops = append(ops, coord.Create(path, data))
		case len(data) > 0:
			ops = append(ops, coord.Set(path, data, 0))
		}
	}
	topics, err := f.encodeTopics(im)
	ops = append(ops, topics...)
	slices.SortStableFunc(ops, func(a, b coord.Op) int { return cmp.Compare(depth(a), depth(b)) })
	return ops, err
}

func (f *filling) encodeTopics(im *layout.Image) (ops []coord.Op, err error) {
	if f.layout == cluster.LayoutCompact {
		return packed.Build(xslices.Map(im.Topics, packedContent))
	}
	for i := range im.Topics {
		topic := im.Topics[i].KafkaOps()
		if size := len(topic[0].Data); size > f.job.limits.MaxValue {
			return nil, fmt.Errorf("topic %s is %w for Kafka's layout in %s: its node would have %d bytes, and the limit is %d",
				im.Topics[i].Name, coord.ErrTooLarge, f.job.cfg.StoreName, size, f.job.limits.MaxValue)
		}
		ops = append(ops, topic...)
	}
	return ops, nil
}

func packedContent(t layout.ImageTopic) packed.Content {
	c := packed.Content{
		Attributes: packed.Attributes{Name: t.Name, ID: t.ID, RepairedEpoch: t.RepairedEpoch, SingleOwner: t.SingleOwner, Extra: t.Extra},
		Partitions: make([]cluster.Partition, len(t.Partitions)), StateExtras: map[cluster.PartitionID]layout.Extra{},
	}
	for i, s := range t.States {
		p := &c.Partitions[i]
		if p.ID, p.Assignment, p.Leader = cluster.PartitionID(i), t.Partitions[i], cluster.NoBroker; s.Exists {
			p.PartitionState = s.PartitionState
		}
		if s.Extra != "" {
			c.StateExtras[p.ID] = s.Extra
		}
	}
	return c
}

// drawIDs makes sure that no broker id among the first n is handed out. The counter is a node's
// version, as Kafka and every release read it, so it takes a transaction for each.
func (f *filling) drawIDs(ctx context.Context, n int32) error {
	const doing, perStep = "raising the counter of broker ids", 256
	for first := true; ; first = false {
		nodes, err := f.job.get(ctx, layout.BrokerSeqID)
		if err != nil {
			return err
		}
		drawn := int(nodes[0].Version)
		if first {
			f.job.progress(doing, 0, int(n))
		} else {
			f.job.progress(doing, min(drawn, int(n)), int(n))
		}
		if drawn >= int(n) {
			return nil
		}
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(callsInFlight / 4)
		for range min(int(n)-drawn, perStep) {
			group.Go(func() error { return f.commit(ctx, []coord.Op{coord.Set(layout.BrokerSeqID, nil, coord.AnyVersion)}) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
}

// write stores an image with the operations that [filling.encode] gave for it, and reads it back as
// a client would.
func (f *filling) write(ctx context.Context, im *layout.Image, ops []coord.Op) error {
	if err := f.commitLevels(ctx, "writing nodes", ops); err != nil {
		return err
	}
	if err := f.drawIDs(ctx, im.DrawnIDs); err != nil {
		return err
	}
	reader, err := f.job.store.Begin(ctx, f.job.cfg)
	if err != nil {
		return err
	}
	read, err := imageReader{job: reader}.read(ctx)
	if err == nil {
		err = im.Difference(read)
	}
	if err != nil {
		return fmt.Errorf("verify the copy in %s: %w", f.job.cfg.StoreName, err)
	}
	return nil
}

// conclude writes the phase that follows a step. With the zero value, it ends the transfer.
func (f *filling) conclude(ctx context.Context, next layout.Transfer) error {
	now, err := freshFormat(ctx, f.job)
	if err != nil {
		return err
	}
	ops := []coord.Op{coord.Delete(f.token(), coord.AnyVersion), now.with(next)}
	if (formatState{Transfer: next}).unfinished() { // The token lasts as long as the copy may be cleared.
		ops = ops[1:]
	}
	return f.commit(ctx, ops)
}

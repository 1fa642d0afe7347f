package metastore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/xslices"
)

// callsInFlight is how many listings, or transactions, of a copy are under way at once.
const callsInFlight = 16

// maxTopicReads bounds how often a topic is read that keeps changing.
const maxTopicReads = 50

// imageReader reads all that a cluster keeps.
type imageReader struct {
	job *Job
	// busy says that the cluster may be changing.
	busy bool
}

// read returns a state that a controller could take over, although it is not from one moment. A
// controller writes a topic's states before it records a restart or removes a request, so those
// nodes are read first: the image may have work to do again, and never has lost any.
func (r imageReader) read(ctx context.Context) (*layout.Image, error) {
	im := &layout.Image{ImageHead: layout.ImageHead{Layout: r.job.Layout, Time: time.Now().UTC().Truncate(time.Second)}}
	var err error
	if im.Nodes, err = r.plainNodes(ctx); err != nil {
		return nil, err
	}
	if err := r.addTopics(ctx, im); err != nil {
		return nil, err
	}
	slices.SortFunc(im.Nodes, layout.CompareNodes)
	slices.SortFunc(im.Topics, func(a, b layout.ImageTopic) int { return strings.Compare(a.Name, b.Name) })
	// The counters come last, so that they are above all that the rest holds.
	return im, r.addCounters(ctx, im)
}

// plainNodes reads the nodes that are copied as they are, but for those that belong to a topic.
func (r imageReader) plainNodes(ctx context.Context) (nodes []layout.ImageNode, err error) {
	ofTopics := []string{layout.DeleteTopics, layout.SettingsFolder(cluster.TopicEntity)}
	paths, err := walk(ctx, r.job, func(path string) bool { return layout.IsCopied(path) && !slices.Contains(ofTopics, path) })
	if err != nil {
		return nil, err
	}
	return nodes, readEach(ctx, r.job, "reading nodes", paths, func(path string) string { return path }, func(path string, node coord.Node) {
		if node.Exists && node.Owner == 0 {
			nodes = append(nodes, layout.ImageNode{Path: path, Data: node.Data})
		}
	})
}

// walk lists a cluster's tree, parents first. It leaves out each node that is not wanted, with all below it.
func walk(ctx context.Context, j *Job, wanted func(path string) bool) (all []string, err error) {
	names, err := j.children(ctx, "/")
	level := slices.DeleteFunc(childPaths("", names), func(path string) bool { return !slices.Contains(layout.TopLevel(), path) })
	for len(level) > 0 && err == nil {
		level = slices.DeleteFunc(level, func(path string) bool { return !wanted(path) })
		below := make([][]string, len(level))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(callsInFlight)
		for i, path := range level {
			group.Go(func() error {
				names, err := j.children(ctx, path)
				below[i] = childPaths(path, names)
				return err
			})
		}
		err = group.Wait()
		all, level = append(all, level...), slices.Concat(below...)
	}
	return all, err
}

// addTopics reads each topic again until its node is the same after its states and settings as
// before them. All that was read in between then belongs to that assignment.
func (r imageReader) addTopics(ctx context.Context, im *layout.Image) error {
	names, err := r.job.TopicNames(ctx)
	pause := backoff.Backoff{Max: 200 * time.Millisecond}
	for reads := 1; len(names) > 0 && err == nil; reads++ {
		names, err = r.addStable(ctx, im, names)
		switch {
		case len(names) == 0 || err != nil:
		case reads == maxTopicReads:
			err = fmt.Errorf("topic %s changed during each of %d reads: try again when fewer of its partitions are moving", names[0], reads)
		case !pause.Wait(ctx):
			err = ctx.Err()
		}
	}
	return err
}

// addStable reads the named topics once, and returns the names of those that changed meanwhile.
func (r imageReader) addStable(ctx context.Context, im *layout.Image, names []string) (changed []string, err error) {
	topics, err := r.job.Topics(ctx, names)
	if err != nil {
		return nil, err
	}
	own := map[string][]layout.ImageNode{}
	read := func(topics []*StoredTopic, path func(name string) string) error {
		return readEach(ctx, r.job, "reading settings", topics, func(t *StoredTopic) string { return path(t.Name) }, func(t *StoredTopic, node coord.Node) {
			if node.Exists && node.Owner == 0 {
				own[t.Name] = append(own[t.Name], layout.ImageNode{Path: path(t.Name), Data: node.Data})
			}
		})
	}
	deleting := slices.DeleteFunc(slices.Clone(topics), func(t *StoredTopic) bool { return !t.Deleting })
	if err := cmp.Or(read(topics, topicSettingsPath), read(deleting, layout.DeleteTopicPath)); err != nil {
		return nil, err
	}
	after := topics
	if r.busy {
		if after, err = r.job.Assignments(ctx, xslices.Map(topics, func(t *StoredTopic) string { return t.Name })); err != nil {
			return nil, err
		}
	}
	now := make(map[string]*StoredTopic, len(after))
	for _, t := range after {
		now[t.Name] = t
	}
	for _, t := range topics {
		switch image := t.image(); {
		case r.busy && !unchanged(t, &image, now[t.Name]):
			changed = append(changed, t.Name)
		case t.Damage != nil || len(t.DamagedStates) > 0:
			return nil, refuseDamaged(t)
		default:
			im.Topics, im.Nodes = append(im.Topics, image), append(im.Nodes, own[t.Name]...)
		}
	}
	return changed, nil
}

func unchanged(t *StoredTopic, image *layout.ImageTopic, now *StoredTopic) bool {
	if now == nil || now.Deleting != t.Deleting || revisionOf(now.node) != revisionOf(t.node) {
		return false
	}
	after := now.image().Topic
	if image.SingleOwner != nil && len(after.Partitions) == len(image.Partitions) {
		after.Partitions = image.Partitions // A shard's state alone says who has it.
	}
	return image.SameNode(after)
}

// refuseDamaged says why a topic cannot be copied. Leaving it out would have its replicas deleted.
func refuseDamaged(t *StoredTopic) error {
	d := t.Damage
	if d == nil {
		d = t.DamagedStates[slices.Min(slices.Collect(maps.Keys(t.DamagedStates)))]
	}
	return fmt.Errorf("topic %.250q is damaged, so repair it first, as 'regent status' says: %s: %w", t.Name, d.Subject, d.Cause)
}

func (t *StoredTopic) image() layout.ImageTopic {
	image := layout.ImageTopic{
		Name: t.Name, RepairedEpoch: t.RepairedEpoch, States: make([]layout.ImageState, len(t.Partitions)),
		Topic: layout.Topic{ID: cmp.Or(t.ID, t.KeptID), Partitions: make([]cluster.Assignment, len(t.Partitions)), SingleOwner: t.SingleOwner(), Extra: t.extra},
	}
	for i := range t.Partitions {
		p := &t.Partitions[i]
		if image.Partitions[i] = p.Assignment; p.HasState() {
			image.States[i] = layout.ImageState{Exists: true, PartitionState: p.PartitionState, Extra: t.nodesOf(p.ID).extra}
		}
		if p.SingleOwner != nil && len(p.ISR) > 0 { // What was read is derived from the state, and is not for storing.
			image.Partitions[i] = cluster.Assignment{Replicas: p.ISR[:1]}
		}
	}
	return image
}

func (r imageReader) addCounters(ctx context.Context, im *layout.Image) (err error) {
	if im.ClusterID, im.ControllerEpoch, err = r.job.Identity(ctx); err != nil {
		return err
	}
	if im.ClusterID == "" {
		return fmt.Errorf("%w at %s: %s is missing", ErrNoCluster, r.job.cfg.StoreName, layout.ClusterID)
	}
	nodes, err := r.job.get(ctx, layout.Format, layout.BrokerSeqID)
	if err != nil {
		return err
	}
	im.Format, im.DrawnIDs = layout.OwnVersion(nodes[0].Data), int32(nodes[1].Version)
	for _, n := range im.Nodes {
		if folder, _ := coord.SplitPath(n.Path); folder == layout.BrokerRecords {
			record, _ := layout.DecodeBrokerRecord(n.Data) // One that cannot be read has no epoch.
			im.BrokerEpoch = max(im.BrokerEpoch, record.Epoch)
		}
	}
	registered, err := step(ctx, r.job, func(ctx context.Context, s *Session) ([]registryEntry, error) { return s.readRegistry(ctx) })
	for _, entry := range registered {
		im.BrokerEpoch = max(im.BrokerEpoch, layout.RegistrationEpoch(entry.node))
	}
	return err
}

// foreignNodes lists what lies directly under the root and is no part of a cluster, such as Kafka's ACLs.
func foreignNodes(ctx context.Context, j *Job) ([]string, error) {
	names, err := j.children(ctx, "/")
	return slices.DeleteFunc(childPaths("", names), func(path string) bool { return slices.Contains(layout.TopLevel(), path) }), err
}

package metastore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// ImageSummary describes a copy of a cluster.
type ImageSummary struct {
	ClusterID          string
	Time               time.Time
	ControllerEpoch    cluster.ControllerEpoch
	Topics, Partitions int
	// Foreign lists what lay under the root and was left out, since it is no part of a cluster.
	Foreign []string
}

func summarize(im *layout.Image) ImageSummary {
	return ImageSummary{ClusterID: im.ClusterID, Time: im.Time, ControllerEpoch: im.ControllerEpoch, Topics: len(im.Topics), Partitions: im.Partitions()}
}

// SaveBackup writes all that the job's cluster keeps to w. It writes nothing until it has read everything.
func SaveBackup(ctx context.Context, j *Job, w io.Writer) (ImageSummary, error) {
	im, err := imageReader{job: j, busy: true}.read(ctx)
	if err != nil {
		return ImageSummary{}, err
	}
	summary := summarize(im)
	if summary.Foreign, err = foreignNodes(ctx, j); err != nil {
		return ImageSummary{}, err
	}
	if err := layout.WriteBackup(w, im); err != nil {
		return ImageSummary{}, fmt.Errorf("write the backup: %w", err)
	}
	return summary, nil
}

// Restore says how a backup is to fill a root.
type Restore struct {
	// Store is one that no follower guards.
	Store   *coord.Store
	Session coord.SessionConfig
	Job     JobConfig
	// Layout is the backup's if empty.
	Layout cluster.Layout
	// Margin is added to every epoch.
	Margin int32
	// Hold keeps nodes off the root until [Job.Recover] has run.
	Hold   bool
	DryRun bool
}

// maxIDMargin bounds the margin of the broker ids, each of which costs a transaction.
const maxIDMargin = 1000

// Run restores a backup. It checks the file and the root before it writes. After a failure no node
// can use the root, and another run clears it.
func (r Restore) Run(ctx context.Context, backup []byte) (ImageSummary, error) {
	im, err := layout.ReadBackup(backup)
	if err != nil {
		return ImageSummary{}, err
	}
	r.Layout = cmp.Or(r.Layout, im.Layout, cluster.LayoutKafka)
	if err := r.raise(im); err != nil {
		return ImageSummary{}, err
	}
	job, end, err := openJob(ctx, r.Store, r.Session, r.Job)
	if err != nil {
		return ImageSummary{}, err
	}
	defer end()
	f := &filling{job: job, layout: r.Layout, format: im.FormatIn(r.Layout), transfer: layout.Transfer{ID: rand.Text(), Cluster: im.ClusterID}}
	if err := f.inspect(ctx); err != nil {
		return ImageSummary{}, err
	}
	ops, err := f.encode(im)
	if err != nil || r.DryRun {
		return summarize(im), err
	}
	origin := layout.Provenance{Transfer: f.transfer.ID}
	if r.Layout == cluster.LayoutCompact { // In Kafka's layout, Kafka and the first release go by the bare stamp.
		origin.EpochBase = im.BrokerEpoch + epochMargin
	}
	err = f.claim(ctx, origin)
	if errors.Is(err, ErrNotEmpty) {
		return ImageSummary{}, err
	}
	if err == nil {
		err = f.write(ctx, im, ops)
	}
	if err == nil {
		var next layout.Transfer
		if r.Hold {
			next = layout.Transfer{ID: f.transfer.ID, Phase: layout.Held}
		}
		err = f.conclude(ctx, next)
	}
	if err != nil {
		return ImageSummary{}, fmt.Errorf("the restore is incomplete, so run it again: %w", err)
	}
	return summarize(im), nil
}

// RaiseEpoch returns an epoch with a margin added. It leaves half of the range for the cluster's life.
func RaiseEpoch[E ~int32](epoch E, margin int32) (E, error) {
	if raised := int64(epoch) + int64(margin); raised <= math.MaxInt32/2 {
		return E(raised), nil
	}
	return 0, fmt.Errorf("epoch %d leaves no room for a margin of %d", epoch, margin)
}

// raise lifts every counter of an image above what the cluster can have reached since.
func (r Restore) raise(im *layout.Image) (err error) {
	if im.ControllerEpoch, err = RaiseEpoch(im.ControllerEpoch, r.Margin); err != nil {
		return fmt.Errorf("controller %w", err)
	}
	if im.DrawnIDs, err = RaiseEpoch(im.DrawnIDs, min(r.Margin, maxIDMargin)); err != nil {
		return errors.New("the counter of broker ids leaves no room for a margin")
	}
	for _, t := range im.Topics {
		for p := range t.States {
			s := &t.States[p]
			if !s.Exists { // It may have had leaders since. No replica is known to lack any of its data.
				s.Exists, s.PartitionState = true, cluster.PartitionState{Leader: cluster.NoBroker, ISR: t.Partitions[p].Replicas}
			}
			s.ControllerEpoch = im.ControllerEpoch
			s.PartitionState = Unleased(s.PartitionState, t.SingleOwner)
			if s.LeaderEpoch, err = RaiseEpoch(s.LeaderEpoch, r.Margin); err != nil {
				return fmt.Errorf("%s-%d: leader %w", t.Name, p, err)
			}
			if r.Layout == cluster.LayoutKafka {
				s.PartitionEpoch = 0 // It is the version of a new node.
			} else if s.PartitionEpoch, err = RaiseEpoch(s.PartitionEpoch, r.Margin); err != nil {
				return fmt.Errorf("%s-%d: partition %w", t.Name, p, err)
			}
		}
	}
	block := layout.ImageNode{Path: layout.ProducerIDBlock}
	i, found := slices.BinarySearchFunc(im.Nodes, block, layout.CompareNodes)
	if !found {
		im.Nodes = slices.Insert(im.Nodes, i, block)
	}
	if im.Nodes[i].Data, err = skipProducerBlocks(im.Nodes[i].Data, r.Margin); err != nil {
		return fmt.Errorf("the backup's %s cannot be read: %w", block.Path, err)
	}
	return nil
}

// Unleased returns a state as a restore or a recovery writes it. A shard with a lease may have had
// any owner since, so it gets none, which makes the controller wait for a whole lease.
func Unleased(s cluster.PartitionState, kind *cluster.SingleOwner) cluster.PartitionState {
	if kind != nil && kind.Lease > 0 {
		s.Leader, s.Queued = cluster.NoBroker, nil
	}
	return s
}

// skipProducerBlocks returns the data of the producer ids' node once some more blocks are taken as given out.
func skipProducerBlocks(data []byte, blocks int32) ([]byte, error) {
	block, err := layout.DecodeProducerIDs(data)
	block.Last += int64(blocks) * idsPerProducerBlock
	block.First = block.Last - idsPerProducerBlock + 1
	return layout.EncodeProducerIDs(block), err
}

func readFormat(ctx context.Context, j *Job) (formatState, error) {
	nodes, err := j.get(ctx, layout.Format)
	if err != nil {
		return formatState{}, err
	}
	return decodeFormatState(nodes[0])
}

// endHold lets nodes use a root that was restored from a backup. On any other it does nothing.
func endHold(ctx context.Context, j *Job) error {
	now, err := readFormat(ctx, j)
	if err != nil || now.Phase != layout.Held {
		return err
	}
	return j.commit(ctx, unguarded, []coord.Op{now.with(layout.Transfer{})})
}

// admitSingleOwners raises the format if a recovery writes a single-owner topic that the store lacked.
func admitSingleOwners(ctx context.Context, j *Job, topics []TopicRewrite) error {
	if !slices.ContainsFunc(topics, func(w TopicRewrite) bool { return w.SingleOwner != nil }) {
		return nil
	}
	now, err := readFormat(ctx, j)
	if err != nil || layout.OwnVersion(now.node.Data) >= layout.SecondFormat {
		return err
	}
	data := layout.WithTransfer(layout.EncodeFormatVersion(layout.SecondFormat), now.Transfer)
	return j.commit(ctx, unguarded, []coord.Op{upsert(layout.Format, data, now.node)})
}

// TransferNotes says what a transfer keeps the job's cluster from doing, if anything.
func TransferNotes(ctx context.Context, j *Job) ([]cluster.Note, error) {
	now, err := readFormat(ctx, j)
	if err != nil || now.obstacle() == nil {
		return nil, err
	}
	return []cluster.Note{{Subject: layout.Format, Text: now.obstacle().Error()}}, nil
}

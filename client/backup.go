package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// ErrNotEmpty means that the root which a restore or a migration was to fill holds something.
var ErrNotEmpty = metastore.ErrNotEmpty

// CopySummary describes a copy of a cluster: a backup, a restore or a migration.
type CopySummary struct {
	ClusterID string `json:"cluster_id"`
	// Time is when the cluster was read.
	Time time.Time `json:"time"`
	// ControllerEpoch is the copy's, so after a restore it is the raised one.
	ControllerEpoch cluster.ControllerEpoch `json:"controller_epoch"`
	Topics          int                     `json:"topics"`
	Partitions      int                     `json:"partitions"`
	// Foreign lists the nodes directly under the root that were left out, because they are no
	// part of a cluster. Kafka's ACLs are among those.
	Foreign []string `json:"foreign,omitempty"`
}

// SaveBackup writes all that the client's cluster keeps to w, in the form that docs/backup.md
// describes. The cluster may be busy, and need have no controller. Nothing is written to w until all
// has been read, and a damaged topic is refused. The backup holds every setting, secret ones too.
func SaveBackup(ctx context.Context, c *Client, w io.Writer) (CopySummary, error) {
	c.catchUp(ctx)
	return inJob(ctx, c, func(job *metastore.Job) (CopySummary, error) {
		saved, err := metastore.SaveBackup(ctx, job, w)
		return CopySummary(saved), err
	})
}

// Restore says how [RestoreBackup] fills a root. The zero value works.
type Restore struct {
	// Layout is that of the new root. The default is the one that the cluster had.
	Layout cluster.Layout
	// AcceptDataLoss lets nodes start on the backup as it is. They delete the replicas that they
	// were given after it, and its ISRs may elect a leader that lacks data. Without it, no node can
	// use the root until [Client.Recover] has run.
	AcceptDataLoss bool
	// Margin is as in [Recovery]. The counter of broker ids is raised by it too, but by at most 1,000.
	Margin int32
	// DryRun only checks the backup and the root.
	DryRun bool
}

// RestoreBackup fills the client's root, which must be empty, with what [SaveBackup] wrote, and
// raises every epoch and counter. It checks the backup and the root before it writes, and reads all
// back afterwards. If it fails part of the way, no node can use the root; run it again.
func RestoreBackup(ctx context.Context, c *Client, backup io.Reader, r Restore) (CopySummary, error) {
	if r.Margin < 0 {
		return CopySummary{}, fmt.Errorf("the margin is %d, and must be above 0", r.Margin)
	}
	if err := r.Layout.Validate(); err != nil {
		return CopySummary{}, err
	}
	data, err := io.ReadAll(backup)
	if err != nil {
		return CopySummary{}, fmt.Errorf("read the backup: %w", err)
	}
	restored, err := metastore.Restore{
		Store: c.follower.Current(), Session: c.cfg.session(), Job: *c.job,
		Layout: r.Layout, Margin: cmp.Or(r.Margin, DefaultMargin), Hold: !r.AcceptDataLoss, DryRun: r.DryRun,
	}.Run(ctx, data)
	if err != nil {
		return CopySummary{}, err
	}
	c.catchUp(ctx)
	return CopySummary(restored), nil
}

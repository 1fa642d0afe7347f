package client

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// DefaultMargin is how far [Client.Recover] raises epochs, unless told otherwise, and
// how far [Client.Repair] raises them.
const DefaultMargin = 100_000

// Recovery says how to bring back a cluster whose store was restored from an older backup.
type Recovery struct {
	// Saved is what the brokers last knew; see [Survey]. Its topics, replicas and
	// ISRs replace the backup's. Without it the backup's stand, and each broker
	// deletes the replicas that it was given after the backup.
	Saved *cluster.Metadata
	// Settings, if set, has the settings of the saved topics. Only a topic that the backup lacks gets them.
	Settings *SavedSettings
	// Margin is added to every epoch. It must exceed the number of times that any
	// one has risen since Saved or, without that, the backup. Zero is [DefaultMargin].
	Margin int32
	// DryRun only tells what would be done.
	DryRun bool
}

// SavedSettings has the settings that were saved for a [Recovery]. It is a type of its own so that a
// Recovery can still be compared with ==.
type SavedSettings struct {
	// Topics has each topic's settings under its name.
	Topics map[string]cluster.Settings
}

// Recovered says what a recovery changed.
type Recovered struct {
	// ControllerEpoch is the raised one. The next controller has one more.
	ControllerEpoch cluster.ControllerEpoch `json:"controller_epoch"`
	// Partitions counts those whose leader epoch was raised, which is all.
	Partitions int `json:"partitions"`
	// Added names the saved topics that the backup lacked, or had an earlier topic
	// in place of. They have no settings, unless Configured names them too.
	Added      []string `json:"added"`
	Configured []string `json:"configured,omitempty"`
	// Changed lists the other partitions whose replicas or ISR the backup had wrong.
	Changed []cluster.TopicPartition `json:"changed"`
	// Unconfirmed names the topics that only the backup has. They are kept.
	Unconfirmed []string `json:"unconfirmed"`
}

// Recover raises the controller epoch, every leader epoch and the producer ids
// above all that a restored store has forgotten. No node may run: it waits, up to
// the client's timeout, for the registrations in the backup to expire.
//
// It checks everything before it writes, but writes in many transactions. If it
// fails part of the way, run it again before any node starts. Its last write lets
// nodes use a root that [RestoreBackup] has filled.
func (c *Client) Recover(ctx context.Context, rec Recovery) (Recovered, error) {
	if rec.Margin = cmp.Or(rec.Margin, DefaultMargin); rec.Margin < 0 {
		return Recovered{}, fmt.Errorf("the margin is %d, and must be above 0", rec.Margin)
	}
	if rec.Saved == nil {
		rec.Saved = &cluster.Metadata{}
	}
	if err := checkSaved(rec.Saved); err != nil {
		return Recovered{}, fmt.Errorf("the saved metadata: %w", err)
	}
	if !rec.DryRun {
		if err := c.awaitNoNodes(ctx); err != nil {
			return Recovered{}, err
		}
	}
	job, err := c.begin(ctx)
	if err != nil {
		return Recovered{}, err
	}
	restored, err := readBackup(ctx, job)
	if err != nil {
		return Recovered{}, err
	}
	plan, err := planRecovery(restored, rec.Saved, rec.Margin)
	if err != nil {
		return Recovered{}, err
	}
	if err := plan.addSettings(cmp.Or(rec.Settings, &SavedSettings{}).Topics); err != nil {
		return Recovered{}, err
	}
	return plan.result, job.Recover(ctx, plan.writes, rec.DryRun)
}

// awaitNoNodes waits for the registrations in a backup to expire.
func (c *Client) awaitNoNodes(ctx context.Context) error {
	for pause, start := newBackoff(), time.Now(); ; {
		nodes, err := c.liveNodes(ctx)
		if err != nil || len(nodes) == 0 {
			return err
		}
		if i := slices.IndexFunc(nodes, func(b metastore.StoredBroker) bool { return b.Permanent }); i >= 0 {
			return fmt.Errorf("node %d is still registered, and its registration is not ephemeral, so it will never expire: remove it from the store", nodes[i].ID)
		}
		if time.Since(start) >= c.cfg.Timeout || !pause.Wait(ctx) {
			return cmp.Or(ctx.Err(), fmt.Errorf("node %d is still registered: stop every node, and let its session expire", nodes[0].ID))
		}
	}
}

func readBackup(ctx context.Context, job *metastore.Job) (b backup, err error) {
	if b.clusterID, b.epoch, err = job.Identity(ctx); err != nil {
		return b, err
	}
	names, err := job.TopicNames(ctx)
	if err != nil {
		return b, err
	}
	if b.topics, err = job.Topics(ctx, names); err != nil {
		return b, err
	}
	for _, t := range b.topics {
		if t.Damage != nil && t.Damage.Kind == metastore.TooFewPartitions {
			if err := job.ReadUnlisted(ctx, t); err != nil {
				return b, err
			}
		}
	}
	return b, nil
}

package regent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/defaults"
	"github.com/regent/regent/internal/errs"
)

// declarer sees to it that the topics of [Config.Topics] exist.
type declarer struct {
	admin *client.Client
	// missing has those that have yet to be found or made.
	missing []cluster.NewTopic
	log     hclog.Logger
}

// check drops the topics that exist. It fails only if one of them contradicts its declaration.
func (d *declarer) check(ctx context.Context) (conflict error) {
	d.missing = slices.DeleteFunc(d.missing, func(wanted cluster.NewTopic) bool {
		found, err := d.admin.Describe(ctx, wanted.Name)
		if err != nil || len(found.Topics) != 1 || found.Topics[0].Deleting || len(found.Topics[0].Partitions) == 0 {
			return false
		}
		conflict = errors.Join(conflict, compareDeclared(wanted, found.Topics[0].Partitions))
		return true
	})
	return conflict
}

// compareDeclared lets operators expand, move and configure a topic. What the service's correctness
// rests on must be as it was declared.
func compareDeclared(wanted cluster.NewTopic, found []cluster.Partition) error {
	count := int(wanted.Partitions)
	if len(wanted.Assignment) > 0 {
		count = len(wanted.Assignment)
	}
	switch kind := found[0].SingleOwner; {
	case kind == nil && wanted.SingleOwner == nil:
	case kind == nil:
		return cluster.ErrTopicExists.Errorf("topic %s is replicated, and is declared with single owners", wanted.Name)
	case wanted.SingleOwner == nil:
		return cluster.ErrTopicExists.Errorf("topic %s has single owners, and is declared as replicated", wanted.Name)
	case count > 0 && count != len(found):
		return cluster.ErrTopicExists.Errorf("topic %s has %d shards, and is declared with %d; keys would go to the wrong ones", wanted.Name, len(found), count)
	case kind.Lease != wanted.SingleOwner.Lease:
		return cluster.ErrTopicExists.Errorf("topic %s has a lease of %v, and is declared with %v", wanted.Name, kind.Lease, wanted.SingleOwner.Lease)
	}
	return nil
}

// create tries each missing topic once. It fails only for what waiting cannot cure.
func (d *declarer) create(ctx context.Context, level hclog.Level) error {
	for _, wanted := range d.missing {
		_, err := d.admin.CreateTopic(ctx, wanted)
		switch {
		case errs.IsAny(err, cluster.ErrInvalidTopic, cluster.ErrInvalidPartitions, cluster.ErrInvalidSettings, cluster.ErrInvalidRequest, cluster.ErrNotAuthorized):
			return fmt.Errorf("create topic %s: %w", wanted.Name, err)
		case err != nil && !errors.Is(err, cluster.ErrTopicExists) && ctx.Err() == nil:
			d.log.Log(level, "a declared topic cannot be created yet; trying again", "topic", wanted.Name, "error", err)
		}
	}
	return d.check(ctx)
}

// finish goes on until no topic is missing, or ctx ends.
func (d *declarer) finish(ctx context.Context) error {
	defer d.close()
	for pause := (backoff.Backoff{Max: 2 * time.Second}); len(d.missing) > 0 && pause.Wait(ctx); {
		if err := d.create(ctx, hclog.Debug); err != nil {
			return err
		}
	}
	return nil
}

// close may be called again. A session that cannot be closed holds nothing.
func (d *declarer) close() { _ = d.admin.Close() }

func validateDeclared(topics []cluster.NewTopic) error {
	for i, t := range topics {
		if err := defaults.NewTopic(t).Validate(); err != nil {
			return fmt.Errorf("topic %d of Topics: %w", i+1, err)
		}
		if slices.ContainsFunc(topics[:i], func(other cluster.NewTopic) bool { return other.Name == t.Name }) {
			return fmt.Errorf("topic %s is in Topics twice", t.Name)
		}
	}
	return nil
}

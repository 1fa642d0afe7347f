package metastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/errs"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/text"
	"github.com/regent/regent/internal/xslices"
)

// ControllerStatus is what the store says about the controller.
type ControllerStatus struct {
	// Active is [cluster.NoBroker] if no node has won an election.
	Active cluster.BrokerID
	Epoch  cluster.ControllerEpoch
	// KRaft says that a KRaft controller holds the claim, for a migration.
	KRaft bool

	claim, counter coord.Node
}

// Succeeds reports whether c shows a controller that was elected after old was read.
func (c ControllerStatus) Succeeds(old ControllerStatus) bool {
	return c.Active != cluster.NoBroker && c.claim.Created != old.claim.Created
}

func (j *Job) decodeController(claim, counter coord.Node) ControllerStatus {
	c := ControllerStatus{Active: cluster.NoBroker, claim: claim, counter: counter}
	if epoch, err := strconv.ParseUint(strings.TrimSpace(string(text.Decode(counter.Data))), 10, 31); err == nil {
		c.Epoch = cluster.ControllerEpoch(epoch)
	} else if counter.Exists {
		j.note("", layout.ControllerEpoch, fmt.Errorf("%.40q is not an epoch", counter.Data))
	}
	if !claim.Exists {
		return c
	}
	switch decoded, err := layout.DecodeClaim(claim.Data); {
	case err != nil:
		j.note("", layout.Controller, err)
	case decoded.KRaft:
		c.KRaft = true
		j.note("", layout.Controller, errors.New("the claim belongs to a KRaft migration, and is left alone"))
	case claim.Owner == 0 || claim.Version != 0:
		j.note("", layout.Controller, errors.New("the claim was not won in an election"))
	default:
		c.Active = decoded.Broker
	}
	return c
}

// FindController is [Session.Controller] as a step of the job.
func (j *Job) FindController(ctx context.Context) (cluster.Broker, error) {
	return step(ctx, j, func(ctx context.Context, s *Session) (cluster.Broker, error) { return s.Controller(ctx) })
}

// DeposeController ends the term of [Job.Controller], and leaves a later one alone.
func (j *Job) DeposeController(ctx context.Context) error {
	c := j.Controller
	if !c.claim.Exists {
		return nil
	}
	// Every claim has version 0, so it takes the counter to tell this one from the next.
	ops := []coord.Op{coord.Delete(layout.Controller, c.claim.Version)}
	if c.counter.Exists {
		ops = append(ops, coord.Check(layout.ControllerEpoch, c.counter.Version))
	}
	if err := j.commit(ctx, unguarded, ops); !errs.IsAny(err, coord.ErrNoNode, coord.ErrBadVersion) {
		return err
	}
	return nil
}

// eachBroker visits the nodes of a folder whose children are named by broker id.
// An error of visit becomes a note.
func (j *Job) eachBroker(ctx context.Context, folder string, visit func(cluster.BrokerID, coord.Node) error) error {
	names, err := j.children(ctx, folder)
	if err != nil {
		return err
	}
	path := func(name string) string { return folder + "/" + name }
	return readEach(ctx, j, "reading brokers", names, path, func(name string, node coord.Node) {
		if !node.Exists {
			return
		}
		id, err := layout.ParseBrokerID(name)
		if err == nil {
			err = visit(id, node)
		}
		if err != nil {
			j.note("", path(name), err)
		}
	})
}

// StoredBroker is a node that is registered, or once was. Of one that is not
// live, only the id and the rack are known.
type StoredBroker struct {
	cluster.Broker
	Live bool
	// Permanent says that the registration belongs to no session, and so never expires.
	Permanent bool
	// Retired says that the broker was removed for good.
	Retired bool
	// Failure is set by [Job.Brokers], if one stands against it.
	Failure *cluster.Failure
	// Down is since when one that is not live has been so, if a controller has noted that.
	Down   time.Time
	Cordon cluster.Cordon
}

// LiveNodes returns the registered brokers and controller-only nodes, sorted by id.
func (j *Job) LiveNodes(ctx context.Context) (nodes []StoredBroker, err error) {
	for _, folder := range []string{layout.BrokerIDs, layout.Candidates} {
		err := j.eachBroker(ctx, folder, func(id cluster.BrokerID, node coord.Node) error {
			b, err := layout.DecodeBroker(id, node)
			if err == nil {
				b.ControllerOnly = b.ControllerOnly || folder == layout.Candidates
				nodes = append(nodes, StoredBroker{Broker: b, Live: true, Permanent: node.Owner == 0})
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(nodes, func(a, b StoredBroker) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, nil
}

// Brokers returns every node that is registered or has been.
func (j *Job) Brokers(ctx context.Context) (map[cluster.BrokerID]StoredBroker, error) {
	live, err := j.LiveNodes(ctx)
	if err != nil {
		return nil, err
	}
	failures, err := step(ctx, j, func(ctx context.Context, s *Session) (map[cluster.BrokerID]cluster.Failure, error) {
		return s.Failures(ctx, xslices.Map(live, func(b StoredBroker) cluster.Broker { return b.Broker })...)
	})
	if err != nil {
		return nil, err
	}
	all := map[cluster.BrokerID]StoredBroker{}
	for _, b := range slices.Backward(live) { // A broker outranks a controller-only node with its id.
		if f, stands := failures[b.ID]; stands {
			b.Failure = &f
		}
		all[b.ID] = b
	}
	err = j.eachBroker(ctx, layout.BrokerRecords, func(id cluster.BrokerID, node coord.Node) error {
		record, err := layout.DecodeBrokerRecord(node.Data)
		b := all[id]
		b.ID, b.Leaving = id, b.Live && record.Leaving && record.Epoch == b.Epoch
		if !b.Live {
			b.Down, b.Rack = record.Down, record.Rack
		}
		all[id] = b
		return err
	})
	if err != nil {
		return nil, err
	}
	told, err := j.Balancer(ctx)
	if err != nil {
		return nil, err
	}
	for id, cordon := range told.Cordons {
		b := all[id]
		b.ID, b.Cordon = id, cordon
		all[id] = b
	}
	return all, j.eachBroker(ctx, layout.Retired, func(id cluster.BrokerID, _ coord.Node) error {
		b := all[id]
		b.ID, b.Retired = id, !b.Live
		all[id] = b
		return nil
	})
}

// IsRegistered reports whether a broker has a registration, even one that cannot be read.
func (j *Job) IsRegistered(ctx context.Context, id cluster.BrokerID) (bool, error) {
	nodes, err := j.get(ctx, layout.BrokerPath(id))
	return err == nil && nodes[0].Exists, err
}

// Retire marks a broker as gone for good. Doing so again changes nothing.
func (j *Job) Retire(ctx context.Context, id cluster.BrokerID) error {
	switch err := j.commit(ctx, unguarded, []coord.Op{coord.Create(layout.RetiredPath(id), nil)}); {
	case errors.Is(err, coord.ErrNoNode):
		return errors.New("no Regent node has run in this cluster, and Kafka's controller cannot retire a broker")
	case errors.Is(err, coord.ErrExists):
		return nil
	default:
		return err
	}
}

// Report returns the controller's report, with all that the job has found
// unreadable so far.
func (j *Job) Report(ctx context.Context) (report cluster.Report, err error) {
	nodes, err := j.get(ctx, layout.Report, layout.ReassignPartitions, layout.PreferredElection)
	if err != nil {
		return report, err
	}
	if len(nodes[0].Data) > 0 {
		if report, err = layout.DecodeReport(nodes[0].Data); err != nil {
			j.note("", layout.Report, err)
		}
	}
	active := j.Controller.Active != cluster.NoBroker
	checkRequest := func(path string, node coord.Node, cause error) {
		if node.Exists && cause != nil {
			j.note("", path, cause)
		} else if node.Exists && !active {
			report.Waiting = append(report.Waiting, cluster.Note{Subject: path, Text: "waits for a controller"})
		}
	}
	_, err = layout.ParsePlan(nodes[1].Data)
	checkRequest(layout.ReassignPartitions, nodes[1], err)
	_, err = layout.DecodePartitionList(nodes[2].Data)
	checkRequest(layout.PreferredElection, nodes[2], err)

	// With no controller to keep it up, the stored list may name nodes that are valid again.
	if !active {
		report.Unreadable = nil
	}
	// The controller knows more than the store tells, so its note on a node is the one to keep.
	notes := append(report.Unreadable, j.unreadable...)
	// A packed node has a note for each topic in it.
	compare := func(a, b cluster.Note) int {
		if order := cmp.Compare(a.Subject, b.Subject); order != 0 || path.Dir(a.Subject) != packed.Folder {
			return order
		}
		return cmp.Compare(a.Topic, b.Topic)
	}
	slices.SortStableFunc(notes, compare)
	report.Unreadable = slices.CompactFunc(notes, func(a, b cluster.Note) bool { return compare(a, b) == 0 })
	return report, nil
}

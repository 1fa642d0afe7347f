package metastore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/layout/packed"
	"github.com/regent/regent/internal/meta"
)

// Candidate is a node that runs for controller.
type Candidate struct {
	Self cluster.Broker
	// MaxBatch bounds the partitions that one transaction writes, unless it is zero.
	MaxBatch int
	// Trouble is told what keeps the node from being elected or from writing, and nil
	// when that has cleared.
	Trouble func(error)
	// Yield is called before each try to win, and may wait so that others try first.
	Yield  func()
	Logger hclog.Logger
}

// Campaign waits until the candidate has won an election on the given session of this store.
// It fails when ctx or that session ends. ctx also bounds the term.
func (st *Store) Campaign(ctx context.Context, s *Session, c Candidate) (*Term, error) {
	won, err := coord.Election{
		Claim:   layout.Controller,
		Counter: layout.Counter(),
		Data: func() []byte {
			c.Yield()
			claim := layout.Claim{Broker: c.Self.ID, Endpoints: c.Self.Endpoints}
			if c.Self.Has(cluster.FeatureHeartbeats) {
				claim.Process, claim.FailAfter = c.Self.Process, c.Self.FailAfter
			}
			return layout.EncodeClaim(claim, time.Now())
		},
		Judge:  layout.JudgeClaim,
		Report: c.Trouble,
		Logger: c.Logger,
	}.Campaign(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	io := &fenced{Session: s, term: won, ctx: won.Context(), candidate: c}
	t := &Term{store: st, io: io, watches: watches{io: io, stop: map[string]context.CancelFunc{}}}
	t.members = newMemberReader(t)
	// Only now is the layout certain: a root that is being filled gets its own before it elects anyone.
	marks, err := io.read(layout.Topics, packed.Folder)
	if err != nil {
		return nil, errors.Join(err, won.Resign(ctx))
	}
	t.topics = layoutOf(marks[0], marks[1]).forTerm(io, &t.watches)
	return t, nil
}

// Term is the store as the controller uses it, from an election until the controller is
// deposed or resigns. Every write carries the fence. [Term.Watch] and [Term.Do] are for one
// goroutine; the other methods are safe on any.
type Term struct {
	store   *Store
	io      *fenced
	watches watches
	members *memberReader
	topics  termTopics
}

// Context ends with the term, and its cause says why.
func (t *Term) Context() context.Context { return t.io.ctx }

// Epoch returns the controller epoch.
func (t *Term) Epoch() cluster.ControllerEpoch {
	return cluster.ControllerEpoch(t.io.term.Fence().Epoch)
}

// Live reports whether the term lasts, and its session is not in doubt.
func (t *Term) Live() bool {
	state, _ := t.io.State()
	return state == coord.Live && t.io.ctx.Err() == nil
}

// AwaitLive waits out any doubt about the session. It fails if the term is over.
func (t *Term) AwaitLive() error { return t.io.awaitLive() }

// SessionTimeout is that of the term's session.
func (t *Term) SessionTimeout() time.Duration { return t.io.Timeout() }

// Resign ends the term and removes the claim, so that another candidate can win at once.
func (t *Term) Resign(ctx context.Context) error { return t.io.term.Resign(ctx) }

// Layout describes how the cluster is stored.
func (t *Term) Layout() meta.Layout { return t.topics }

// Watch has changed told of all that may have changed from now on, for the rest of the term.
// It must not block. Call Watch before the first read, so that no change is missed.
func (t *Term) Watch(changed func(meta.Key)) error {
	t.watches.changed = changed
	for _, w := range []struct {
		paths []string
		watch coord.WatchKind
		kind  meta.Kind
	}{
		{[]string{layout.BrokerIDs, layout.Candidates, layout.Retired, layout.Objections}, coord.WatchChildren, meta.Members},
		{[]string{layout.Balancer}, coord.WatchNode, meta.Members},
		{[]string{layout.Topics}, coord.WatchChildren, meta.TopicList},
		{[]string{layout.DeleteTopics}, coord.WatchChildren, meta.Markers},
		{[]string{layout.ISRChanges}, coord.WatchChildren, meta.ISRNotices},
		{[]string{layout.LogDirEvents}, coord.WatchChildren, meta.FailureNotices},
		{[]string{layout.ConfigChanges}, coord.WatchChildren, meta.SettingsNotices},
		{[]string{layout.ReassignPartitions}, coord.WatchNode, meta.Plan},
		{[]string{layout.PreferredElection}, coord.WatchNode, meta.Election},
	} {
		if err := t.watches.add(w.paths, w.watch, func(int) { changed(meta.Key{Kind: w.kind}) }); err != nil {
			return err
		}
	}
	return nil
}

// Do carries out a call, and fills in its result. It rides out trouble with the store, so
// an error means that the term is over.
func (t *Term) Do(call meta.Call) (err error) {
	switch c := call.(type) {
	case *meta.List:
		c.Result, err = t.list(c.Kind)
	case *meta.ReadMembers:
		c.Result, err = t.members.read(c)
	case *meta.WriteBrokers:
		err = writeBrokers(t.io, c)
	case *meta.WriteFailures:
		err = writeFailures(t.io, c)
	case *meta.RevokeGrants:
		err = revokeGrants(t.io, c.Brokers)
	case *meta.RaiseFormat:
		err = raiseFormat(t.io)
	case *meta.WriteFirstPolicy:
		err = writeFirstPolicy(t.io, c.Policy)
	case *meta.WriteOwnMoves:
		err = writeOwnMoves(t.io, c.Moves)
	case *meta.ReadTopics:
		c.Result, err = t.topics.read(c.Topics)
	case *meta.WriteTopics:
		c.Result, err = t.topics.write(c.Topics)
	case *meta.KeepIDs:
		err = t.topics.keepIDs(c.Topics)
	case *meta.WriteMarkers:
		c.Result, err = writeMarkers(t.io, c.Markers)
	case *meta.Erase:
		err = t.topics.erase(c.Parts)
	case *meta.ReadStates:
		c.Result, err = t.topics.readStates(c.Partitions)
	case *meta.WriteStates:
		c.Result, err = t.topics.writeStates(c.States)
	case *meta.ReadSettings:
		c.Result, err = readTopicSettings(t.io, c.Topics)
	case *meta.AnnounceSettings:
		err = announceSettings(t.io, c.Topics)
	case *meta.ReadNotices:
		c.Result, err = readNotices(t.io, c.Kind, c.Names)
	case *meta.RemoveNotices:
		err = removeNotices(t.io, c)
	case *meta.ReadRequest:
		c.Result, err = readRequest(t.io, c.Kind)
	case *meta.WriteRequest:
		c.Result, err = writeRequest(t.io, c)
	case *meta.ReadReport:
		c.Result, err = readReport(t.io)
	case *meta.WriteReport:
		err = writeReport(t.io, c.Report)
	case *meta.ReserveProducerIDs:
		err = reserveProducerIDs(t.io, c)
	case *meta.RaiseEpoch:
		err = t.raiseEpoch(c.Above)
		c.Result = t.Epoch()
	default:
		err = fmt.Errorf("the store does not serve %T", call)
	}
	return err
}

func (t *Term) list(kind meta.Kind) ([]string, error) {
	if kind == meta.TopicList {
		return t.topics.list()
	}
	return t.io.list(locate(meta.Key{Kind: kind}))
}

func (t *Term) raiseEpoch(above cluster.ControllerEpoch) error {
	var refusal error
	err := t.io.persist("raise the controller epoch", func() error {
		err := t.io.term.Raise(t.io.ctx, coord.Epoch(above))
		if isRefusal(err) {
			refusal, err = err, nil
		}
		return err
	})
	return errors.Join(refusal, err)
}

// assignmentSizes measures a topic as Kafka's layout stores it. The core paces a large topic's moves
// by that, so it decides the same in every layout.
type assignmentSizes struct{}

func (assignmentSizes) TopicSize(extra meta.Extra) int { return layout.TopicOverhead + len(extra) }

func (assignmentSizes) AssignmentSize(p cluster.PartitionID, a cluster.Assignment) int {
	return layout.AssignmentSize(p, a)
}

func locate(key meta.Key) string {
	switch key.Kind {
	case meta.TopicDoc:
		return layout.TopicPath(key.Topic)
	case meta.State:
		return layout.StatePath(key.Topic, key.Partition)
	case meta.Marker:
		return layout.DeleteTopicPath(key.Topic)
	case meta.Settings:
		return topicSettingsPath(key.Topic)
	}
	return [...]string{
		meta.Members: layout.BrokerIDs, meta.TopicList: layout.Topics, meta.Markers: layout.DeleteTopics,
		meta.Plan: layout.ReassignPartitions, meta.Election: layout.PreferredElection,
		meta.ISRNotices: layout.ISRChanges, meta.FailureNotices: layout.LogDirEvents, meta.SettingsNotices: layout.ConfigChanges,
		meta.ProducerIDs: layout.ProducerIDBlock,
	}[key.Kind]
}

func revisionOf(n coord.Node) meta.Revision {
	return meta.Revision{Origin: int64(n.Created), Edits: int32(n.Version)}
}

package core

import (
	"io"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/fsm"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/verdict"
)

// Config is all that a term starts from. The options are those of package
// controller, with their defaults filled in.
type Config struct {
	Self   cluster.Broker
	Epoch  cluster.ControllerEpoch
	Layout meta.Layout
	// Cached is the metadata that this node has had from earlier controllers.
	Cached cluster.Metadata
	// Random is read for topic ids and for where placement starts.
	Random io.Reader

	// DetectFailures says that this node watches the others. MayResign lets it end its term
	// with [ErrCutOff].
	DetectFailures, MayResign bool

	AutoRebalance                               bool
	RebalanceInterval                           time.Duration
	ImbalancePercent                            int
	TopicDeletion                               bool
	UncleanElection                             bool
	DefaultPartitions, DefaultReplicationFactor int32
	Grace                                       time.Duration
	Placement                                   fsm.PlacementPolicy
	Leaders                                     fsm.LeaderPolicy
	// Balancer is the policy for a new cluster. Grace is also how long it waits after a takeover.
	Balancer         cluster.BalancerPolicy
	ValidateSettings cluster.SettingsValidator
}

// Controller schedules the steps of one term. Each duty is a type of its own, which
// reaches the others through this one. It is not safe for concurrent use.
type Controller struct {
	cfg   Config
	now   time.Time
	epoch cluster.ControllerEpoch

	takeover   takeover
	members    membership
	failures   failures
	policy     policy
	surveys    surveys
	pacer      pacer
	placer     placer
	owners     owners
	dealer     dealer
	spreader   spreader
	topics     catalog
	loader     loader
	quarantine quarantine
	leaders    leaders
	announcer  announcer
	requests   requests
	creation   creation
	deletions  deletions
	moves      moves
	elections  elections
	settings   settings
	notices    notices
	report     report

	// The duties, by urgency; see [Controller.schedule].
	loading, failover, repair, background []duty
	// nextBackground is whose turn it is among the background duties.
	nextBackground int
	// duty is the name of the latest work that was begun.
	duty   string
	alarms []*alarm
	// calls are those that the present step has still to make.
	calls queue[pendingCall]
	// atEnd, if set, runs when the present step ends.
	atEnd func()
	out   Output
}

// duty is a kind of work. Its step reports false if there was nothing to do. One
// without a name carries on the work that an earlier step began.
type duty struct {
	name string
	step func() bool
}

type pendingCall struct {
	meta.Call
	then func()
}

// New returns the core of a term that has just been won. Its first steps load the cluster.
func New(cfg Config) *Controller {
	c := &Controller{cfg: cfg, epoch: cfg.Epoch}
	c.takeover = takeover{c: c}
	c.members = newMembership(c)
	c.failures = newFailures(c)
	c.policy = policy{c: c, shunnedUntil: map[cluster.BrokerID]time.Time{}}
	c.surveys = surveys{c: c, due: c.newAlarm()}
	c.pacer = newPacer(c)
	c.owners, c.dealer, c.spreader = newOwners(c), dealer{c: c}, spreader{c: c, due: c.newAlarm(), failures: map[cluster.TopicPartition]shardFailure{}}
	c.topics = newCatalog(c)
	c.loader = newLoader(c)
	c.quarantine = newQuarantine(c)
	c.leaders = newLeaders(c)
	c.announcer = newAnnouncer(c)
	c.requests = newRequests(c)
	c.creation = creation{c: c}
	c.deletions = newDeletions(c)
	c.moves = newMoves(c)
	c.elections = newElections(c)
	c.settings = newSettings(c)
	c.notices = newNotices(c)
	c.report = newReport(c)
	c.cfg.Cached = cluster.Metadata{} // The duties have taken what they need, and let go of it when they are done.

	lane := func(l lane) func() bool { return func() bool { return c.leaders.reconcile(l) } }
	c.loading = []duty{
		{"takeover", c.takeover.begin},
		{"", c.members.read},
		{"", c.loader.readStates},
		{"", c.loader.readStaleTopics},
		{"", c.takeover.finish},
	}
	c.failover = []duty{
		{"broker_change", c.members.read},
		{"broker_change", c.failures.judge},
		{"broker_answer", c.announcer.takeReports},
		{"shard_timeout", c.owners.expire},
		{"", lane(failoverLane)},
		{"", c.owners.revoke},
		{"", c.loader.readConflictedTopics},
		{"", c.loader.readStates},
	}
	c.repair = []duty{
		{"", lane(handoverLane)},
		{"", lane(checkLane)},
		{"", c.members.saveRecords},
		{"", c.announcer.sendCompleteState},
		{"", lane(shrinkLane)},
	}
	c.background = []duty{
		{"", c.requests.serveAdmin},
		{"", lane(newLane)},
		{"topic_list", c.loader.listTopics},
		{"topic_change", c.loader.readStaleTopics},
		{"topic_change", c.quarantine.recheck},
		{"topic_deletion", c.deletions.listMarkers},
		{"deletion_retry", c.deletions.retry},
		{"topic_deletion", c.deletions.stopReplicas},
		{"topic_deletion", c.deletions.erase},
		{"", c.moves.schedule},
		{"", c.elections.schedule},
		{"balancer", c.surveys.begin},
		{"", c.pacer.schedule},
		{"balancer", c.spreader.step},
		{"isr_notice", c.notices.readISRNotices},
		{"log_dir_notice", c.notices.readFailureNotices},
		{"settings_change", c.settings.readNotices},
		{"", c.members.forgetUnused},
		{"report", c.report.save},
	}
	return c
}

// Step takes in what has happened, and begins one step of the most urgent work.
func (c *Controller) Step(now time.Time, events []Event) Output {
	c.now = now
	for _, e := range events {
		c.note(e)
	}
	c.out.Continued = true
	if c.out.Idle = !c.schedule(); c.out.Idle {
		c.leaders.spare, c.leaders.subject = spareLists{}, nil
	}
	return c.output()
}

// Resume goes on with the present step, once the last [Output.Call] has its result.
func (c *Controller) Resume(now time.Time) Output {
	c.now = now
	if then := c.calls.pop().then; then != nil {
		then()
	}
	return c.output()
}

func (c *Controller) note(e Event) {
	switch e := e.(type) {
	case Changed:
		c.noteChange(meta.Key(e))
	case Request:
		c.requests.add(e)
	case Abandoned:
		c.requests.abandon(e.ID)
	case ReplicaReport:
		c.announcer.reports.push(e)
	case Observed:
		c.failures.note(verdict.Observation(e))
	case PlanMade:
		c.surveys.answered(e)
	case ChannelHealth:
		c.announcer.noteHealth(e)
	}
}

func (c *Controller) noteChange(key meta.Key) {
	switch key.Kind {
	case meta.Members:
		c.members.due.set(c.now)
	case meta.TopicList:
		c.loader.list.changed()
	case meta.TopicDoc:
		c.loader.stale.add(key.Topic)
	case meta.Markers:
		c.deletions.list.changed()
	case meta.Plan:
		c.moves.planDue.set(c.now)
	case meta.Election:
		c.elections.storedDue.set(c.now)
	case meta.ISRNotices:
		c.notices.isrDue.set(c.now)
	case meta.FailureNotices:
		c.notices.failuresDue.set(c.now)
	case meta.SettingsNotices:
		c.settings.list.changed()
	}
}

// schedule runs one step, and reports false if there is none to run.
//
// A partition that needs a leader comes before everything. Next come the requests
// of brokers, such as ISR changes, but those that arrive while others are served
// let one other step go first, so that they cannot starve the rest. The remaining
// repairs follow in order, and only then do the background duties take turns.
func (c *Controller) schedule() bool {
	if !c.takeover.loaded {
		return c.runFirst(c.loading)
	}
	if c.runFirst(c.failover) || c.requests.serveBrokers() {
		return true
	}
	c.requests.admitBrokers()
	if c.runFirst(c.repair) {
		return true
	}
	for range c.background {
		next := c.background[c.nextBackground:][:1]
		if c.nextBackground = (c.nextBackground + 1) % len(c.background); c.runFirst(next) {
			return true
		}
	}
	return c.requests.serveBrokers()
}

func (c *Controller) runFirst(duties []duty) bool {
	for _, d := range duties {
		if d.step() {
			if d.name != "" {
				c.begin(d.name)
			}
			return true
		}
	}
	return false
}

// begin names new work, for the metrics.
func (c *Controller) begin(duty string) { c.duty, c.out.Continued = duty, false }

// do adds a call to the present step. then, which may be nil, runs when the call has
// its result, and may add further calls.
func (c *Controller) do(call meta.Call, then func()) { c.calls.push(pendingCall{call, then}) }

// after runs then once the calls that have been added so far have their results.
func (c *Controller) after(then func()) { c.do(nil, then) }

// output returns the next call, or else ends the step. Only then are the nodes told.
func (c *Controller) output() Output {
	for c.calls.len() > 0 && c.calls.first().Call == nil {
		c.calls.pop().then()
	}
	if c.calls.len() > 0 {
		out := Output{Call: c.calls.first().Call, Log: c.out.Log}
		c.out.Log = nil
		return out
	}
	if c.atEnd != nil {
		c.atEnd()
		c.atEnd = nil
	}
	c.out.Update = c.announcer.takeUpdate()
	if c.out.Duty = c.duty; !c.out.Idle {
		c.report.changed()
	}
	for _, a := range c.alarms {
		if a.isSet() && (c.out.Wake.IsZero() || a.at.Before(c.out.Wake)) {
			c.out.Wake = a.at
		}
	}
	out := c.out
	c.out = Output{}
	return out
}

func (c *Controller) log(level Level, message string, args ...any) {
	c.out.Log = append(c.out.Log, LogLine{level, message, args})
}

// A step writes up to longStep transactions. That keeps the store busy, and is over
// in about a tenth of a second. First states and removals cost the store several
// times as much as other writes, so their steps take fewer partitions.
const (
	longStep     = 16
	creationStep = 8
	shortStep    = 4
)

// stepSize returns how many partitions a step of the given length handles.
func (c *Controller) stepSize(transactions int) int {
	if !c.takeover.loaded {
		transactions *= 16 // Nothing else can happen until the cluster is loaded.
	}
	return transactions * c.cfg.Layout.Batch()
}

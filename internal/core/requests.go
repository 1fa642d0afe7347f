package core

import (
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/xslices"
)

// task is a request, or a job of the controller's own, that may take several steps.
type task struct {
	c *Controller
	// id is zero for a job of the controller's own.
	id   RequestID
	duty string
	// next is its next step, which runs once ready, if set, reports true. A step that
	// does not finish the task sets the one after it.
	next  func()
	ready func() bool
	begun bool

	// claims lists what it has to itself, and blockers counts those that an earlier
	// task still holds.
	claims   []string
	blockers int
}

// movesClaim is claimed by every task that starts or cancels moves. No topic has that name.
const movesClaim = ""

// requests runs the tasks. They take turns step by step, but those that concern the same
// topic run one after the other, in the order in which they came.
type requests struct {
	c *Controller
	// fromBrokers has the requests of brokers, of which the first admitted are served
	// before any other step. admin has the other tasks that hold all their claims.
	fromBrokers, admin queue[*task]
	admitted           int
	// claimed has the tasks that claim each name. The first holds it.
	claimed map[string][]*task
	// waiting has the requests that have not begun.
	waiting map[RequestID]*task
}

func newRequests(c *Controller) requests {
	return requests{c: c, claimed: map[string][]*task{}, waiting: map[RequestID]*task{}}
}

func (r *requests) add(request Request) {
	c := r.c
	t := &task{c: c, id: request.ID, duty: "request"}
	r.waiting[t.id] = t
	fromBroker := func(serve func()) {
		t.next = serve
		r.fromBrokers.push(t)
	}
	// about runs serve once the named topics are loaded, in case their watch is late.
	about := func(names []string, serve func()) {
		r.enqueue(t, names, func() { t.loadUnknown(t.claims, serve) })
	}
	switch req := request.Body.(type) {
	case *cluster.AlterPartitionRequest:
		fromBroker(func() { alterPartitions(t, req) })
	case *cluster.ControlledShutdownRequest:
		fromBroker(func() { shutDown(t, req) })
	case *cluster.AllocateProducerIDsRequest:
		fromBroker(func() { allocateProducerIDs(t, req) })
	case *cluster.CreateTopicsRequest:
		r.enqueue(t, xslices.Map(req.Topics, func(t cluster.NewTopic) string { return t.Name }), func() { c.creation.create(t, req) })
	case *cluster.CreatePartitionsRequest:
		about(xslices.Map(req.Topics, func(e cluster.Expansion) string { return e.Name }), func() { c.creation.expand(t, req) })
	case *cluster.DeleteTopicsRequest:
		about(xslices.Map(req.Topics, c.deletions.nameOf), func() { c.deletions.serve(t, req) })
	case *cluster.ReassignRequest:
		about(append(xslices.Map(req.Moves, func(m cluster.Move) string { return m.Topic }), movesClaim), func() { c.moves.serve(t, req) })
	case *cluster.ElectLeadersRequest:
		about(xslices.Map(req.Partitions, func(tp cluster.TopicPartition) string { return tp.Topic }), func() { c.elections.serve(t, req) })
	case *cluster.ListReassignmentsRequest:
		about(nil, func() { t.finish(c.moves.list(req), nil) })
	case *cluster.BalancerRequest:
		about(nil, func() { t.finish(c.surveys.serve(req), nil) })
	default:
		about(nil, func() { t.finish(nil, cluster.ErrInvalidRequest.Errorf("the controller does not serve %T", req)) })
	}
}

// start adds a job of the controller's own.
func (r *requests) start(duty string, claims []string, run func(*task)) {
	t := &task{c: r.c, duty: duty}
	r.enqueue(t, claims, func() { run(t) })
}

func (r *requests) enqueue(t *task, claims []string, first func()) {
	t.next = first
	for _, name := range slices.Compact(claims) {
		holders := r.claimed[name]
		if len(holders) > 0 && holders[len(holders)-1] == t {
			continue
		}
		if t.claims, r.claimed[name] = append(t.claims, name), append(holders, t); len(holders) > 0 {
			t.blockers++
		}
	}
	if t.blockers == 0 {
		r.admin.push(t)
	}
}

func (r *requests) abandon(id RequestID) {
	if t := r.waiting[id]; t != nil {
		t.next = func() { t.finish(nil, cluster.ErrTimedOut) }
	}
}

func (r *requests) admitBrokers() { r.admitted = r.fromBrokers.len() }

func (r *requests) serveBrokers() bool {
	for r.admitted > 0 {
		if r.admitted--; r.step(&r.fromBrokers) {
			r.c.announcer.urgent = true
			return true
		}
	}
	return false
}

func (r *requests) serveAdmin() bool {
	for range r.admin.len() {
		if r.step(&r.admin) {
			return true
		}
	}
	return false
}

// step runs a step of the first task, if it is ready, and sends it to the back.
func (r *requests) step(tasks *queue[*task]) bool {
	t := tasks.pop()
	if t.ready != nil && !t.ready() {
		tasks.push(t)
		return false
	}
	if r.c.duty = t.duty; !t.begun {
		t.begun = true
		delete(r.waiting, t.id)
		r.c.begin(t.duty)
	}
	next := t.next
	t.next, t.ready = nil, nil
	r.c.atEnd = func() {
		if t.next != nil {
			tasks.push(t)
		}
	}
	next()
	return true
}

// finish ends the task, and answers it if it is a request.
func (t *task) finish(response cluster.Response, err error) {
	r := &t.c.requests
	if t.id != 0 {
		t.c.out.Replies = append(t.c.out.Replies, Reply{t.id, response, err})
	}
	for _, name := range t.claims {
		holders := r.claimed[name][1:]
		if r.claimed[name] = holders; len(holders) == 0 {
			delete(r.claimed, name)
		} else if holders[0].blockers--; holders[0].blockers == 0 {
			r.admin.push(holders[0])
		}
	}
}

// answer finishes the task once all that follows from it in its topics is stored, such as
// the first leaders of new partitions.
func (t *task) answer(response cluster.Response) {
	t.awaitTopics(t.claims, func() { t.finish(response, nil) })
}

// awaitTopics goes on in a later step, once none of the topics has a dirty partition.
func (t *task) awaitTopics(names []string, then func()) {
	t.next, t.ready = then, func() bool {
		for ; len(names) > 0; names = names[1:] {
			if topic := t.c.topics.byName[names[0]]; topic != nil && topic.dirty > 0 {
				return false
			}
		}
		return true
	}
}

// loadUnknown reads those of the named topics that are not known, and then goes on.
func (t *task) loadUnknown(names []string, then func()) {
	var unknown []string
	for ; len(names) > 0 && len(unknown) < topicsPerStep; names = names[1:] {
		if t.c.topics.byName[names[0]] == nil && cluster.ValidateTopicName(names[0]) == nil {
			unknown = append(unknown, names[0])
		}
	}
	if len(unknown) == 0 {
		then()
		return
	}
	t.c.loader.readTopics(unknown, nil)
	t.awaitTopics(unknown, func() { t.loadUnknown(names, then) })
}

// forEach calls do with each index below n, a bounded number in a step, and then goes on.
func (t *task) forEach(n int, do func(i int), then func()) {
	const itemsPerStep = 20_000
	var from func(int)
	from = func(i int) {
		for end := min(i+itemsPerStep, n); i < end; i++ {
			do(i)
		}
		if i == n {
			then()
		} else {
			t.next = func() { from(i) }
		}
	}
	from(0)
}

// decide works through a batch, step by step, and then goes on.
func (t *task) decide(b *batch, then func()) {
	t.c.leaders.decide(b, func() {
		if b.todo.len() == 0 {
			then()
		} else {
			t.next = func() { t.decide(b, then) }
		}
	})
}

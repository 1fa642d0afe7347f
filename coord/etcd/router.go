package etcd

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/regent/regent/internal/backoff"
)

const (
	// slowCall is how long a call waits for its answer before its member is compared with the others.
	slowCall = time.Second
	// searchTime bounds one search for a member that serves.
	searchTime = 5 * time.Second
	// searchPause spaces out searches, and one search's connections to an endpoint.
	searchPause = 100 * time.Millisecond
)

// router sends a session's calls to one member for as long as that serves, and then to another.
// The client's own balancer takes members in turn, so every sequence of calls would meet one that
// has lost its peers but still takes clients.
//
// A member is left only for one that has just answered a read, so a cluster that is slow or down as
// a whole makes no call give up.
type router struct {
	life     context.Context
	client   *clientv3.Client // has the endpoints, and dials them
	probeKey []byte
	// headStart is how long a slow member has to answer a probe before others are tried.
	headStart time.Duration
	log       hclog.Logger

	mu      sync.Mutex
	current *member // nil until one has answered
	search  *search // the latest
}

// search is one look for a member that serves. All calls that need one share it.
type search struct {
	done  chan struct{}
	ended time.Time // zero until done; guarded by router.mu
	err   error     // the latest failure of a member; guarded by router.mu
}

// requireLeader makes a member that knows that it has no leader refuse a call rather than hold it.
func requireLeader(ctx context.Context) context.Context { return clientv3.WithRequireLeader(ctx) }

// cannotServe reports whether another member might answer a call that failed with this error.
func cannotServe(err error) bool {
	s, fromGRPC := status.FromError(err)
	switch s.Code() {
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.Unknown, codes.Internal:
		return fromGRPC || errors.Is(err, context.Canceled)
	}
	return is(err, errLearner)
}

// do runs a request on the current member, and again on another if that one cannot serve. A request
// that must not be repeated returns an error that is not gRPC's.
func (r *router) do(ctx context.Context, patience time.Duration, request func(context.Context, *member) error) error {
	const attempts = 4
	for attempt := 1; ; attempt++ {
		m, err := r.hold(ctx)
		if err != nil {
			return err
		}
		err = r.attempt(ctx, m, patience, request)
		m.release()
		if !cannotServe(err) || ctx.Err() != nil || attempt == attempts || r.passOver(ctx, m) != nil {
			return err
		}
		patience *= 2 // the request itself may be what makes members slow
	}
}

// hold returns the current member, which the caller releases.
func (r *router) hold(ctx context.Context) (*member, error) {
	if err := r.passOver(ctx, nil); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current.holders.Add(1)
	return r.current, nil
}

// attempt cancels the request if it is slow and the member is passed over.
func (r *router) attempt(ctx context.Context, m *member, patience time.Duration, request func(context.Context, *member) error) error {
	ctx, cancel := context.WithCancel(requireLeader(ctx))
	defer cancel()
	watchdog := time.AfterFunc(patience, func() {
		for r.passOver(ctx, m) != nil && backoff.Sleep(ctx, patience) {
		}
		cancel()
	})
	defer watchdog.Stop()
	err := request(ctx, m)
	if err == nil {
		m.answers.Add(1)
	}
	return err
}

var (
	errStillServes = errors.New("the member still serves")
	errNoAnswer    = errors.New("no member has answered")
)

// passOver returns nil once m, which may be nil, is not the current member. Otherwise it says why
// no other has taken its place.
func (r *router) passOver(ctx context.Context, m *member) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current != m {
		return nil
	}
	s := r.search
	if s == nil || !s.ended.IsZero() && (s.err == nil || time.Since(s.ended) > searchPause) {
		s = &search{done: make(chan struct{}), err: errNoAnswer}
		r.search = s
		go r.run(s, m)
	}
	r.mu.Unlock()
	select {
	case <-s.done:
	case <-ctx.Done():
	}
	r.mu.Lock()
	if r.current != m {
		return nil
	}
	return s.err
}

// run carries out a search, and moves to the member that it finds.
func (r *router) run(s *search, old *member) {
	ctx, cancel := context.WithTimeout(r.life, searchTime)
	defer cancel()
	found := r.find(ctx, old, func(err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		s.err = err
	})

	r.mu.Lock()
	defer r.mu.Unlock()
	defer close(s.done)
	s.ended = time.Now()
	switch found {
	case nil:
	case old:
		s.err = errStillServes
	default:
		if old != nil {
			r.log.Debug("moved to another etcd member", "from", old.endpoint, "to", found.endpoint, "error", s.err)
			old.drop()
		}
		r.current, s.err = found, nil
	}
}

// answer is the outcome of one probe. It has a member if the probe passed.
type answer struct {
	endpoint string
	member   *member
	err      error
}

// find returns the old member if it answers a probe or a call in time, and otherwise the first to
// answer on a new connection. It returns nil once every endpoint has failed, or ctx has ended. The old
// member's endpoint is dialed again too, since a name or a load balancer may lead to another server.
func (r *router) find(ctx context.Context, old *member, failed func(error)) *member {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	oldAnswer := make(chan error, 1)
	var answered int64
	if old != nil {
		answered = old.answers.Load()
		go func() { oldAnswer <- old.probe(ctx, r.probeKey) }()
	}
	// oldServes waits for the old member's answer, unless that has already come.
	oldPending := old != nil
	oldServes := func(wait time.Duration) bool {
		if !oldPending {
			return false
		}
		select {
		case err := <-oldAnswer:
			oldPending = false
			return err == nil
		case <-time.After(wait):
			// The probe may be queued behind the session's own calls. Moving would then add to them,
			// as every watch is armed again and fires.
			return old.answers.Load() != answered
		}
	}
	if oldServes(r.headStart) {
		return old
	}

	answers, pending := make(chan answer), map[string]bool{}
	for _, endpoint := range r.client.Endpoints() {
		pending[endpoint] = true
		go r.tryEndpoint(ctx, endpoint, answers)
	}
	for len(pending) > 0 {
		select {
		case a := <-answers:
			switch {
			case a.err != nil:
				failed(a.err)
				delete(pending, a.endpoint)
			case oldServes(searchPause): // at the end of an outage, all answer at about the same time
				a.member.drop()
				return old
			default:
				return a.member
			}
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// tryEndpoint probes an endpoint, each time on a new connection, until it answers or ctx ends.
func (r *router) tryEndpoint(ctx context.Context, endpoint string, answers chan<- answer) {
	for {
		m, err := r.connect(ctx, endpoint)
		if ctx.Err() != nil && err != nil {
			return
		}
		select {
		case answers <- answer{endpoint, m, err}:
		case <-ctx.Done():
			if m != nil {
				m.drop()
			}
		}
		if err == nil || !backoff.Sleep(ctx, searchPause) {
			return
		}
	}
}

func (r *router) connect(ctx context.Context, endpoint string) (*member, error) {
	cc, err := r.client.Dial(endpoint)
	if err != nil {
		return nil, err
	}
	m := newMember(r.life, endpoint, cc)
	if err := m.probe(ctx, r.probeKey); err != nil {
		m.drop()
		return nil, err
	}
	return m, nil
}

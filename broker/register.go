package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/metastore"
	"github.com/regent/regent/internal/schema"
)

const (
	// assumedTimeout is Kafka's default, for a registration that states no session timeout.
	assumedTimeout = 18 * time.Second
	// emptyingPause is how long it may take to show that the whole store is being emptied.
	emptyingPause = 2 * time.Second
	// rivalPause is the time between two looks at a registration that is in the way.
	rivalPause = 100 * time.Millisecond
)

// conflict is a reason not to register that trying again does not remove.
type conflict struct{ error }

func conflictf(format string, args ...any) error { return conflict{fmt.Errorf(format, args...)} }

// registration is the broker's entry in the store, at one moment.
type registration struct {
	// session and epoch are those of the latest registration, even if it is gone.
	session *metastore.Session
	epoch   cluster.BrokerEpoch
	// held is false from when the registration is found gone until the next is made.
	held bool
	// problem is what keeps the broker from registering.
	problem error
}

// inDoubt reports whether the broker may have lost its registration.
func (r registration) inDoubt() bool {
	state, _ := r.session.State()
	return state != coord.Live || !r.held
}

// registrar keeps the broker registered. One goroutine at a time runs its methods,
// and any may load current.
type registrar struct {
	*process
	epochs   *epochGuard
	wake     signal
	detector *detect.Detector
	// dataless says that the node has no storage that it could have lost.
	dataless bool
	// layout is the one that the node was told to use, if any.
	layout cluster.Layout
	// registered is called after each registration.
	registered func()
	current    published[registration]
	// secrets has the sensitive keys, of this node and of the others, as they were last read.
	secrets published[schema.Secrets]
}

func newRegistrar(p *process, epochs *epochGuard, registered func()) *registrar {
	r := &registrar{process: p, epochs: epochs, wake: newSignal(), registered: registered}
	r.current.store(registration{epoch: cluster.UnknownBrokerEpoch})
	return r
}

// sender returns how the broker names itself to the controller.
func (r *registrar) sender() cluster.Sender {
	return cluster.Sender{Broker: r.self.ID, BrokerEpoch: r.current.load().epoch}
}

// awaitEpoch waits, for a bounded time, while a registration with the given epoch
// may be under way. The controller can see it before the broker has read it back.
func (r *registrar) awaitEpoch(ctx context.Context, epoch cluster.BrokerEpoch) {
	now, changed := r.current.watch()
	if now.held || epoch <= now.epoch {
		return
	}
	ctx, release := bound(ctx, r.ctx, storeTimeout)
	defer release()
	for ; !now.held && epoch > now.epoch; now, changed = r.current.watch() {
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// join makes the first registration, in the given cluster if one is given. It
// writes nothing until every check has passed.
func (r *registrar) join(ctx context.Context, clusterID string, random io.Reader) error {
	if r.self.Process == "" {
		var err error
		if r.self.Process, err = detect.NewProcessID(random); err != nil {
			return err
		}
	}
	for {
		err := r.tryJoin(ctx, clusterID, random)
		if !errors.Is(err, metastore.ErrPaused) || ctx.Err() != nil {
			return err
		}
		r.log.Info("waiting to register", "cause", err)
	}
}

// tryJoin gives up if the store takes no write for storeTimeout, even if a migration is the cause.
func (r *registrar) tryJoin(ctx context.Context, clusterID string, random io.Reader) error {
	err := r.attempt(ctx, func(ctx context.Context, s *metastore.Session) error { return checkCluster(ctx, s, clusterID) })
	if err != nil {
		return err
	}
	for {
		var rival *metastore.Rival
		err := r.attempt(ctx, func(ctx context.Context, s *metastore.Session) (err error) {
			rival, err = r.enter(ctx, s, random)
			return err
		})
		if rival == nil || err != nil {
			return err
		}
		replaced, err := r.replaceCrashed(ctx, rival, random)
		if !replaced && err == nil {
			err = r.awaitExpiry(ctx, rival)
		}
		if err != nil {
			return err
		}
	}
}

// enter prepares the store and registers, unless a rival is in the way.
func (r *registrar) enter(ctx context.Context, s *metastore.Session, random io.Reader) (*metastore.Rival, error) {
	rival, err := s.FindRival(ctx, r.self)
	if rival != nil || err != nil {
		return rival, err
	}
	if err := r.prepare(ctx, s, random); err != nil {
		return nil, err
	}
	if r.self.ID == cluster.NoBroker {
		id, err := s.NextBrokerID(ctx)
		if err != nil {
			return nil, fmt.Errorf("get a broker id: %w", err)
		}
		r.self.ID = id
	}
	return r.register(ctx, s)
}

// prepare makes what the store lacks, and refuses one of a later format.
func (r *registrar) prepare(ctx context.Context, s *metastore.Session, random io.Reader) (err error) {
	if r.clusterID, err = s.EnsureLayout(ctx, random, r.layout); err != nil {
		return fmt.Errorf("prepare the store: %w", err)
	}
	secrets, err := s.DeclareSecrets(ctx, r.secrets.load())
	if err == nil {
		r.secrets.store(secrets)
	}
	return err
}

// checkCluster refuses a store that holds another cluster than want, if that is
// given. The session's next reads then see every write made so far.
func checkCluster(ctx context.Context, s *metastore.Session, want string) error {
	if want == "" {
		return nil
	}
	if err := s.Refresh(ctx); err != nil {
		return fmt.Errorf("read the cluster id: %w", err)
	}
	switch got, err := s.ClusterID(ctx); {
	case err != nil:
		return fmt.Errorf("read the cluster id: %w", err)
	case got == "":
		return conflictf("this node belongs to cluster %q, but the store holds no cluster: is its root mistyped, or was it emptied?", want)
	case got != want:
		return conflictf("this node belongs to cluster %q, but the store holds cluster %q", want, got)
	}
	return nil
}

// register returns once s holds the registration, or with the rival that does.
func (r *registrar) register(ctx context.Context, s *metastore.Session) (*metastore.Rival, error) {
	r.update(func(now *registration) { now.held = false })
	epoch, rival, err := s.Register(ctx, r.self)
	if rival == nil && err == nil {
		r.registeredAs(s, epoch)
	}
	return rival, err
}

func (r *registrar) registeredAs(s *metastore.Session, epoch cluster.BrokerEpoch) {
	before := r.current.load().epoch
	if epoch < before {
		r.epochs.noteWentBack("the broker epoch", int64(epoch), int64(before))
	}
	if epoch != before {
		r.log.Info("registered", "broker", r.self.ID, "broker_epoch", epoch, "address", r.self.Endpoints[0].Address())
	}
	r.update(func(now *registration) { now.session, now.epoch, now.held = s, epoch, true })
	r.registered()
}

func (r *registrar) update(change func(*registration)) {
	now := r.current.load()
	change(&now)
	r.current.store(now)
}

// keepRegistered registers again after an expiry, or after a deletion by hand.
func (r *registrar) keepRegistered(ctx context.Context, s *metastore.Session) error {
	err := r.reregister(ctx, s)
	if errors.As(err, new(conflict)) || errors.Is(err, metastore.ErrMoved) {
		r.fail(err)
	}
	if !metastore.IsOutage(err) {
		r.update(func(now *registration) { now.problem = err })
	}
	return err
}

func (r *registrar) reregister(ctx context.Context, s *metastore.Session) error {
	switch epoch, held, err := s.OwnRegistration(ctx, r.self); {
	case err != nil:
		return err
	case held:
		r.registeredAs(s, epoch)
		return nil
	}
	if err := checkCluster(ctx, s, r.clusterID); err != nil {
		return err
	}
	for {
		rival, err := r.register(ctx, s)
		switch {
		case errors.Is(err, metastore.ErrNoRegistry) && backoff.Sleep(ctx, emptyingPause):
			if err = checkCluster(ctx, s, r.clusterID); err == nil {
				err = s.RestoreRegistry(ctx, r.self)
			}
		case rival != nil:
			err = r.awaitExpiry(ctx, rival)
		default:
			return err
		}
		if err != nil {
			return err
		}
	}
}

// awaitExpiry returns nil once the rival is gone, and a conflict if it outlives its
// session's timeout, which shows that its process is alive.
func (r *registrar) awaitExpiry(ctx context.Context, rival *metastore.Rival) error {
	if rival.Permanent {
		return conflictf("%s, by a node that belongs to no session: remove %s", rival.Conflict, rival.Location)
	}
	timeout := rival.SessionTimeout
	if timeout == 0 {
		timeout = assumedTimeout
	}
	limit := timeout + timeout/4 + 3*time.Second // stores expire sessions late, by a tick or so
	r.log.Warn("the id or address is still registered; waiting for that session to expire", "conflict", rival.Conflict, "at_most", limit)

	for began := time.Now(); ; {
		var remains bool
		asked := time.Now()
		err := r.attempt(ctx, func(ctx context.Context, s *metastore.Session) (err error) {
			remains, err = s.RivalRemains(ctx, rival)
			return err
		})
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", rival.Conflict, err)
		case !remains:
			return nil
		// A store that was away gives every session its whole timeout again.
		case asked.Sub(began) > limit && asked.Sub(r.store.LastGap()) > limit:
			return conflictf("%s, and that process is alive: its session outlasted its timeout of %v", rival.Conflict, timeout)
		}
		if !backoff.Sleep(ctx, rivalPause) {
			return fmt.Errorf("%s: %w", rival.Conflict, context.Cause(ctx))
		}
	}
}

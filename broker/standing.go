package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/metastore"
)

// standing follows what the store says about this node's own reachability. A node that
// others cannot reach hears of that in no other way.
type standing struct {
	*process
	detector *detect.Detector
	wake     signal
	// problem is nil unless a failure stands against this node.
	problem published[error]
	// objects says that this node may have stored an objection.
	objects bool
}

func newStanding(p *process, detector *detect.Detector) *standing {
	s := &standing{process: p, detector: detector, wake: newSignal()}
	s.problem.store(nil)
	return s
}

// read looks again and again while a failure stands, since other nodes may join it.
func (s *standing) read(ctx context.Context, session *metastore.Session) error {
	for {
		failures, err := session.Failures(ctx, s.self)
		if err != nil {
			return err
		}
		f, stands := failures[s.self.ID]
		s.show(f, stands)
		objects := false
		if stands {
			if objects, err = s.reachesAnotherFailed(ctx, session); err != nil {
				return err
			}
		}
		if objects || s.objects {
			s.objects = true // An error leaves it unknown.
			if err := session.SetObjection(ctx, s.self.ID, objects); err != nil {
				return err
			}
			s.objects = objects
		}
		if !stands {
			return nil
		}
		pause, cancel := context.WithTimeout(ctx, min(s.self.FailAfter/3, time.Second))
		s.wake.wait(pause)
		if cancel(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (s *standing) show(f cluster.Failure, stands bool) {
	switch shown := s.problem.load() != nil; {
	case stands:
		s.problem.store(fmt.Errorf("this node %v", f))
		if !shown {
			s.log.Error("the cluster cannot reach this node; check the address that it advertises", "address", f.Address, "evidence", f.Evidence)
		}
	case shown:
		s.problem.store(nil)
		s.log.Info("the controller reaches this node again")
	}
}

// reachesAnotherFailed tries a few of the other nodes that the controller cannot reach. If one
// answers, the fault is more likely the controller's.
func (s *standing) reachesAnotherFailed(ctx context.Context, session *metastore.Session) (bool, error) {
	const maxTries = 3
	roster, err := session.Roster(ctx)
	tries := 0
	for _, node := range roster.Nodes {
		if _, failed := roster.Failures[node.ID]; failed && node.ID != s.self.ID && tries < maxTries {
			if tries++; s.detector.Probe(ctx, node, s.self.FailAfter/3) == cluster.Answers {
				return true, nil
			}
		}
	}
	return false, err
}

// challengeWait is how long a process that seems to have crashed is given to show, through
// the store, that it lives.
const challengeWait = 500 * time.Millisecond

// replaceCrashed removes the registration of this broker's last run, and reports whether it
// has. That takes the same storage, an address at which the old process is no more, and a
// challenge that it leaves unanswered.
func (r *registrar) replaceCrashed(ctx context.Context, rival *metastore.Rival) (replaced bool, err error) {
	old := rival.Node
	if !detect.Detects(r.self) || !detect.Detects(old) || rival.Permanent || old.ID != r.self.ID || old.Storage != r.self.Storage ||
		r.detector.Probe(ctx, old, challengeWait) != cluster.Crashed {
		return false, nil
	}
	err = r.attempt(ctx, func(ctx context.Context, s *metastore.Session) error {
		began := time.Now()
		if err := s.Challenge(ctx, old.ID); err != nil {
			return err
		}
		// A store that was slow or away may have held up the answer.
		if backoff.Sleep(ctx, challengeWait); time.Since(began) > 2*challengeWait || time.Since(r.store.LastGap()) < rival.SessionTimeout {
			return s.AnswerChallenge(ctx, old.ID)
		}
		replaced, err = s.Evict(ctx, rival)
		return err
	})
	if replaced {
		r.log.Info("replaced the registration of a process that has crashed", "broker", old.ID, "broker_epoch", old.Epoch)
	}
	return replaced, err
}

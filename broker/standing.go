package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/regent/regent/cluster"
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

// testify finds nothing unless the store knows the process, as a registration or a claim.
func (s *standing) testify(ctx context.Context, req *cluster.WitnessRequest) (found cluster.Finding) {
	var node cluster.Broker
	err := s.attempt(ctx, func(ctx context.Context, session *metastore.Session) (err error) {
		node, err = session.FindProcess(ctx, req.Broker, req.Process)
		return err
	})
	if err != nil || !detect.Detects(s.self) || !detect.Detects(node) {
		return ""
	}
	return s.detector.Testify(ctx, node)
}

package broker

import (
	"context"
	"io"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/backoff"
	"github.com/regent/regent/internal/detect"
	"github.com/regent/regent/internal/metastore"
)

// challengeWait is how long a process that seems to have crashed is given to show, through
// the store, that it lives.
const challengeWait = 500 * time.Millisecond

// replaceCrashed removes the registration of this broker's last run, and reports whether it
// has. That takes the same storage, an address at which the old process is no more, and a
// challenge that it leaves unanswered.
func (r *registrar) replaceCrashed(ctx context.Context, rival *metastore.Rival, random io.Reader) (replaced bool, err error) {
	old := rival.Node
	if rival.Permanent || !r.isLastRun(old) || r.detector.Probe(ctx, old, challengeWait) != cluster.Crashed {
		return false, nil
	}
	err = r.attempt(ctx, func(ctx context.Context, s *metastore.Session) error {
		if err := r.prepare(ctx, s, random); err != nil {
			return err
		}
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

// isLastRun reports whether a registration is of this very broker. Two that both lack a
// storage id may still have different disks.
func (r *registrar) isLastRun(old cluster.Broker) bool {
	sameStorage := old.Storage == r.self.Storage && (old.Storage != "" || r.dataless || r.self.ControllerOnly)
	return detect.Detects(r.self) && detect.Detects(old) && old.ID == r.self.ID && old.ControllerOnly == r.self.ControllerOnly && sameStorage
}

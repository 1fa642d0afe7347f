package audit

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

// testimony is what a witness has answered about a process.
type testimony struct {
	witness cluster.BrokerID
	about   cluster.ProcessID
	found   cluster.Finding
}

func (l *Ledger) testified(t testimony) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.testimonies[t] = true
}

// failureWritten checks that a verdict's witness has said what is claimed. Only a crash may
// go without one.
func (l *Ledger) failureWritten(op coord.Op) {
	f, err := layout.DecodeFailure(op.Data)
	l.check(err)
	if excused := f.Witness == cluster.NoBroker && f.Finding == cluster.Crashed; f.Verdict && !excused && !l.testimonies[testimony{f.Witness, f.Process, f.Finding}] {
		l.failf("a verdict without a witness: %s", op.Data)
	}
}

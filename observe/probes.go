package observe

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/regent/regent/coord"
)

// probe serves a check, which returns "" if all is well.
func (m *Monitor) probe(whyNot func(*reading) string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		r := m.read()
		reason := whyNot(r)
		if reason == "" {
			fmt.Fprintln(w, "ok")
			return
		}
		if r.Problem != nil {
			// Quoted, as it may repeat text from the store.
			reason += fmt.Sprintf(": %q", r.Problem.Error())
		}
		http.Error(w, reason, http.StatusServiceUnavailable)
	})
}

// whyNotAlive ignores the store, since a restart does not cure an outage.
func whyNotAlive(r *reading) string {
	if !r.Alive {
		return "the node has stopped"
	}
	return ""
}

func whyNotRegistered(r *reading) string {
	switch {
	case r.Registered:
		return ""
	case r.starting:
		return "the node is starting"
	case !r.Alive:
		return whyNotAlive(r)
	case r.Session != coord.Live:
		return fmt.Sprintf("the session with the store is %v", r.Session)
	}
	return "the node is not registered"
}

func whyNotInSync(r *reading) string {
	switch {
	case r.InSync:
		return ""
	case !r.Registered:
		return whyNotRegistered(r)
	case r.OutOfSync > 0:
		return fmt.Sprintf("%d of %d replicas are out of sync", r.OutOfSync, r.Replicas)
	}
	return "the node has not heard from a controller since it registered"
}

func (m *Monitor) whyNotSafeToStop(r *reading) string {
	m.mu.Lock()
	defer m.mu.Unlock() // Callers take turns, since the check walks every partition.
	if !r.Registered || m.node == nil {
		return cmp.Or(whyNotRegistered(r), "the node is starting")
	}
	if err := m.node.SafeToStop(); err != nil {
		return err.Error()
	}
	return ""
}

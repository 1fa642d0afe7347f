package health

import (
	"errors"
	"strings"

	"github.com/regent/regent/cluster"
)

// A note in the stored report has no field for its kind, so its opening words tell a stalled broker
// from one that is, say, over a limit. Controllers of other releases write them too: keep them.
const (
	refusesController = "refuses this controller"
	missesUpdates     = "does not get the controller's updates"
)

// WhyStalled returns the text of the note about a broker whose updates fail with trouble.
func WhyStalled(trouble error) string {
	if errors.Is(trouble, cluster.ErrStaleControllerEpoch) {
		return refusesController + ", having seen a higher epoch: was the store restored from an older backup?"
	}
	return missesUpdates + ", so its roles and metadata are out of date: " + trouble.Error()
}

// SaysStalled reports whether a note's text is one that [WhyStalled] made.
func SaysStalled(n cluster.Note) bool {
	return strings.HasPrefix(n.Text, refusesController) || strings.HasPrefix(n.Text, missesUpdates)
}

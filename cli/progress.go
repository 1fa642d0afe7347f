package cli

import (
	"time"

	"github.com/regent/regent/client"
)

// progressInterval is how long a stage runs before its progress is shown, and the
// time between two lines about it.
const progressInterval = time.Second

// stepPrinter shows the progress of the stages that take long, and stays silent
// about the others.
type stepPrinter struct {
	app *app
	// last is when the stage began, or was last shown.
	last time.Time
}

func (p *stepPrinter) report(s client.Stage) {
	if s.Done == 0 {
		p.last = time.Now()
	} else if time.Since(p.last) >= progressInterval {
		p.last = time.Now()
		p.app.progressf("%s: %d of %d", s.Name, s.Done, s.Total)
	}
}

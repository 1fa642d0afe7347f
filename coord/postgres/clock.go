package postgres

import "time"

// reading is what the server's clock showed at some moment between sent and
// received, which are on this process's monotonic clock.
type reading struct {
	server         time.Time
	sent, received time.Time
}

// serverClock decides how far the server's clock can be trusted. PostgreSQL has
// only a wall clock, and a step forward would make every session look dead.
type serverClock struct {
	last reading
	// watched is the server's time since which its clock has run steadily and it
	// has kept answering. It is nil before the first reading.
	watched *time.Time
	// disturbed says that a step, a silence or a refusal came just before watched.
	disturbed bool
	// refused says that the server has refused a reading since the last, as it then did heartbeats.
	refused bool
}

// observe takes in a reading, and reports whether the clock has stepped. A
// silence longer than gap also counts as a disturbance: the other clients could
// probably not reach the server either.
func (c *serverClock) observe(r reading, gap time.Duration) (stepped bool) {
	before, refused := c.last, c.refused
	c.last, c.refused = r, false
	if c.watched == nil {
		c.watched = &r.server
		return false
	}
	passed := r.server.Sub(before.server)
	least, most := r.sent.Sub(before.received), r.received.Sub(before.sent)
	// A clock that is being slewed runs up to a tenth fast or slow. Sessions can
	// bear that, as they are in doubt a third before their timeout.
	slack := 50*time.Millisecond + most.Abs()/10
	stepped = passed < least-slack || passed > most+slack
	if stepped || refused || r.received.Sub(before.received) > gap {
		c.watched, c.disturbed = &r.server, true
	}
	return stepped
}

package postgres

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAStepOrASilenceRestartsTheWatchOnTheClock(t *testing.T) {
	const gap = 5 * time.Second
	for name, c := range map[string]struct {
		here, there, roundTrip time.Duration // what passed on each clock, and how long the second reading took
		stepped, disturbed     bool
	}{
		"steady":        {here: 3 * time.Second, there: 3 * time.Second},
		"slewed":        {here: 3 * time.Second, there: 3200 * time.Millisecond},
		"a slow answer": {here: 3 * time.Second, there: time.Second, roundTrip: 2 * time.Second},
		"forward":       {here: 3 * time.Second, there: 5 * time.Second, stepped: true, disturbed: true},
		"back":          {here: 3 * time.Second, there: -time.Hour, stepped: true, disturbed: true},
		"silence":       {here: 2 * gap, there: 2 * gap, disturbed: true},
	} {
		here, there := time.Unix(1000, 0), time.Unix(9000, 0)
		var clock serverClock
		assert.False(t, clock.observe(reading{there, here, here}, gap), name)
		second := reading{there.Add(c.there), here.Add(c.here - c.roundTrip), here.Add(c.here)}
		assert.Equal(t, c.stepped, clock.observe(second, gap), name)
		assert.Equal(t, c.disturbed, clock.disturbed, name)
		assert.Equal(t, c.disturbed, clock.watched.Equal(second.server), name)
	}
}

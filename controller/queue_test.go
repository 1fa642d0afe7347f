package controller

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestQueueKeepsOrderMergesRepeatsAndBoundsCalls(t *testing.T) {
	q := newQueue(1)
	q.post(evBrokers)
	q.postTopic("b")
	require.True(t, q.postCall(&call{}))
	require.False(t, q.postCall(&call{}))
	q.post(evBrokers)
	q.postTopic("a")

	var kinds []eventKind
	for e, ok := q.pop(); ok; e, ok = q.pop() {
		kinds = append(kinds, e.kind)
	}
	require.Equal(t, []eventKind{evBrokers, evTopics, evRequest}, kinds)
	require.Equal(t, []string{"a", "b"}, q.takeTopics())
	require.True(t, q.postCall(&call{}))
}

func TestQueueKeepsTheEarliestAlarm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, start := newQueue(1), time.Now()
		defer q.stopAlarms()
		for _, delay := range []time.Duration{time.Minute, time.Second, time.Hour} {
			q.postAfter(evReport, delay)
		}
		_, err := q.next(t.Context())
		require.NoError(t, err)
		require.Equal(t, time.Second, time.Since(start))
	})
}

package regenttest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func noticeTests() []clusterTest {
	return []clusterTest{
		{"settings reach the service on every broker", settingsDelivered},
		{"a topic's settings come before its first role", settingsBeforeRole},
		{"an ISR notice makes the controller read the state", isrNotice},
		{"producer id blocks never overlap", producerIDs},
	}
}

func longTests() []clusterTest {
	return []clusterTest{{"old settings notices are purged", noticesPurged}}
}

// diary is what the brokers' handlers were told, as lines of text.
type diary struct {
	mu    sync.Mutex
	lines []string
}

func (d *diary) listen(cfg *regent.Config) {
	id, service := cfg.ID, cfg.Handler
	if service == nil {
		return
	}
	cfg.Handler = broker.HandlerFunc(func(ctx context.Context, u broker.Update) {
		d.mu.Lock()
		for _, e := range u.Settings {
			d.lines = append(d.lines, fmt.Sprintf("%d: %v is %s", id, e.Entity, e.Settings["colour"]))
		}
		for _, change := range u.Changes {
			d.lines = append(d.lines, fmt.Sprintf("%d: %v %v", id, change.Kind, change.TopicPartition))
		}
		d.mu.Unlock()
		service.Handle(ctx, u)
	})
}

// await returns the place of a line, once there is one.
func (d *diary) await(s *story, format string, args ...any) (at int) {
	s.Helper()
	line := fmt.Sprintf(format, args...)
	s.until("a handler is told "+line, func() bool {
		d.mu.Lock()
		defer d.mu.Unlock()
		at = slices.Index(d.lines, line)
		return at >= 0
	})
	return at
}

func settingsDelivered(s *story) {
	var told diary
	s.beginWith(told.listen, 1, 2)
	s.create("t", ids{1, 2})
	entities := []cluster.Entity{
		topicEntity("t"), {Type: cluster.BrokerEntity, Name: cluster.DefaultEntity},
		{Type: cluster.ClientEntity, Name: "billing/eu"}, {Type: cluster.UserEntity, Name: "CN=reports,O=shop"},
	}
	for _, e := range entities {
		s.set(e, "colour", "green")
	}
	s.start(3) // it has no notice to go by
	for _, e := range entities {
		for _, id := range (ids{1, 2, 3}) {
			told.await(s, "%d: %v is green", id, e)
		}
	}

	s.kill(nodeA) // settings need no controller, and may be written by hand
	s.put(layout.SettingsPath(entities[0]), `{"version":1,"config":{"colour":"red"}}`)
	s.commit(layout.SettingsNoticeOp(entities[0]))
	for _, id := range (ids{1, 2, 3}) {
		told.await(s, "%d: topics/t is red", id)
	}
}

func settingsBeforeRole(s *story) {
	var told diary
	s.beginWith(told.listen, 1, 2)
	_, err := s.admin.CreateTopic(s.ctx, cluster.NewTopic{Name: "t", Assignment: []ids{{1, 2}}, Settings: cluster.Settings{"colour": "blue"}})
	s.ok(err)
	assert.Less(s, told.await(s, "1: topics/t is blue"), told.await(s, "1: lead t-0"))
	assert.Less(s, told.await(s, "2: topics/t is blue"), told.await(s, "2: follow t-0"))
}

func noticesPurged(s *story) {
	s.begin(1)
	user := cluster.Entity{Type: cluster.UserEntity, Name: "reports"}
	s.set(user, "colour", "green")
	time.Sleep(14 * time.Minute)
	s.set(user, "colour", "red")
	notices := s.children(layout.ConfigChanges)
	require.Len(s, notices, 2)
	time.Sleep(10 * time.Minute)
	assert.Equal(s, notices[1:], s.children(layout.ConfigChanges))
	time.Sleep(15 * time.Minute)
	assert.Empty(s, s.children(layout.ConfigChanges))
	assert.Equal(s, "red", s.c.Node(1).Settings(user)["colour"])
}

// An old Kafka leader writes the state itself, and then leaves a notice.
func isrNotice(s *story) {
	s.begin(1, 2)
	s.create("t", ids{1})
	s.c.HoldOut(2)
	s.ok(s.reassign("t-0", 2))
	s.settle()
	s.put(layout.StatePath("t", 0), `{"controller_epoch":1,"leader":1,"version":1,"leader_epoch":1,"isr":[1,2]}`)
	s.commit(coord.CreateSequential(layout.ISRChanges+"/isr_change_", []byte("junk")))
	s.commit(coord.CreateSequential(layout.ISRChanges+"/isr_change_", layout.EncodePartitionList([]cluster.TopicPartition{partition("t-0")})))
	s.endsAs("t-0", "leader 2, isr [2], replicas [2], epoch 2")
	s.until("the notices are removed", func() bool { return len(s.children(layout.ISRChanges)) == 0 })
}

func producerIDs(s *story) {
	s.begin(1, 2, 3)
	next := int64(0)
	takeBlocks := func() {
		ctx, cancel := s.bounded()
		defer cancel()
		firsts := make([]int64, 3)
		var wg sync.WaitGroup
		for i := range firsts {
			wg.Go(func() {
				first, count, err := s.c.Node(cluster.BrokerID(i + 1)).ProducerIDs(ctx)
				assert.NoError(s, err)
				assert.EqualValues(s, 1000, count)
				firsts[i] = first
			})
		}
		wg.Wait()
		for _, first := range slices.Sorted(slices.Values(firsts)) {
			require.GreaterOrEqual(s, first, next)
			next = first + 1000
		}
	}
	takeBlocks()
	require.EqualValues(s, 3000, next)
	for _, fate := range []Fate{LoseReply, LoseRequest, LandLate} {
		written := s.trap(nodeA, layout.ProducerIDBlock, func() Fate { return fate })
		takeBlocks()
		written()
	}
	s.start(nodeB)
	s.trap(nodeA, layout.ProducerIDBlock, func() Fate { return CrashAfter })
	takeBlocks()
	s.expectController(2)
	stored, err := layout.DecodeProducerIDs(s.node(layout.ProducerIDBlock).Data)
	s.ok(err)
	assert.Equal(s, next-1, stored.Last)
}

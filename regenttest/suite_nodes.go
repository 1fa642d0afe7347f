package regenttest

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func nodeTests() []clusterTest {
	return slices.Concat(
		[]clusterTest{
			{"unknown JSON fields are kept", unknownFields},
			{"an unreadable state quarantines nothing else", unreadableState},
			{"an unreadable registration affects only its broker", unreadableRegistration},
		},
		variants("an unreadable topic is left alone until repaired", unreadableTopic, map[string]string{
			"junk": "junk", "names for ids": `{"version":2,"partitions":{"0":["one"]}}`,
		}),
	)
}

func (s *story) expectAllReadable() {
	s.Helper()
	s.until("nothing is reported as unreadable", func() bool { return len(s.report().Unreadable) == 0 })
}

func unreadableTopic(s *story, data string) {
	bad := layout.TopicPath("bad")
	s.begin(1, 2)
	s.put(bad, data)
	s.expectNote(unreadable, bad)
	s.create("good", ids{1, 2})
	s.failOver()
	s.endsAs("good-0", "leader 1, isr [1 2], epoch 0")
	s.expectNote(unreadable, bad)
	assert.Equal(s, data, s.read(bad))
	assert.Empty(s, s.children(bad))

	s.put(bad, `{"version":2,"partitions":{"0":[2,1]}}`)
	s.endsAs("bad-0", "leader 2, isr [1 2], epoch 0")
	s.expectAllReadable()
	s.expectController(2)
}

func unreadableState(s *story) {
	state := layout.StatePath("bad", 0)
	s.begin(1, 2)
	s.create("bad", ids{1, 2})
	s.create("good", ids{1, 2})
	sound := s.read(state)
	s.put(state, "junk")
	s.kill(1)
	s.endsAs("good-0", "leader 2, isr [2], epoch 1")
	s.expectNote(unreadable, state)
	s.failOver()
	s.c.HoldOut(1)
	s.start(1)
	s.settle()
	assert.Equal(s, "junk", s.read(state))
	s.expectHeld("bad-0 good-0", 1, 2)

	// The repaired state still has 1 as leader, and must learn of its restart.
	s.put(state, sound)
	s.endsAs("bad-0", "leader 2, isr [2], epoch 1")
	s.expectAllReadable()
}

func unreadableRegistration(s *story) {
	path := layout.BrokerPath(1)
	s.begin(1, 2)
	s.create("t", ids{1, 2})
	sound := s.read(path)
	s.put(path, "junk")
	s.commit(coord.CreateEphemeral(layout.BrokerIDs+"/seven", nil))
	s.expectNote(unreadable, layout.BrokerIDs+"/seven")
	s.failOver()
	s.expectNote(unreadable, path)
	s.expect("t-0", "leader 2, isr [2], epoch 1")
	assert.Equal(s, "junk", s.read(path))

	s.put(path, sound)
	s.remove(layout.BrokerIDs + "/seven")
	s.endsAs("t-0", "leader 2, isr [1 2], epoch 1")
	s.expectAllReadable()
}

func unknownFields(s *story) {
	const extra = `"owner":{"team":["a",1]}`
	s.begin(1, 2, 3)
	s.create("t", ids{1, 2})
	paths := []string{layout.TopicPath("t"), layout.StatePath("t", 0), layout.SettingsPath(topicEntity("t"))}
	for _, path := range paths {
		s.put(path, strings.Replace(s.read(path), "{", "{"+extra+",", 1))
	}
	s.ok(s.reassign("t-0", 3, 2))
	s.endsAs("t-0", "leader 3, replicas [3 2], epoch 2")
	s.failOver()
	_, err := s.admin.ExpandTopic(s.ctx, cluster.Expansion{Name: "t", Partitions: 2})
	s.ok(err)
	s.set(topicEntity("t"), "colour", "green")
	s.kill(3)
	s.endsAs("t-0", "leader 2, epoch 3")
	for _, path := range paths {
		assert.Contains(s, s.read(path), extra, path)
	}
}

package kafkawire

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxTopicBytes is a little above the longest legal name with its length.
const maxTopicBytes = 256

// scanner counts what a request lists, without allocating. The size of a frame is
// a poor bound on memory: two bytes can decode to a hundred.
type scanner struct {
	kbin.Reader
	version  int16
	flexible bool
	// names counts topics, entities, settings, brokers and tagged fields.
	names, partitions int
	// longestTopic is among the names that are repeated for each partition, once
	// decoded or answered.
	longestTopic int
}

func measure(a api, req kmsg.Request, body []byte) (*scanner, error) {
	s := &scanner{Reader: kbin.Reader{Src: body}, version: req.GetVersion(), flexible: req.IsFlexible()}
	a.shape(s)
	s.tags()
	// Bytes left over are no error: librdkafka sends some, and Kafka lets it.
	return s, s.Complete()
}

func (s *scanner) skip(bytes int) { s.Span(bytes) }

// since skips a field that was added in the given version.
func (s *scanner) since(version int16, bytes int) {
	if s.version >= version {
		s.skip(bytes)
	}
}

func (s *scanner) text() []byte {
	if s.flexible {
		return s.Span(max(int(s.Uvarint())-1, 0))
	}
	return s.Span(max(int(s.Int16()), 0))
}

func (s *scanner) topic() {
	before := len(s.Src)
	s.text()
	s.longestTopic = max(s.longestTopic, before-len(s.Src))
}

func (s *scanner) length() int {
	if s.flexible {
		return max(int(s.CompactArrayLen()), 0)
	}
	return max(int(s.ArrayLen()), 0)
}

func (s *scanner) ints() int {
	n := s.length()
	s.skip(4 * n)
	return n
}

func (s *scanner) texts() {
	for n := s.length(); n > 0 && s.Ok(); n-- {
		s.text()
		s.names++
	}
}

// tags returns the value of tagPartitions, if that is among them.
func (s *scanner) tags() (partitions []byte) {
	if !s.flexible {
		return nil
	}
	for n := s.Uvarint(); n > 0 && s.Ok(); n-- {
		if key, value := s.Uvarint(), s.Span(int(s.Uvarint())); key == tagPartitions {
			partitions = value
		}
		s.names++
	}
	return partitions
}

// each walks an array of structs and returns its length.
func (s *scanner) each(fields func()) int {
	n := s.length()
	for i := 0; i < n && s.Ok(); i++ {
		fields()
		s.tags()
	}
	return n
}

func (s *scanner) eachName(fields func()) {
	n := s.each(fields)
	s.names += n
}

func (s *scanner) eachPartition(fields func()) { s.partitions += s.each(fields) }

// The shapes of the requests follow, each in the order of Kafka's schema.

func (s *scanner) apiVersions() {
	if s.version >= 3 {
		s.text()
		s.text()
	}
}

func (s *scanner) metadata() {
	s.eachName(func() { s.since(10, 16); s.text() })
	s.since(4, 1)
	s.since(8, 1)
	if s.version <= 10 {
		s.since(8, 1)
	}
}

func (s *scanner) describeCluster() { s.skip(1); s.since(1, 1) }

// state skips the fields that open a partition in both of the controller's updates.
func (s *scanner) state() { s.skip(16); s.ints(); s.skip(4); s.ints() }

func (s *scanner) leaderAndISR() {
	s.skip(16)
	s.since(7, 1)
	s.since(5, 1)
	s.eachName(func() {
		s.topic()
		s.since(5, 16)
		s.eachPartition(func() {
			s.state()
			if s.version >= 3 {
				s.ints()
				s.ints()
			}
			s.skip(1)
			s.since(6, 1)
		})
	})
	s.eachName(func() { s.skip(4); s.text(); s.skip(4) })
}

func (s *scanner) updateMetadata() {
	s.skip(16)
	s.since(8, 1)
	s.eachName(func() {
		s.text()
		s.since(7, 16)
		s.eachPartition(func() { s.state(); s.ints() })
	})
	s.eachName(func() {
		s.skip(4)
		s.eachName(func() { s.skip(4); s.text(); s.text(); s.skip(2) })
		s.text()
	})
}

func (s *scanner) stopReplica() {
	s.skip(16)
	if s.version < 3 {
		s.skip(1)
		s.partitionLists()
		return
	}
	s.since(4, 1)
	s.eachName(func() { s.topic(); s.eachPartition(func() { s.skip(9) }) })
}

func (s *scanner) controlledShutdown()  { s.skip(4); s.since(2, 8) }
func (s *scanner) allocateProducerIDs() { s.skip(12) }

func (s *scanner) alterPartition() {
	s.skip(12)
	s.eachName(func() {
		if s.since(2, 16); s.version < 2 {
			s.topic()
		}
		s.eachPartition(func() {
			if s.skip(8); s.version < 3 {
				s.ints()
			} else {
				s.each(func() { s.skip(12) })
			}
			s.since(1, 1)
			s.skip(4)
		})
	})
}

func (s *scanner) assignments() { s.eachPartition(func() { s.skip(4); s.ints() }) }
func (s *scanner) settings()    { s.eachName(func() { s.text(); s.text() }) }

func (s *scanner) partitionLists() {
	s.eachName(func() { s.topic(); s.partitions += s.ints() })
}

func (s *scanner) createTopics() {
	s.eachName(func() { s.text(); s.skip(6); s.assignments(); s.settings() })
	s.skip(4)
	s.since(1, 1)
}

func (s *scanner) deleteTopics() {
	if s.version < 6 {
		s.texts()
	} else {
		s.eachName(func() { s.text(); s.skip(16) })
	}
	s.skip(4)
}

func (s *scanner) createPartitions() {
	s.eachName(func() { s.text(); s.skip(4); s.eachPartition(func() { s.ints() }) })
	s.skip(5)
}

func (s *scanner) reassign()          { s.skip(4); s.eachName(func() { s.topic(); s.assignments() }) }
func (s *scanner) listReassignments() { s.skip(4); s.partitionLists() }
func (s *scanner) electLeaders()      { s.since(1, 1); s.partitionLists(); s.skip(4) }

func (s *scanner) resources(fields func()) { s.eachName(func() { s.skip(1); s.text(); fields() }) }

func (s *scanner) describeConfigs() { s.resources(s.texts); s.since(1, 1); s.since(3, 1) }
func (s *scanner) alterConfigs()    { s.resources(s.settings); s.skip(1) }

func (s *scanner) incrementalAlterConfigs() {
	s.resources(func() { s.eachName(func() { s.text(); s.skip(1); s.text() }) })
	s.skip(1)
}

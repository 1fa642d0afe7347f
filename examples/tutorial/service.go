package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
)

type service struct {
	mu      sync.Mutex
	leading map[cluster.TopicPartition]cluster.LeaderEpoch
	issued  int
	member  *broker.Member
}

func (s *service) Handle(ctx context.Context, u broker.Update) {
	broker.Dataless{}.Handle(ctx, u) // with nothing to copy, every live replica is in sync
	for _, c := range u.Changes {
		if c.Kind != broker.Lead {
			continue
		}
		c.Go(func(role context.Context, ready func()) error {
			s.mu.Lock()
			s.member, s.leading[c.TopicPartition] = u.Member, c.LeaderEpoch
			s.mu.Unlock()
			ready()

			<-role.Done()
			s.mu.Lock()
			delete(s.leading, c.TopicPartition)
			s.mu.Unlock()
			return nil
		})
	}
}

func (s *service) issue(tp cluster.TopicPartition) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	epoch, leads := s.leading[tp]
	if !leads {
		return "", cluster.ErrNotLeader
	}
	s.issued++
	settings := s.member.Settings(cluster.Entity{Type: cluster.TopicEntity, Name: tp.Topic})
	return fmt.Sprintf("%s%d.%d.%d", settings["tickets.prefix"], tp.Partition, epoch, s.issued), nil
}

func validate(_ cluster.Entity, settings cluster.Settings) error {
	if prefix := settings["tickets.prefix"]; len(prefix) > 8 {
		return fmt.Errorf("tickets.prefix has %d bytes; the limit is 8", len(prefix))
	}
	return nil
}

func newService(node *regent.Config) *service {
	s := &service{leading: map[cluster.TopicPartition]cluster.LeaderEpoch{}}
	node.Handler, node.ValidateSettings = s, validate
	return s
}

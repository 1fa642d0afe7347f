package broker_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

func TestTopicsAreFoundByIDBeforeAndAfterTheFirstSuchQuestion(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.start()
		first, second, other := topic(idA, part(0, 1, 0, 1)), topic(idB, part(0, 1, 0, 1)), named("z", part(0, 1, 0, 1))
		found := func() []cluster.Topic {
			return w.must(&cluster.MetadataRequest{Topics: []cluster.TopicRef{{ID: idA}, {ID: other.ID}}}).(*cluster.MetadataResponse).Topics
		}
		w.metadata(first)
		require.Equal(t, []cluster.Topic{first}, found())
		w.metadata(second, other)
		require.Equal(t, []cluster.Topic{other}, found())
		w.completeMetadata(first)
		require.Equal(t, []cluster.Topic{first}, found())
	})
}

package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
)

type ids = []cluster.BrokerID

func TestNewTopicValidation(t *testing.T) {
	const unset = cluster.UseDefault
	for _, tc := range []struct {
		topic cluster.NewTopic
		want  error
	}{
		{cluster.NewTopic{Name: "a.B_c-9", Partitions: unset, ReplicationFactor: 3}, nil},
		{cluster.NewTopic{Name: strings.Repeat("x", 249), Partitions: 1, ReplicationFactor: 1}, nil},
		{cluster.NewTopic{Name: strings.Repeat("x", 250), Partitions: 1, ReplicationFactor: 1}, cluster.ErrInvalidTopic},
		{cluster.NewTopic{Name: "..", Partitions: 1, ReplicationFactor: 1}, cluster.ErrInvalidTopic},
		{cluster.NewTopic{Name: "a/b", Partitions: 1, ReplicationFactor: 1}, cluster.ErrInvalidTopic},
		{cluster.NewTopic{Name: "é", Partitions: 1, ReplicationFactor: 1}, cluster.ErrInvalidTopic},
		{cluster.NewTopic{Name: "t", Partitions: 2_000_000_000, ReplicationFactor: 1}, cluster.ErrInvalidPartitions},
		{cluster.NewTopic{Name: "t", Partitions: 0, ReplicationFactor: 1}, cluster.ErrInvalidPartitions},
		{cluster.NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 0}, cluster.ErrInvalidReplicationFactor},
		{cluster.NewTopic{Name: "t", Partitions: 1, ReplicationFactor: 1, Assignment: []ids{{1}}}, cluster.ErrInvalidRequest},
		{cluster.NewTopic{Name: "t", Partitions: unset, ReplicationFactor: unset, Assignment: []ids{{1}, {1, 2}}}, cluster.ErrInvalidAssignment},
		{cluster.NewTopic{Name: "t", Partitions: unset, ReplicationFactor: unset, Assignment: []ids{{1, 1}}}, cluster.ErrInvalidAssignment},
	} {
		require.ErrorIs(t, tc.topic.Validate(), tc.want, "%+v", tc.topic)
	}
}

func TestTopicIDsAvoidReservedValuesAndSurviveText(t *testing.T) {
	zero, one, dash, good := cluster.TopicID{}, cluster.TopicID{15: 1}, cluster.TopicID{0xf8}, cluster.TopicID{7, 7}
	id, err := cluster.NewTopicID(bytes.NewReader(bytes.Join([][]byte{zero[:], one[:], dash[:], good[:]}, nil)))
	require.NoError(t, err)
	require.Equal(t, good, id)

	var back cluster.TopicID
	require.NoError(t, back.UnmarshalText([]byte(id.String())))
	require.Equal(t, id, back)
	require.Error(t, back.UnmarshalText([]byte("short")))
}

func TestOriginIgnoresAStaleOrder(t *testing.T) {
	a := cluster.Assignment{Replicas: ids{3, 4, 1}, Adding: ids{4}, Removing: ids{1}, Before: ids{1, 3}}
	require.Equal(t, ids{1, 3}, a.Origin())
	a.Before = ids{1, 2}
	require.Equal(t, ids{3, 1}, a.Origin())
}

func TestSettingsEditsAndChecks(t *testing.T) {
	current := cluster.Settings{"keep": "1", "drop": "2", "grow": "a, b", "shrink": "a,b"}
	next, err := cluster.SettingsChange{Edits: []cluster.Edit{
		{Op: cluster.EditUnset, Key: "drop"},
		{Op: cluster.EditUnset, Key: "never set"},
		{Op: cluster.EditAppend, Key: "grow", Value: "b,c"},
		{Op: cluster.EditSubtract, Key: "shrink", Value: "a"},
	}}.Apply(current)
	require.NoError(t, err)
	require.Equal(t, cluster.Settings{"keep": "1", "grow": "a,b,c", "shrink": "b"}, next)
	require.Len(t, current, 4)

	topic := cluster.Entity{Type: cluster.TopicEntity, Name: "t"}
	require.NoError(t, cluster.ValidateSettings(topic, cluster.Settings{cluster.SettingUncleanElection: " TRUE"}, nil))
	for _, bad := range []cluster.Settings{{cluster.SettingUncleanElection: "yes"}, {cluster.SettingMinISR: "0"}, {" key": ""}, {"k": "\xff"}} {
		require.ErrorIs(t, cluster.ValidateSettings(topic, bad, nil), cluster.ErrInvalidSettings, "%q", bad)
	}
	err = cluster.ValidateSettings(topic, nil, func(cluster.Entity, cluster.Settings) error { return errors.New("no") })
	require.ErrorIs(t, err, cluster.ErrInvalidSettings)
}

func ExampleCodeOf() {
	err := fmt.Errorf("create: %w", cluster.ErrTopicExists.Errorf("topic orders already exists"))
	fmt.Println(errors.Is(err, cluster.ErrTopicExists), int(cluster.CodeOf(err)))
	fmt.Println(cluster.CodeOf(context.DeadlineExceeded) == cluster.ErrTimedOut)
	// Output:
	// true 36
	// true
}

package cluster

import (
	"context"
	"errors"
	"fmt"
)

// Code is the kind of a refusal, numbered as in Kafka's protocol. Match one
// with [errors.Is].
type Code int16

// The refusals that nodes give.
const (
	ErrUnknown                     Code = -1
	ErrUnknownTopicOrPartition     Code = 3
	ErrLeaderNotAvailable          Code = 5
	ErrNotLeader                   Code = 6
	ErrTimedOut                    Code = 7
	ErrBrokerNotAvailable          Code = 8
	ErrStaleControllerEpoch        Code = 11
	ErrInvalidTopic                Code = 17
	ErrNotEnoughReplicas           Code = 19
	ErrNotAuthorized               Code = 31
	ErrTopicExists                 Code = 36
	ErrInvalidPartitions           Code = 37
	ErrInvalidReplicationFactor    Code = 38
	ErrInvalidAssignment           Code = 39
	ErrInvalidSettings             Code = 40
	ErrNotController               Code = 41
	ErrInvalidRequest              Code = 42
	ErrNotAttempted                Code = 55
	ErrStorage                     Code = 56
	ErrReassignmentInProgress      Code = 60
	ErrDeletionDisabled            Code = 73
	ErrFencedLeaderEpoch           Code = 74
	ErrStaleBrokerEpoch            Code = 77
	ErrPreferredLeaderNotAvailable Code = 80
	ErrNoEligibleLeader            Code = 83
	ErrElectionNotNeeded           Code = 84
	ErrNoReassignment              Code = 85
	ErrBusy                        Code = 89
	ErrStalePartitionEpoch         Code = 95
	ErrUnknownTopicID              Code = 100
	ErrBrokerNotRegistered         Code = 102
	ErrInconsistentTopicID         Code = 103
	ErrIneligibleReplica           Code = 107
)

var codeText = map[Code]string{
	ErrUnknown:                     "unexpected error",
	ErrUnknownTopicOrPartition:     "unknown topic or partition",
	ErrLeaderNotAvailable:          "the partition has no leader",
	ErrNotLeader:                   "not the partition's leader",
	ErrTimedOut:                    "timed out; the work may still finish",
	ErrBrokerNotAvailable:          "the broker is not available",
	ErrStaleControllerEpoch:        "stale controller epoch",
	ErrInvalidTopic:                "invalid topic",
	ErrNotEnoughReplicas:           "too few replicas are in sync",
	ErrNotAuthorized:               "not authorized",
	ErrTopicExists:                 "the topic already exists",
	ErrInvalidPartitions:           "invalid number of partitions",
	ErrInvalidReplicationFactor:    "invalid replication factor",
	ErrInvalidAssignment:           "invalid replica assignment",
	ErrInvalidSettings:             "invalid settings",
	ErrNotController:               "not the active controller",
	ErrInvalidRequest:              "invalid request",
	ErrNotAttempted:                "not attempted",
	ErrStorage:                     "the replica has failed",
	ErrReassignmentInProgress:      "a reassignment is in progress",
	ErrDeletionDisabled:            "topic deletion is disabled",
	ErrFencedLeaderEpoch:           "stale leader epoch",
	ErrStaleBrokerEpoch:            "stale broker epoch",
	ErrPreferredLeaderNotAvailable: "the preferred leader is not available",
	ErrNoEligibleLeader:            "no replica can lead",
	ErrElectionNotNeeded:           "no election is needed",
	ErrNoReassignment:              "no reassignment is in progress",
	ErrBusy:                        "too many requests are waiting",
	ErrStalePartitionEpoch:         "stale partition epoch",
	ErrUnknownTopicID:              "unknown topic id",
	ErrBrokerNotRegistered:         "the broker is not registered",
	ErrInconsistentTopicID:         "the topic id differs from the one held",
	ErrIneligibleReplica:           "the replica may not join the ISR",
}

func (c Code) Error() string {
	if text, ok := codeText[c]; ok {
		return text
	}
	return fmt.Sprintf("Kafka error %d", int16(c))
}

// Errorf returns an error that matches c and has the given text.
func (c Code) Errorf(format string, args ...any) error {
	return &refusal{code: c, text: fmt.Sprintf(format, args...)}
}

type refusal struct {
	code Code
	text string
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.code }

// CodeOf returns the code that stands for err on the wire: 0 for nil,
// ErrTimedOut for an ended context, and ErrUnknown if err carries none.
func CodeOf(err error) Code {
	var code Code
	switch {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return code
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return ErrTimedOut
	}
	return ErrUnknown
}

// PartitionResult is the outcome for one partition. Err is nil on success.
type PartitionResult struct {
	TopicPartition
	Err error
}

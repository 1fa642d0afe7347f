package layout

import (
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/planfile"
)

// ErrEmptyPlan is the error of [ParsePlan] for a valid plan that lists no partition.
var ErrEmptyPlan = planfile.ErrEmptyPlan

// EncodePlan returns the data of [ReassignPartitions], which is a plan file.
func EncodePlan(moves []cluster.Move) []byte { return planfile.EncodePlan(moves) }

// ParsePlan reads [ReassignPartitions].
func ParsePlan(data []byte) (planfile.Plan, error) { return planfile.ParsePlan(data) }

// EncodePartitionList returns the data of [PreferredElection], or of a notice
// under [ISRChanges].
func EncodePartitionList(partitions []cluster.TopicPartition) []byte {
	return planfile.EncodePartitionList(partitions)
}

// DecodePartitionList reads what [EncodePartitionList] writes. If only some entries
// are bad, it returns the others along with an error that lists those.
func DecodePartitionList(data []byte) ([]cluster.TopicPartition, error) {
	return planfile.DecodePartitionList(data)
}

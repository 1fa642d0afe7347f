package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/metastore"
)

// Repair says what ends the quarantine of a topic or of some of its partitions.
// [Client.PlanRepair] makes one and [Client.Repair] carries it out. Its fields are
// only for reading.
type Repair struct {
	Topic string `json:"topic"`
	// Assignment is what the topic's own node becomes, or nil if it stays.
	Assignment *RepairedAssignment `json:"assignment,omitempty"`
	// States lists the partitions whose state is written.
	States []RepairedState `json:"states"`
	// Silent lists the registered nodes that did not answer. They may know more.
	Silent []cluster.BrokerID `json:"silent"`
	// Risks says what may be lost.
	Risks []RepairRisk `json:"risks"`

	clusterID string
	write     metastore.TopicRewrite
}

// Needed reports whether the repair writes anything.
func (r *Repair) Needed() bool { return r.Assignment != nil || len(r.States) > 0 }

// RepairedAssignment is a topic's own node as a [Repair] writes it.
type RepairedAssignment struct {
	// Cause says what is wrong with the stored one.
	Cause string          `json:"cause"`
	ID    cluster.TopicID `json:"id"`
	// Partitions is indexed by partition.
	Partitions []cluster.Assignment `json:"partitions"`
}

// RepairedState is a partition's state as a [Repair] writes it.
type RepairedState struct {
	Partition cluster.PartitionID `json:"partition"`
	// Cause says what is wrong with the stored one.
	Cause string `json:"cause"`
	// PartitionState has the lowest partition epoch that the state will have.
	cluster.PartitionState
	// NeedsUnclean says that the partition stays offline until an unclean election.
	NeedsUnclean bool `json:"needs_unclean"`
}

// RepairRisk is one thing that a [Repair] cannot make sure of.
type RepairRisk struct {
	// Partitions is empty if the risk is to the whole topic.
	Partitions []cluster.PartitionID `json:"partitions,omitempty"`
	Text       string                `json:"text"`
}

// PlanRepair reads a topic from the store, asks every registered node what it
// knows of it, and returns what would make the damaged parts valid again. It
// changes nothing and needs no controller. For a healthy topic,
// [Repair.Needed] is false. It fails if nothing knows enough to rebuild the topic
// without putting replicas at risk.
func (c *Client) PlanRepair(ctx context.Context, topic string) (*Repair, error) {
	if err := cluster.ValidateTopicName(topic); err != nil {
		return nil, err
	}
	job, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	// The store is read first. The controller hands out nothing new for what is
	// damaged, so the nodes' answers are then the last word on it.
	facts, err := readForRepair(ctx, job, topic)
	if err != nil {
		return nil, err
	}
	nodes, err := job.LiveNodes(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if !node.ControllerOnly {
			facts.brokers = append(facts.brokers, node.ID)
		}
	}
	silent, cause := c.askAboutRepair(ctx, job.ClusterID, plainBrokers(nodes), facts)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if id := cmp.Or(facts.stored.KeptID, facts.stored.ID); !id.IsZero() && !slices.Contains(facts.knownIDs(), id) {
		if facts.idOwner, err = job.OwnerOf(ctx, id); err != nil {
			return nil, err
		}
	}
	if facts.freshID, err = cluster.NewTopicID(rand.Reader); err != nil {
		return nil, err
	}
	repair, err := planRepair(facts)
	if len(nodes) > 0 && len(silent) == len(nodes) && (err != nil || repair.Needed()) {
		// This is more likely the client's fault, such as its TLS settings, than every node's.
		err = fmt.Errorf("no registered node answers, and a repair without them would give up what they know: %w", cause)
	}
	if err == nil {
		err = job.CheckRewrite(repair.write)
	}
	if err != nil {
		return nil, fmt.Errorf("topic %s cannot be repaired: %w", topic, err)
	}
	repair.Silent, repair.clusterID = silent, job.ClusterID
	return repair, nil
}

func readForRepair(ctx context.Context, job *metastore.Job, name string) (*repairFacts, error) {
	// Taken before the topic is read, the report has only what the controller says.
	report, err := job.Report(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := job.Topics(ctx, []string{name})
	if err != nil {
		return nil, err
	}
	if len(topics) == 0 {
		return nil, unknownTopic(name)
	}
	facts := &repairFacts{
		stored: topics[0], controllerEpoch: job.Controller.Epoch,
		reported: map[cluster.PartitionID]bool{}, answers: map[cluster.BrokerID]cluster.Topic{},
	}
	for _, tp := range metastore.Quarantined(report) {
		if tp.Topic == name {
			facts.reported[tp.Partition] = true
		}
	}
	return facts, job.ReadUnlisted(ctx, facts.stored)
}

// askAboutRepair adds what the nodes know of the topic to facts. It returns those
// that gave no answer, and the error of one of them.
func (c *Client) askAboutRepair(ctx context.Context, clusterID string, nodes []cluster.Broker, facts *repairFacts) (silent []cluster.BrokerID, cause error) {
	silent = []cluster.BrokerID{}
	cfg := c.cfg
	cfg.Timeout /= 3 // A node that is paused accepts the connection and never answers.
	for i, answer := range askEach(ctx, cfg, nodes, &cluster.MetadataRequest{Topics: []cluster.TopicRef{{Name: facts.stored.Name}}}) {
		if answer.err == nil && clusterID != "" && cmp.Or(answer.ClusterID, clusterID) != clusterID {
			answer.err = fmt.Errorf("it belongs to cluster %.40q", answer.ClusterID)
		}
		if answer.err != nil {
			silent, cause = append(silent, nodes[i].ID), fmt.Errorf("node %d: %w", nodes[i].ID, answer.err)
		} else if len(answer.Topics) == 1 {
			facts.answers[nodes[i].ID] = answer.Topics[0]
		}
	}
	return silent, cause
}

// Repair writes what [Client.PlanRepair] returned. Every write checks that its
// node is still as it was read, so it undoes nobody's change. After an error, some
// of the writes may have been made: plan the repair again. A running controller
// takes up each part as soon as it is valid.
func (c *Client) Repair(ctx context.Context, r *Repair) error {
	if r == nil || r.write.Read == nil {
		return errors.New("the repair did not come from PlanRepair")
	}
	if r.write.Assignments == nil && len(r.write.States) == 0 {
		return nil
	}
	job, err := c.begin(ctx)
	if err != nil {
		return err
	}
	if job.ClusterID != r.clusterID {
		return fmt.Errorf("the repair was planned for cluster %q, and the store holds %q", r.clusterID, job.ClusterID)
	}
	if err := job.Repair(ctx, r.write); err != nil {
		return fmt.Errorf("the repair of topic %s did not finish, so run it again: %w", r.write.Name, err)
	}
	return nil
}

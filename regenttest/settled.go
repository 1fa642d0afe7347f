package regenttest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/regent/regent"
	"github.com/regent/regent/broker"
	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// nodeSet holds the nodes that run and are not paused.
type nodeSet map[cluster.BrokerID]*regent.Node

func (c *Cluster) awake() nodeSet {
	nodes := nodeSet{}
	for _, p := range c.processes() {
		if p.running() && !p.Paused() {
			nodes[p.id] = p.node.Load()
		}
	}
	return nodes
}

// active returns the one node that acts as controller.
func (nodes nodeSet) active() (id cluster.BrokerID, epoch cluster.ControllerEpoch, _ error) {
	var acting []cluster.BrokerID
	for candidate, node := range nodes {
		if stats := node.ControllerStats(); stats.Active {
			acting, id, epoch = append(acting, candidate), candidate, stats.Epoch
		}
	}
	if len(acting) != 1 {
		return cluster.NoBroker, 0, fmt.Errorf("the nodes that act as controller are %v", acting)
	}
	return id, epoch, nil
}

func confirmed(d *client.Description, id cluster.BrokerID, epoch cluster.ControllerEpoch) error {
	if d.Controller != id || d.ControllerEpoch != epoch {
		return fmt.Errorf("node %d acts in epoch %d, but the store has %d in epoch %d", id, epoch, d.Controller, d.ControllerEpoch)
	}
	return nil
}

// acquainted checks that every node follows the controller and knows each broker.
func (nodes nodeSet) acquainted(controller cluster.BrokerID, holders map[cluster.BrokerID]bool) error {
	for id, node := range nodes {
		if node.ControllerID() != controller {
			return fmt.Errorf("node %d does not follow controller %d", id, controller)
		}
		for other, peer := range nodes {
			if known, ok := node.Broker(other); holders[other] && (!ok || known.Epoch != peer.Epoch()) {
				return fmt.Errorf("node %d: its view of broker %d is stale", id, other)
			}
		}
	}
	return nil
}

// settled reads the store only once the nodes themselves look ready.
func (c *Cluster) settled(ctx context.Context) error {
	nodes := c.awake()
	controller, epoch, err := nodes.active()
	if err != nil {
		return err
	}
	holders := map[cluster.BrokerID]bool{}
	for _, p := range c.processes() {
		holders[p.id] = p.holder.Load()
	}
	if err := nodes.acquainted(controller, holders); err != nil {
		return err
	}
	d, err := c.client.Describe(ctx)
	if err != nil {
		return err
	}
	if err := confirmed(d, controller, epoch); err != nil {
		return err
	}
	if err := nodes.registered(d); err != nil {
		return err
	}
	for _, t := range d.Topics {
		served := slices.ContainsFunc(d.Brokers, func(b client.Broker) bool { return b.Live && meta.MayOwn(b.Broker, t.Name) })
		if err := c.topicSettled(nodes, t, served); err != nil {
			return err
		}
	}
	for id, node := range nodes {
		if err := informed(node, d); err != nil {
			return fmt.Errorf("node %d: %w", id, err)
		}
	}
	for _, p := range c.processes() {
		if nodes[p.id] != nil && len(p.busy) > 0 {
			return fmt.Errorf("the handler of node %d is busy", p.id)
		}
	}
	return nil
}

func (nodes nodeSet) registered(d *client.Description) error {
	live := 0
	for _, b := range d.Brokers {
		if !b.Live {
			continue
		}
		if nodes[b.ID] == nil || nodes[b.ID].Epoch() != b.Epoch {
			return fmt.Errorf("the registration of node %d is not that of a node that is awake", b.ID)
		}
		live++
	}
	if live != len(nodes) {
		return fmt.Errorf("%d of %d nodes are registered", live, len(nodes))
	}
	return nil
}

// topicSettled is told whether some live node could own the topic's partitions, if they are shards.
func (c *Cluster) topicSettled(nodes nodeSet, t client.Topic, served bool) error {
	switch {
	case t.Unreadable:
		return nil
	case t.Deleting:
		if !slices.ContainsFunc(t.Partitions, func(p cluster.Partition) bool { return len(p.Offline) > 0 || client.Moving(&p) }) {
			return fmt.Errorf("topic %s is being deleted", t.Name)
		}
		return nil
	}
	moving := slices.ContainsFunc(t.Partitions, func(p cluster.Partition) bool { return p.Moving() })
	for i := range t.Partitions {
		p := &t.Partitions[i]
		tp := cluster.TopicPartition{Topic: t.Name, Partition: p.ID}
		if len(p.Queued) > 0 && !moving || !c.atRest(nodes, tp, p, served) {
			return fmt.Errorf("%v has yet to change from %s", tp, showPartition(p))
		}
	}
	return nil
}

func (c *Cluster) atRest(nodes nodeSet, tp cluster.TopicPartition, p *cluster.Partition, served bool) bool {
	up := func(id cluster.BrokerID) bool {
		if nodes[id] == nil {
			return false
		}
		role, _ := nodes[id].Role(tp)
		return role.Failure == nil
	}
	outOfSync := func(id cluster.BrokerID) bool { return !slices.Contains(p.ISR, id) }
	switch {
	case p.SingleOwner != nil:
		return up(p.Leader) && !p.Moving() || !served
	case !p.HasState():
		return !slices.ContainsFunc(p.Replicas, up)
	case p.Leader == cluster.NoBroker:
		return p.LostStorage != "" || !slices.ContainsFunc(p.ISR, up)
	case p.Recovering, p.Moving() && !slices.ContainsFunc(p.Target(), outOfSync):
		return false
	}
	for _, id := range p.Replicas {
		if up(id) == outOfSync(id) && (!up(id) || c.admitted(tp, id)) {
			return false
		}
	}
	return true
}

// informed checks that a node knows what the store holds.
func informed(node *regent.Node, d *client.Description) error {
	m := node.Metadata()
	if m.Controller != d.Controller || m.ControllerEpoch != d.ControllerEpoch {
		return fmt.Errorf("it follows controller %d of epoch %d", m.Controller, m.ControllerEpoch)
	}
	for _, b := range d.Brokers {
		if known, ok := node.Broker(b.ID); !b.ControllerOnly && (ok != b.Live || ok && known.Epoch != b.Epoch) {
			return fmt.Errorf("its view of broker %d is stale", b.ID)
		}
	}
	stored := map[string]client.Topic{}
	for _, t := range d.Topics {
		stored[t.Name] = t
		for i := range t.Partitions {
			if p := &t.Partitions[i]; p.HasState() && !t.Deleting && !t.Unreadable {
				if err := knows(node, t, p); err != nil {
					return err
				}
			}
		}
	}
	for _, t := range m.Topics {
		if _, ok := stored[t.Name]; !ok {
			return fmt.Errorf("it still lists topic %s", t.Name)
		}
	}
	for _, role := range node.Roles() {
		t := stored[role.Topic]
		assigned := int(role.Partition) < len(t.Partitions) && slices.Contains(t.Partitions[role.Partition].Replicas, node.ID())
		if role.Kind != broker.Stop && !assigned && !t.Unreadable {
			return fmt.Errorf("it still has to %v %v", role.Kind, role.TopicPartition)
		}
	}
	if h := node.Health(); h.Waiting > 0 || h.OutOfSync > excused(node, m, stored) {
		return errors.New("its handler has not finished with its roles")
	}
	return nil
}

// excused counts the replicas that a node has out of sync however fast its
// handler is.
func excused(node *regent.Node, m cluster.Metadata, stored map[string]client.Topic) (n int) {
	for _, t := range m.Topics {
		for _, p := range t.Partitions {
			if !slices.Contains(p.Replicas, node.ID()) {
				continue
			}
			role, _ := node.Role(cluster.TopicPartition{Topic: t.Name, Partition: p.ID})
			if !slices.Contains(p.ISR, node.ID()) || role.Failure != nil || stored[t.Name].Deleting || stored[t.Name].Unreadable {
				n++
			}
		}
	}
	return n
}

func knows(node *regent.Node, t client.Topic, p *cluster.Partition) error {
	tp := cluster.TopicPartition{Topic: t.Name, Partition: p.ID}
	known, err := node.Partition(tp)
	if err != nil {
		return fmt.Errorf("its metadata lacks %v: %w", tp, err)
	}
	if known.PartitionEpoch != p.PartitionEpoch || known.Leader != p.Leader || known.LeaderEpoch != p.LeaderEpoch ||
		!slices.Equal(known.ISR, p.ISR) || !slices.Equal(known.Replicas, p.Replicas) {
		return fmt.Errorf("its metadata has %v as %s", tp, showPartition(&known))
	}
	if !slices.Contains(p.Replicas, node.ID()) {
		return nil
	}
	role, ok := node.Role(tp)
	if ok && role.Failure != nil {
		return nil
	}
	if !ok || role.TopicID != t.ID || role.Leader != p.Leader || role.LeaderEpoch != p.LeaderEpoch ||
		role.Kind == broker.Lead && !slices.Equal(role.ISR, p.ISR) {
		return fmt.Errorf("its role in %v is %+v", tp, role)
	}
	return nil
}

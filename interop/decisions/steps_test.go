package decisions

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/interop/kafkatest"
)

// answers maps a partition, a topic or "request" to the number of Kafka's error that it was
// answered with. Successes are left out.
type answers map[string]string

// outcome is a step with what came of it.
type outcome struct {
	step    string
	answers answers
	tree    tree
}

// play carries out a step, and waits for all that follows from it.
//
//	start 1 2, kill 1 2         brokers come and go, one after the other
//	drain 1                     asks for a controlled shutdown; the broker stays registered
//	sync, sync 2 3              leaders take all live followers, or these, into their ISRs
//	isr t-0 1,2 -1              the leader proposes an ISR, with its leader epoch off by -1
//	create t 1,2 2,3            a topic with these replicas; write-topic writes its node instead
//	expand t 3,1                further partitions
//	reassign t-0=2,3 t-1=       moves, or cancels; write-plan writes the plan's node instead
//	prefer t-0, unclean t-0     elections; write-election writes the node for a preferred one
//	allow-unclean t             changes the topic's settings
//	delete t                    write-marker writes the marker instead
//	failover                    deletes /controller
//	depose, resume              there is no controller in between
//	remove PATH                 deletes a node under a topic, such as t/partitions/0
func (w *world) play(step string) outcome {
	verb, args := parseStep(step)
	a := answers{}
	switch verb {
	case "start", "kill":
		for i, id := range split(strings.Join(args, ",")) {
			if i > 0 && len(w.tree) > 0 {
				w.settle()
			}
			map[string]func(cluster.BrokerID){"start": w.start, "kill": w.kill}[verb](id)
		}
	case "drain":
		w.drain(a, split(args[0])[0])
	case "sync":
		w.sync(a, split(strings.Join(args, ",")))
	case "isr":
		w.propose(a, args[0], split(args[1]), number(args[2]))
	case "failover":
		w.remove("/controller")
		w.awaitController()
	case "depose":
		w.candidate.depose(w)
		w.deposed = true
	case "resume":
		w.candidate.resume(w)
		w.awaitController()
		w.deposed = false
	case "remove":
		require.NoError(w.t, w.session.DeleteTree(w.t.Context(), topics+"/"+w.prefix+args[0]))
	case "write-topic", "write-plan", "write-election", "write-marker":
		w.writeNode(verb, args)
	default:
		w.request(a, verb, args)
	}
	w.settle()
	return outcome{step, a, w.tree}
}

func parseStep(step string) (verb string, args []string) {
	fields := strings.Fields(step)
	return fields[0], fields[1:]
}

func (w *world) name(partition string) cluster.TopicPartition {
	topic, n, _ := strings.Cut(partition, "-")
	return cluster.TopicPartition{Topic: w.prefix + topic, Partition: cluster.PartitionID(number(n))}
}

func (w *world) names(args []string) (names []cluster.TopicPartition) {
	for _, arg := range args {
		names = append(names, w.name(arg))
	}
	return names
}

func (w *world) moves(args []string) (moves []cluster.Move) {
	for _, arg := range args {
		name, target, _ := strings.Cut(arg, "=")
		moves = append(moves, cluster.Move{TopicPartition: w.name(name), Replicas: split(target)})
	}
	return moves
}

func lists(args []string) (assignment []ids) {
	for _, arg := range args {
		assignment = append(assignment, split(arg))
	}
	return assignment
}

func (w *world) note(a answers, subject string, err error) {
	if err != nil {
		var code cluster.Code
		require.ErrorAs(w.t, err, &code, subject)
		a[strings.TrimPrefix(subject, w.prefix)] = fmt.Sprint(int(code))
	}
}

// ask returns nil if the controller refused the whole request.
func ask[R cluster.Response](w *world, a answers, req cluster.RequestFor[R]) R {
	resp, err := kafkatest.Call(w.t.Context(), w.candidate.address(), req)
	w.note(a, "request", err)
	return resp
}

func (w *world) request(a answers, verb string, args []string) {
	var byTopic *cluster.TopicsResponse
	var byPartition *cluster.PartitionsResponse
	topic := w.prefix + args[0]
	switch verb {
	case "create":
		byTopic = ask(w, a, &cluster.CreateTopicsRequest{Topics: []cluster.NewTopic{
			{Name: topic, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: lists(args[1:])},
		}})
	case "expand":
		total := len(w.tree.partitions(args[0])) + len(args[1:])
		byTopic = ask(w, a, &cluster.CreatePartitionsRequest{Topics: []cluster.Expansion{{Name: topic, Partitions: int32(total), Assignment: lists(args[1:])}}})
	case "delete":
		byTopic = ask(w, a, &cluster.DeleteTopicsRequest{Topics: []cluster.TopicRef{{Name: topic}}})
	case "reassign":
		byPartition = ask(w, a, &cluster.ReassignRequest{Moves: w.moves(args)})
	case "prefer":
		byPartition = ask(w, a, &cluster.ElectLeadersRequest{Kind: cluster.PreferredElection, Partitions: w.names(args)})
	case "unclean":
		byPartition = ask(w, a, &cluster.ElectLeadersRequest{Kind: cluster.UncleanElection, Partitions: w.names(args)})
	case "allow-unclean":
		w.allowUnclean(args[0])
	default:
		w.t.Fatalf("unknown step %q", verb)
	}
	if byTopic != nil {
		w.note(a, topic, byTopic.Results[0].Err)
	}
	if byPartition != nil {
		for _, result := range byPartition.Results {
			w.note(a, result.String(), result.Err)
		}
	}
}

// allowUnclean waits for a leader, since Kafka's controller hears of settings by a thread of its
// broker, which flush does not pass through.
func (w *world) allowUnclean(topic string) {
	path := settings + "/" + w.prefix + topic
	w.commit(coord.Set(path, []byte(`{"version":1,"config":{"unclean.leader.election.enable":"true"}}`), w.read(path)[0].Version),
		coord.CreateSequential("/config/changes/config_change_", fmt.Appendf(nil, `{"version":2,"entity_path":"topics/%s"}`, w.prefix+topic)))
	kafkatest.Await(w.t, "the topic has a leader", func() error {
		if p := w.snapshot().partition(topic + "-0"); p.Leader == cluster.NoBroker {
			return fmt.Errorf("it is %v", p)
		}
		return nil
	})
}

func (w *world) writeNode(verb string, args []string) {
	var path string
	var partitions any
	switch verb {
	case "write-marker":
		w.commit(coord.Create(markers+"/"+w.prefix+args[0], nil))
		return
	case "write-topic":
		numbered := map[int]ids{}
		for n, replicas := range lists(args[1:]) {
			numbered[n] = replicas
		}
		path, partitions = topics+"/"+w.prefix+args[0], numbered
	case "write-plan":
		path, partitions = planNode, w.moves(args)
	case "write-election":
		path, partitions = electionNode, w.names(args)
	}
	data, err := json.Marshal(map[string]any{"version": 1, "partitions": partitions})
	require.NoError(w.t, err)
	if node := w.read(path)[0]; node.Exists {
		w.commit(coord.Set(path, data, node.Version))
	} else {
		w.commit(coord.Create(path, data))
	}
}

func (w *world) sender(id cluster.BrokerID) cluster.Sender {
	return cluster.Sender{Broker: id, BrokerEpoch: w.nodes[id].Epoch()}
}

func (w *world) drain(a answers, id cluster.BrokerID) {
	w.drained[id] = true
	if resp := ask(w, a, &cluster.ControlledShutdownRequest{Sender: w.sender(id)}); resp != nil {
		for _, tp := range resp.Remaining {
			a[strings.TrimPrefix(tp.String(), w.prefix)] = "remains"
		}
	}
}

func (w *world) sync(a answers, only ids) {
	for _, name := range w.tree.partitions("") {
		p := w.tree.partition(name)
		if w.nodes[p.Leader] == nil || w.tree.marked(topicOf(name)) && !p.moving() {
			continue
		}
		isr := slices.Clone(p.ISR)
		for _, id := range p.Replicas {
			if w.nodes[id] != nil && !w.drained[id] && !slices.Contains(isr, id) && (only == nil || slices.Contains(only, id)) {
				isr = append(isr, id)
			}
		}
		if p.Recovering != 0 || len(isr) > len(p.ISR) {
			w.propose(a, name, isr, 0)
		}
	}
}

// propose takes the epochs from the leader's role, so it fails unless the leader was told them.
func (w *world) propose(a answers, name string, isr ids, skew int) {
	leader, tp := w.tree.partition(name).Leader, w.name(name)
	role, ok := w.nodes[leader].Role(tp)
	if !ok || role.Leader != leader {
		a[name] = "no-role"
		return
	}
	change := cluster.ISRChange{
		TopicID: role.TopicID, Topic: tp.Topic, Partition: tp.Partition,
		LeaderEpoch: role.LeaderEpoch + cluster.LeaderEpoch(skew), PartitionEpoch: role.PartitionEpoch,
	}
	for _, id := range isr {
		change.ISR = append(change.ISR, cluster.ISRMember{ID: id, Epoch: cluster.UnknownBrokerEpoch})
	}
	if resp := ask(w, a, &cluster.AlterPartitionRequest{Sender: w.sender(leader), Changes: []cluster.ISRChange{change}}); resp != nil {
		w.note(a, name, resp.Results[0].Err)
	}
}

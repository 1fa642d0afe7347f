package core_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
	"github.com/regent/regent/internal/invariant"
	"github.com/regent/regent/internal/meta"
)

// command runs one line of a transcript; testdata/README.md lists them.
func (w *world) command(line string) {
	words, steps := strings.Fields(line), -1
	w.quiet, w.showReads = false, false
	for ; len(words) > 1; words = words[1:] {
		switch prefix, n, _ := strings.Cut(words[0], "="); prefix {
		case "quietly":
			w.quiet = true
		case "with-reads":
			w.showReads = true
		case "steps":
			steps = number[int](n)
		case "crash-at":
			w.crashAt = w.writes + number[int](n)
		default:
			w.apply(words)
			w.run(steps)
			return
		}
	}
	w.apply(words)
	w.run(steps)
}

func number[N ~int | ~int32](text string) N {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return N(n)
}

// brokers reads "1,2", and "-" as none.
func brokers(text string) (ids []cluster.BrokerID) {
	for id := range strings.SplitSeq(text, ",") {
		if id != "-" {
			ids = append(ids, number[cluster.BrokerID](id))
		}
	}
	return ids
}

// lists reads replica lists, of which "1,2x3" stands for three.
func lists(words []string) (all [][]cluster.BrokerID) {
	for _, word := range words {
		list, times, repeated := strings.Cut(word, "x")
		if !repeated {
			times = "1"
		}
		all = append(all, slices.Repeat([][]cluster.BrokerID{brokers(list)}, number[int](times))...)
	}
	return all
}

func partition(text string) cluster.TopicPartition {
	topic, p, _ := strings.Cut(text, "-")
	return cluster.TopicPartition{Topic: topic, Partition: number[cluster.PartitionID](p)}
}

// moves reads "t-0:1,2", or only a partition's name.
func moves(words []string) (all []cluster.Move) {
	for _, word := range words {
		name, target, given := strings.Cut(word, ":")
		if !given {
			target = "-"
		}
		all = append(all, cluster.Move{TopicPartition: partition(name), Replicas: brokers(target)})
	}
	return all
}

func (w *world) apply(words []string) {
	name, args := words[0], words[1:]
	if !w.control(name, args) && !w.brokerEvent(name, args) && !w.request(name, args) && !w.edit(name, args) {
		panic("unknown command " + name)
	}
}

func (w *world) control(name string, args []string) bool {
	switch name {
	case "take-over":
		w.takeOver(slices.Contains(args, "cached"))
	case "stop-controller":
		w.core = nil
	case "option":
		switch args[0] {
		case "auto-rebalance":
			w.cfg.AutoRebalance = true
		case "no-chunks":
			w.cfg.Self.Features = []cluster.Feature{cluster.FeatureBulkNotices}
		case "detect":
			w.cfg.DetectFailures = true
		case "no-deletion":
			w.cfg.TopicDeletion = false
		case "topic-room":
			w.topicRoom = number[int](args[1])
		case "plan-room":
			w.planRoom = number[int](args[1])
		}
	case "wait":
		d, err := time.ParseDuration(args[0])
		w.check(err)
		w.pass(d)
	case "jump":
		d, err := time.ParseDuration(args[0])
		w.check(err)
		w.now = w.now.Add(d)
	case "report":
		w.pass(time.Second)
		w.printReport(args)
	case "before-write":
		w.beforeWrite = strings.Join(args, " ")
	case "continue":
	default:
		return false
	}
	return true
}

func (w *world) brokerEvent(name string, args []string) bool {
	s := w.store
	switch name {
	case "start", "start-emptied", "register-again":
		for _, id := range brokers(args[0]) {
			w.start(id, name)
		}
	case "expire":
		for _, id := range brokers(args[0]) {
			delete(s.brokers, id)
		}
	case "retire":
		s.retired[brokers(args[0])[0]] = true
	case "outage":
		w.lastGap = w.now
		return true
	case "slow-deletes", "quick-deletes":
		w.nodes[brokers(args[0])[0]].slow = name == "slow-deletes"
		return true
	case "replica-fails", "replica-recovers":
		p, status := partition(args[0]), core.ReplicaStatus{Condition: map[bool]core.Condition{true: core.Failed, false: core.Recovered}[name == "replica-fails"]}
		status.Topic, status.Partition = s.topics[p.Topic].ID, p.Partition
		w.events = append(w.events, core.ReplicaReport{Channel: w.channels[brokers(args[1])[0]], Replicas: []core.ReplicaStatus{status}})
		return true
	case "failure-notice":
		s.addNotice(meta.FailureNotices, meta.Notices{Brokers: brokers(args[0])})
		return true
	case "observe": // the broker, the finding or "overdue", and any witness
		id := brokers(args[0])[0]
		o := core.Observed{Node: id, Process: w.nodes[id].process, Address: fmt.Sprint("node", id), Evidence: "as scripted", Witness: cluster.NoBroker}
		if o.Finding = cluster.Finding(strings.TrimPrefix(args[1], "overdue")); len(args) > 2 {
			o.Witness = brokers(args[2])[0]
		}
		w.events = append(w.events, o)
		return true
	case "stalls", "answers":
		health := core.ChannelHealth{Channel: w.channels[brokers(args[0])[0]]}
		if name == "stalls" {
			health.Trouble = errors.New("no route")
		}
		w.events = append(w.events, health)
		return true
	default:
		return false
	}
	s.changed(meta.Members, "")
	return true
}

func (w *world) start(id cluster.BrokerID, how string) {
	s := w.store
	s.stamps++
	if w.nodes[id] == nil {
		w.nodes[id] = newNode()
		w.nodes[id].storage = "disk1"
	}
	n := w.nodes[id]
	if how != "register-again" {
		n.process = cluster.ProcessID(fmt.Sprint("process", s.stamps))
		clear(n.roles)
		clear(n.metadata)
	}
	if how == "start-emptied" {
		for key := range n.data {
			n.emptied[key] = true
		}
		n.storage, n.data = cluster.StorageID(fmt.Sprint("disk", s.stamps)), map[invariant.Partition]bool{}
	}
	n.synced = false
	s.brokers[id] = cluster.Broker{
		ID: id, Epoch: cluster.BrokerEpoch(s.stamps), Process: n.process, Storage: n.storage, Features: features,
		Endpoints: []cluster.Endpoint{{Host: fmt.Sprint("node", id)}},
	}
}

func (w *world) request(name string, args []string) bool {
	sender := func(id cluster.BrokerID) cluster.Sender {
		return cluster.Sender{Broker: id, BrokerEpoch: w.store.brokers[id].Epoch}
	}
	switch name {
	case "create":
		req := &cluster.CreateTopicsRequest{}
		for name := range strings.SplitSeq(args[0], ",") {
			req.Topics = append(req.Topics, cluster.NewTopic{Name: name, Partitions: cluster.UseDefault, ReplicationFactor: cluster.UseDefault, Assignment: lists(args[1:])})
		}
		w.ask(req)
	case "expand":
		w.ask(&cluster.CreatePartitionsRequest{Topics: []cluster.Expansion{{Name: args[0], Partitions: number[int32](args[1]), Assignment: lists(args[2:])}}})
	case "delete":
		req := &cluster.DeleteTopicsRequest{}
		for name := range strings.SplitSeq(args[0], ",") {
			req.Topics = append(req.Topics, cluster.TopicRef{Name: name})
		}
		w.ask(req)
	case "move", "move-all-or-none":
		w.ask(&cluster.ReassignRequest{Moves: moves(args), AllOrNothing: name != "move"})
	case "list-moves":
		w.ask(&cluster.ListReassignmentsRequest{})
	case "elect", "elect-unclean":
		req := &cluster.ElectLeadersRequest{}
		if name == "elect-unclean" {
			req.Kind, w.uncleanAsked = cluster.UncleanElection, true
		}
		for _, m := range moves(args) {
			req.Partitions = append(req.Partitions, m.TopicPartition)
		}
		w.ask(req)
	case "isr":
		w.proposeISR(partition(args[0]), brokers(args[1]), sender)
	case "shut-down":
		w.ask(&cluster.ControlledShutdownRequest{Sender: sender(brokers(args[0])[0])})
	case "producer-ids":
		w.ask(&cluster.AllocateProducerIDsRequest{Sender: sender(brokers(args[0])[0])})
	default:
		return false
	}
	return true
}

// proposeISR has the stored leader ask for an ISR, whose members have caught up with it.
func (w *world) proposeISR(p cluster.TopicPartition, isr []cluster.BrokerID, sender func(cluster.BrokerID) cluster.Sender) {
	t := w.store.topics[p.Topic]
	state := t.states[p.Partition].State
	change := cluster.ISRChange{Topic: p.Topic, Partition: p.Partition, LeaderEpoch: state.LeaderEpoch, PartitionEpoch: state.PartitionEpoch}
	for _, id := range isr {
		change.ISR = append(change.ISR, cluster.ISRMember{ID: id, Epoch: sender(id).BrokerEpoch})
		if n := w.nodes[id]; n != nil && !slices.Contains(state.ISR, id) {
			delete(n.emptied, invariant.Partition{TopicPartition: p, TopicID: t.ID})
		}
	}
	w.ask(&cluster.AlterPartitionRequest{Sender: sender(state.Leader), Changes: []cluster.ISRChange{change}})
}

// edit changes the store as an operator could by hand.
func (w *world) edit(name string, args []string) bool {
	s := w.store
	switch name {
	case "put-topic", "put-topic-without-id", "put-topic-with-other-id":
		var id cluster.TopicID
		if t := s.topics[args[0]]; t != nil && name == "put-topic" {
			id = t.KeptID
		} else if name == "put-topic-with-other-id" {
			id = cluster.TopicID{7, 7}
		}
		var assignments []cluster.Assignment
		for _, replicas := range lists(args[1:]) {
			assignments = append(assignments, cluster.Assignment{Replicas: replicas})
		}
		w.handEdited = w.handEdited || s.topics[args[0]] != nil
		s.putTopic(args[0], id, assignments)
	case "copy-topic":
		w.handEdited = true
		s.putTopic(args[1], s.topics[args[0]].ID, s.topics[args[0]].Assignments)
	case "damage-topic":
		t := s.topics[args[0]]
		s.putTopic(t.Name, t.ID, t.Assignments).Damage = errGarbage
	case "restore-topic":
		t := s.topics[args[0]]
		s.putTopic(t.Name, t.ID, t.Assignments)
	case "remove-topic":
		w.handEdited = true
		s.removeTopic(args[0])
	case "as-kafka-made-it":
		s.topics[args[0]].KeptID = cluster.TopicID{}
	case "put-state", "damage-state", "restore-state", "remove-state", "remove-partition":
		w.editState(name, partition(args[0]), args[1:])
	case "isr-notice":
		s.addNotice(meta.ISRNotices, meta.Notices{Partitions: []cluster.TopicPartition{partition(args[0])}})
	case "mark":
		s.markers[args[0]] = meta.StoredMarker{Revision: s.next(meta.Revision{})}
		s.changed(meta.Markers, "")
	case "unmark":
		delete(s.markers, args[0])
		s.changed(meta.Markers, "")
	case "put-plan", "put-election":
		kind := map[string]meta.Kind{"put-plan": meta.Plan, "put-election": meta.Election}[name]
		delete(s.requests, kind) // It is made anew, as by a tool that has waited for the last to go.
		s.putRequest(kind, moves(args))
	case "set-unclean":
		w.uncleanAsked = true
		s.settings[args[0]] = meta.StoredSettings{Values: cluster.Settings{cluster.SettingUncleanElection: args[1]}}
		if !slices.Contains(args, "unannounced") {
			s.addNotice(meta.SettingsNotices, meta.Notices{Entities: []cluster.Entity{{Type: cluster.TopicEntity, Name: args[0]}}})
		}
	case "damage-settings":
		s.settings[args[0]] = meta.StoredSettings{Damage: errGarbage}
		s.addNotice(meta.SettingsNotices, meta.Notices{Entities: []cluster.Entity{{Type: cluster.TopicEntity, Name: args[0]}}})
	case "settings-notices":
		for range number[int](args[0]) {
			s.addNotice(meta.SettingsNotices, meta.Notices{})
		}
	case "lose-controller-epoch":
		s.epoch = 0
	default:
		return false
	}
	return true
}

func (w *world) editState(name string, p cluster.TopicPartition, args []string) {
	t := w.store.topics[p.Topic]
	stored := t.states[p.Partition]
	switch stored.State.PartitionEpoch++; name {
	case "put-state": // leader, leader epoch, ISR
		w.handEdited, t.MayHaveStates = true, true
		w.store.putState(t, p.Partition, cluster.PartitionState{
			Leader: number[cluster.BrokerID](args[0]), LeaderEpoch: number[cluster.LeaderEpoch](args[1]), ISR: brokers(args[2]),
			PartitionEpoch: stored.State.PartitionEpoch, ControllerEpoch: 1,
		})
	case "damage-state":
		stored.Damage = errGarbage
		t.states[p.Partition] = stored
	case "restore-state":
		w.store.putState(t, p.Partition, stored.State)
	case "remove-state":
		t.states[p.Partition] = meta.StoredState{Presence: meta.Emptied}
	case "remove-partition":
		delete(t.states, p.Partition)
	}
}

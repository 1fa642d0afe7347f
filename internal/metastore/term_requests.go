package metastore

import (
	"errors"
	"math"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// This file has the controller's calls about single nodes and notices, which every layout
// keeps where Kafka does.

func readTopicSettings(io *fenced, topics []string) ([]meta.StoredSettings, error) {
	nodes, err := io.read(xslices.Map(topics, topicSettingsPath)...)
	return xslices.Map(nodes, decodeTopicSettings), err
}

func announceSettings(io *fenced, topics []string) error {
	var w writes
	for _, topic := range topics {
		w.add(nil, layout.SettingsNoticeOp(settingsEntity(topic)))
	}
	_, err := io.checkAndCommit(w)
	return err
}

func writeMarkers(io *fenced, markers []meta.MarkerWrite) ([]error, error) {
	// Kafka's controller removes a topic's node before its settings, and may have died between.
	orphans := slices.DeleteFunc(slices.Clone(markers), func(m meta.MarkerWrite) bool { return !m.Orphaned })
	leftovers, err := io.read(xslices.Map(orphans, func(m meta.MarkerWrite) string { return topicSettingsPath(m.Topic) })...)
	if err != nil {
		return nil, err
	}
	var w writes
	for _, m := range markers {
		path, version := layout.DeleteTopicPath(m.Topic), coord.Version(m.Over.Edits)
		ops := []coord.Op{coord.Delete(path, version)}
		if !m.ID.IsZero() {
			ops[0] = upsert(path, layout.EncodeKeptID(m.ID), coord.Node{Exists: m.Over.Exists(), Version: version})
		}
		if m.Orphaned {
			// Settings that are newer than the marker are for a topic that is being made again.
			if settings := leftovers[0]; settings.Exists && int64(settings.Created) <= m.Over.Origin {
				ops = append(ops, coord.Delete(topicSettingsPath(m.Topic), settings.Version))
			}
			leftovers = leftovers[1:]
		}
		w.add(anchorAt(path, m.Over), ops...)
	}
	refusals, err := io.checkAndCommit(w)
	return xslices.Map(refusals, outcome), err
}

func readNotices(io *fenced, kind meta.Kind, names []string) (found meta.Notices, err error) {
	paths := childPaths(locate(meta.Key{Kind: kind}), names)
	nodes, err := io.read(paths...)
	for i, node := range nodes {
		var damage error
		switch {
		case !node.Exists:
		case kind == meta.ISRNotices:
			var partitions []cluster.TopicPartition
			partitions, damage = layout.DecodePartitionList(node.Data)
			found.Partitions = append(found.Partitions, partitions...)
		case kind == meta.SettingsNotices:
			var entities []cluster.Entity
			entities, damage = layout.DecodeSettingsNotice(node.Data)
			found.Entities = append(found.Entities, entities...)
		default:
			var id cluster.BrokerID
			if id, damage = layout.DecodeLogDirEvent(node.Data); damage == nil {
				found.Brokers = append(found.Brokers, id)
			}
		}
		if damage != nil {
			found.Damaged = append(found.Damaged, meta.Damage{Location: paths[i], Cause: damage})
		}
	}
	return found, err
}

func removeNotices(io *fenced, call *meta.RemoveNotices) error {
	folder := locate(meta.Key{Kind: call.Kind})
	// The mark comes first, so that a node which lists too late finds it.
	if call.Early {
		if err := io.put([]string{folder}, [][]byte{layout.EncodePurged(call.Names[len(call.Names)-1])}); err != nil {
			return err
		}
	}
	return io.remove(removalsOf(childPaths(folder, call.Names)))
}

func readRequest(io *fenced, kind meta.Kind) (meta.StoredRequest, error) {
	node, err := io.readOne(locate(meta.Key{Kind: kind}))
	request := meta.StoredRequest{Revision: revisionOf(node)}
	switch {
	case !node.Exists:
	case kind == meta.Plan:
		plan, damage := layout.ParsePlan(node.Data)
		if request.Entries, request.Bad, request.Damage = plan.Moves, plan.Bad, damage; errors.Is(damage, layout.ErrEmptyPlan) {
			request.Bad, request.Damage = []error{damage}, nil
		}
	default:
		names, damage := layout.DecodePartitionList(node.Data)
		request.Entries = xslices.Map(names, func(tp cluster.TopicPartition) cluster.Move { return cluster.Move{TopicPartition: tp} })
		if request.Damage = damage; damage != nil && len(names) > 0 {
			request.Bad, request.Damage = []error{damage}, nil
		}
	}
	return request, err
}

func writeRequest(io *fenced, call *meta.WriteRequest) (result, err error) {
	path, version := locate(meta.Key{Kind: call.Kind}), coord.Version(call.Over.Edits)
	op := coord.Delete(path, version)
	if len(call.Entries) > 0 {
		op = coord.Set(path, layout.EncodePlan(call.Entries), version)
	}
	var w writes
	w.add(anchorAt(path, call.Over), op)
	refusals, err := io.checkAndCommit(w)
	if err != nil {
		return nil, err
	}
	return outcome(refusals[0]), nil
}

func readReport(io *fenced) (cluster.Report, error) {
	node, err := io.readOne(layout.Report)
	report, _ := layout.DecodeReport(node.Data) // Nothing depends on it, and the next write replaces it.
	return report, err
}

func writeReport(io *fenced, report cluster.Report) error {
	data := layout.EncodeReport(report)
	// Escaping can swell odd text past what the smallest stores hold.
	for ; len(data) > io.conn.Limits().MaxValue; data = layout.EncodeReport(report) {
		report.Waiting, report.Unreadable = report.Waiting[:len(report.Waiting)/2], report.Unreadable[:len(report.Unreadable)/2]
		report.Dropped, report.Decisions = report.Dropped[(len(report.Dropped)+1)/2:], report.Decisions[(len(report.Decisions)+1)/2:]
	}
	if refusal, err := io.commit(nil, coord.Set(layout.Report, data, coord.AnyVersion)); refusal == nil {
		return err
	}
	return io.put([]string{layout.Report}, [][]byte{data})
}

func reserveProducerIDs(io *fenced, call *meta.ReserveProducerIDs) error {
	for {
		node, err := io.readOne(layout.ProducerIDBlock)
		if err != nil {
			return err
		}
		last, damage := layout.DecodeProducerIDs(node.Data)
		if damage == nil && last.Last > math.MaxInt64-int64(call.Count) {
			damage = errors.New("all producer ids are used up")
		}
		if call.Result.First, call.Result.Damage = last.Last+1, damage; damage != nil {
			return nil
		}
		block := layout.ProducerIDs{Broker: call.Broker, First: last.Last + 1, Last: last.Last + int64(call.Count)}
		if refusal, err := io.commit(nil, upsert(layout.ProducerIDBlock, layout.EncodeProducerIDs(block), node)); refusal == nil {
			return err
		}
	}
}

package layout

import (
	"math"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/meta"
)

// EncodeBrokerRecord returns the data of a node under [BrokerRecords].
func EncodeBrokerRecord(record meta.BrokerRecord) []byte {
	record.Joined = storedTime(record.Joined)
	return marshal(struct {
		Version int `json:"version"`
		meta.BrokerRecord
	}{1, record})
}

// DecodeBrokerRecord reads a node under [BrokerRecords].
func DecodeBrokerRecord(data []byte) (meta.BrokerRecord, error) {
	var r reader
	o := r.node(data, "epoch")
	o.version(1)
	record := meta.BrokerRecord{
		Process: cluster.ProcessID(r.text(o.get("process"))),
		Storage: cluster.StorageID(r.text(o.get("storage"))),
		Epoch:   cluster.BrokerEpoch(r.integer(o.need("epoch"), -1, math.MaxInt64)),
		Joined:  r.time(o.get("joined")),
		Leaving: r.boolean(o.get("leaving")),
	}
	for topic, owed := range r.entries(o.get("owed")) {
		if record.Owed == nil {
			record.Owed = map[string]meta.Owed{}
		}
		entry := r.object(owed)
		restart := meta.Owed{LostStorage: cluster.StorageID(r.text(entry.get("lost_storage")))}
		for item := range r.items(entry.get("partitions")) {
			restart.Partitions = append(restart.Partitions, cluster.PartitionID(r.int32(item, 0)))
		}
		record.Owed[topic] = restart
	}
	return result(&r, record)
}

// EncodeReport returns the data of [Report].
func EncodeReport(report cluster.Report) []byte {
	for _, notes := range []*[]cluster.Note{&report.Waiting, &report.Unreadable, &report.Dropped, &report.Decisions} {
		*notes = slices.Clone(*notes)
		for i, note := range *notes {
			(*notes)[i].Time = storedTime(note.Time)
		}
	}
	return marshal(struct {
		Version int `json:"version"`
		cluster.Report
	}{1, report})
}

// DecodeReport reads [Report].
func DecodeReport(data []byte) (cluster.Report, error) {
	var r reader
	o := r.node(data)
	o.version(1)
	notes := func(key string) (notes []cluster.Note) {
		for item := range r.items(o.get(key)) {
			n := r.object(item)
			notes = append(notes, cluster.Note{
				Time: r.time(n.get("time")), Topic: r.text(n.get("topic")), Subject: r.text(n.get("subject")), Text: r.text(n.get("text")),
			})
		}
		return notes
	}
	report := cluster.Report{
		ControllerEpoch: cluster.ControllerEpoch(r.int32(o.get("controller_epoch"), 0)),
		Waiting:         notes("waiting"), Unreadable: notes("unreadable"), Dropped: notes("dropped"), Decisions: notes("decisions"),
	}
	return result(&r, report)
}

// storedTime returns t in UTC, or no time if RFC 3339 cannot express it.
func storedTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

func (r *reader) time(v value) (t time.Time) {
	if text := r.text(v); text != "" && t.UnmarshalText([]byte(text)) != nil {
		r.fail(v.mustBe("a time like 2006-01-02T15:04:05Z"))
	}
	return storedTime(t)
}

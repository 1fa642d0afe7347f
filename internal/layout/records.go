package layout

import (
	"math"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
)

// BrokerRecord is the registration that the controller last handled for a
// broker. It lets a later controller notice a restart that nobody saw.
type BrokerRecord struct {
	Process cluster.ProcessID   `json:"process,omitempty"`
	Storage cluster.StorageID   `json:"storage,omitempty"`
	Epoch   cluster.BrokerEpoch `json:"epoch"`
	Joined  time.Time           `json:"joined,omitzero"`
	// Leaving says that this registration asked for a controlled shutdown.
	Leaving bool `json:"leaving,omitempty"`
	// Owed lists the topics that were unreadable when the broker restarted, and
	// have yet to take that into account.
	Owed map[string]Owed `json:"owed,omitempty"`
}

// Owed is a restart that one topic has not seen.
type Owed struct {
	// LostStorage is the storage that the broker had, if it came back with another.
	LostStorage cluster.StorageID `json:"lost_storage,omitempty"`
}

// EncodeBrokerRecord returns the data of a node under [BrokerRecords].
func EncodeBrokerRecord(record BrokerRecord) []byte {
	record.Joined = storedTime(record.Joined)
	return marshal(struct {
		Version int `json:"version"`
		BrokerRecord
	}{1, record})
}

// DecodeBrokerRecord reads a node under [BrokerRecords].
func DecodeBrokerRecord(data []byte) (BrokerRecord, error) {
	var r reader
	o := r.node(data, "epoch")
	o.version(1)
	record := BrokerRecord{
		Process: cluster.ProcessID(r.text(o.get("process"))),
		Storage: cluster.StorageID(r.text(o.get("storage"))),
		Epoch:   cluster.BrokerEpoch(r.integer(o.need("epoch"), -1, math.MaxInt64)),
		Joined:  r.time(o.get("joined")),
		Leaving: r.boolean(o.get("leaving")),
	}
	for topic, owed := range r.entries(o.get("owed")) {
		if record.Owed == nil {
			record.Owed = map[string]Owed{}
		}
		record.Owed[topic] = Owed{LostStorage: cluster.StorageID(r.text(r.object(owed).get("lost_storage")))}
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

package layout

import (
	"errors"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/jsondoc"
	"github.com/regent/regent/internal/meta"
)

// EncodeBrokerRecord returns the data of a node under [BrokerRecords].
func EncodeBrokerRecord(record meta.BrokerRecord) []byte {
	record.Joined, record.Failed, record.Down = storedTime(record.Joined), storedTime(record.Failed), storedTime(record.Down)
	return jsondoc.Marshal(struct {
		Version int `json:"version"`
		meta.BrokerRecord
	}{1, record})
}

// DecodeBrokerRecord reads a node under [BrokerRecords].
func DecodeBrokerRecord(data []byte) (meta.BrokerRecord, error) {
	var node struct {
		meta.BrokerRecord
		Epoch   longOrNone `json:"epoch"`
		Joined  timestamp  `json:"joined"`
		Leaving flag       `json:"leaving"`
		Owed    map[string]*struct {
			LostStorage cluster.StorageID `json:"lost_storage"`
			Partitions  []natural         `json:"partitions"`
		} `json:"owed"`
	}
	if _, err := jsondoc.Unmarshal(data, 1, &node, "epoch"); err != nil {
		return meta.BrokerRecord{}, err
	}
	record := node.BrokerRecord
	record.Epoch, record.Joined, record.Leaving = cluster.BrokerEpoch(node.Epoch), storedTime(time.Time(node.Joined)), bool(node.Leaving)
	record.Failed, record.Down = storedTime(record.Failed), storedTime(record.Down)
	if len(node.Owed) > 0 {
		record.Owed = map[string]meta.Owed{}
	}
	for topic, entry := range node.Owed {
		if entry == nil {
			return meta.BrokerRecord{}, errors.New(`an entry of "owed" is null`)
		}
		owed := meta.Owed{LostStorage: entry.LostStorage}
		for _, p := range entry.Partitions {
			owed.Partitions = append(owed.Partitions, cluster.PartitionID(p))
		}
		record.Owed[topic] = owed
	}
	return record, nil
}

// EncodeReport returns the data of [Report].
func EncodeReport(report cluster.Report) []byte {
	return jsondoc.Marshal(struct {
		Version int `json:"version"`
		cluster.Report
	}{1, withStoredTimes(report)})
}

// DecodeReport reads [Report].
func DecodeReport(data []byte) (cluster.Report, error) {
	var node struct {
		cluster.Report
		ControllerEpoch natural `json:"controller_epoch"`
	}
	_, err := jsondoc.Unmarshal(data, 1, &node)
	node.Report.ControllerEpoch = cluster.ControllerEpoch(node.ControllerEpoch)
	return result(withStoredTimes(node.Report), err)
}

func withStoredTimes(report cluster.Report) cluster.Report {
	for _, notes := range []*[]cluster.Note{&report.Waiting, &report.Unreadable, &report.Dropped, &report.Decisions} {
		*notes = append([]cluster.Note(nil), *notes...)
		for i, note := range *notes {
			(*notes)[i].Time = storedTime(note.Time)
		}
	}
	return report
}

// storedTime returns t in UTC, or no time if RFC 3339 cannot express it.
func storedTime(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return time.Time{}
	}
	return t
}

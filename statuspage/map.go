package statuspage

import "github.com/regent/regent/cluster"

// A map has at most mapRows rows and mapRows*lineCells cells, whatever the cluster's size.
const (
	mapRows   = 16
	lineCells = 50
)

// mapRow is one topic, or a run of topics that are neighbours by name.
type mapRow struct {
	First  string `json:"first_topic"`
	Last   string `json:"last_topic"`
	Topics int    `json:"topics"`
	// SingleOwner says that all of its topics are of that kind.
	SingleOwner bool `json:"single_owner,omitempty"`
	counts
	Cells []mapCell `json:"cells"`
}

// mapCell stands for a run of partitions. It has the state of the worst, and names the first of
// those, so that one offline partition among 100,000 is seen, and is one click away.
type mapCell struct {
	cluster.TopicPartition
	State state `json:"state"`
	// Count is the length of the run, and Alike counts those in it that have the state.
	Count int `json:"count"`
	Alike int `json:"alike"`
}

// mapOf draws topics, which are sorted by name.
func mapOf(topics []*topic) []mapRow {
	rows := make([]mapRow, min(len(topics), mapRows))
	for i := range rows {
		rows[i] = rowOf(topics[i*len(topics)/len(rows):(i+1)*len(topics)/len(rows)], mapRows/len(rows)*lineCells)
	}
	return rows
}

func rowOf(topics []*topic, mostCells int) mapRow {
	row := mapRow{First: topics[0].Name, Last: topics[len(topics)-1].Name, Topics: len(topics), SingleOwner: true}
	for _, t := range topics {
		row.merge(t.summary.counts)
		row.SingleOwner = row.SingleOwner && t.summary.SingleOwner != nil
	}
	row.Cells = make([]mapCell, min(row.Partitions, mostCells))
	seen := 0
	for _, t := range topics {
		for p, s := range t.states {
			cell := &row.Cells[seen*len(row.Cells)/row.Partitions]
			if cell.Count == 0 || s > cell.State {
				cell.TopicPartition, cell.State, cell.Alike = cluster.TopicPartition{Topic: t.Name, Partition: cluster.PartitionID(p)}, s, 0
			}
			if s == cell.State {
				cell.Alike++
			}
			cell.Count++
			seen++
		}
	}
	return row
}

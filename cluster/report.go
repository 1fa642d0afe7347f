package cluster

import "time"

// Report is what the controller keeps in the store for operators. Each list is
// bounded, and the whole follows events by a fraction of a second.
type Report struct {
	// ControllerEpoch is that of the controller that wrote the report.
	ControllerEpoch ControllerEpoch `json:"controller_epoch"`
	// Waiting lists accepted work that cannot go on yet, and why.
	Waiting []Note `json:"waiting,omitempty"`
	// Unreadable lists the store's nodes that are quarantined until they are repaired.
	Unreadable []Note `json:"unreadable,omitempty"`
	// Dropped lists recent requests, made by writing to the store, that were not carried out. The
	// oldest comes first.
	Dropped []Note `json:"dropped,omitempty"`
	// Decisions lists recent decisions with their reasons, oldest first.
	Decisions []Note `json:"decisions,omitempty"`
}

// Note is one line of a [Report].
type Note struct {
	// Time is zero for a condition that still holds.
	Time time.Time `json:"time,omitzero"`
	// Topic is the topic that the note concerns, if it is a single one.
	Topic string `json:"topic,omitempty"`
	// Subject is a partition, a topic, a broker or a node's path.
	Subject string `json:"subject"`
	Text    string `json:"text"`
}

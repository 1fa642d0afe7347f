//go:build chaos && linux

package chaos

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"

	"github.com/regent/regent/broker"
	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
)

// entry is one line of the journal. One of the fields after Node is set.
type entry struct {
	Time time.Time
	Node cluster.BrokerID

	// Sent is logged before the transaction leaves, and Ended once its outcome is
	// known. One that never ends may or may not have applied.
	Sent  *write       `json:",omitempty"`
	Ended *outcome     `json:",omitempty"`
	Role  *broker.Role `json:",omitempty"`
	// Read is a topic as the test itself found it in the store.
	Read *reading `json:",omitempty"`
	// Doomed is a topic whose deletion is about to be asked for.
	Doomed string `json:",omitempty"`
	Note   string `json:",omitempty"`
}

type write struct {
	ID  string
	Ops []op
}

// op is a coord.Op whose data stays legible.
type op struct {
	Kind    coord.OpKind
	Path    string
	Data    string `json:",omitempty"`
	Version coord.Version
}

type outcome struct {
	ID      string
	Applied bool
}

type reading struct {
	Topic      string
	Partitions []cluster.Partition
}

// journal is a file that all processes append to. The kernel orders the appends,
// so a cause stands before its effect, and a SIGKILL loses no finished line.
type journal struct {
	file *os.File
	node cluster.BrokerID
}

func openJournal(path string, node cluster.BrokerID) (journal, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return journal{file, node}, err
}

func (j journal) add(e entry) {
	e.Time, e.Node = time.Now(), j.node
	line, err := json.Marshal(e)
	if err == nil {
		// The first newline ends any line that a killed process left torn.
		_, err = j.file.WriteString("\n" + string(line) + "\n")
	}
	if err != nil {
		panic(err) // nothing can be checked without it
	}
}

// tail reads a journal while it grows.
type tail struct {
	from *bufio.Reader
	line []byte
}

// drain passes on the entries that are new.
func (t *tail) drain(each func(entry)) error {
	for {
		part, err := t.from.ReadBytes('\n')
		t.line = append(t.line, part...)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// What a torn line announced was never done: its writer died first.
		if json.Valid(t.line) {
			var e entry
			if err := json.Unmarshal(t.line, &e); err != nil {
				return err
			}
			each(e)
		}
		t.line = t.line[:0]
	}
}

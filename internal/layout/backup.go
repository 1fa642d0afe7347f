package layout

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/jsondoc"
	"github.com/regent/regent/internal/text"
)

// This file has the backup's file format, which docs/backup.md describes.

const backupVersion = 1

type backupHead struct {
	Version int `json:"regent_backup"`
	ImageHead
}

// backupRecord is a node, a topic or the checksum. A topic's parts have the form of the nodes of
// Kafka's layout, so that there is one way to read and write them.
type backupRecord struct {
	Node   string `json:"node,omitempty"`
	Text   string `json:"text,omitempty"`
	Base64 []byte `json:"base64,omitempty"`

	Topic           string                   `json:"topic,omitempty"`
	Assignment      json.RawMessage          `json:"assignment,omitempty"`
	RepairedEpoch   cluster.LeaderEpoch      `json:"repaired_epoch,omitempty"`
	States          []json.RawMessage        `json:"states,omitempty"`
	PartitionEpochs []cluster.PartitionEpoch `json:"partition_epochs,omitempty"`

	SHA256 string `json:"sha256,omitempty"`
}

// WriteBackup writes an image as a backup.
func WriteBackup(w io.Writer, im *Image) error {
	out, sum := bufio.NewWriter(w), sha256.New()
	lines := json.NewEncoder(asciiWriter{io.MultiWriter(out, sum)})
	lines.SetEscapeHTML(false)
	err := lines.Encode(backupHead{backupVersion, im.ImageHead})
	for i := 0; i < len(im.Nodes) && err == nil; i++ {
		err = lines.Encode(nodeRecord(im.Nodes[i]))
	}
	for i := 0; i < len(im.Topics) && err == nil; i++ {
		err = lines.Encode(topicRecord(&im.Topics[i]))
	}
	if err == nil {
		err = lines.Encode(backupRecord{SHA256: hex.EncodeToString(sum.Sum(nil))})
	}
	if err != nil {
		return err
	}
	return out.Flush()
}

// asciiWriter escapes all but ASCII in whole JSON values, so that no terminal acts on the text and no
// shell's code page changes it.
type asciiWriter struct{ w io.Writer }

func (a asciiWriter) Write(value []byte) (int, error) {
	escaped := make([]byte, 0, len(value))
	for _, r := range string(value) {
		if r <= '~' {
			escaped = append(escaped, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	_, err := a.w.Write(escaped)
	return len(value), err
}

func nodeRecord(n ImageNode) backupRecord {
	if utf8.Valid(n.Data) {
		return backupRecord{Node: n.Path, Text: string(n.Data)}
	}
	return backupRecord{Node: n.Path, Base64: n.Data}
}

func topicRecord(t *ImageTopic) backupRecord {
	r := backupRecord{Topic: t.Name, Assignment: EncodeTopic(t.Topic), RepairedEpoch: t.RepairedEpoch}
	for _, s := range t.States {
		var state json.RawMessage
		if s.Exists {
			state = EncodeState(s.PartitionState, s.Extra)
		}
		r.States, r.PartitionEpochs = append(r.States, state), append(r.PartitionEpochs, s.PartitionEpoch)
	}
	return r
}

// ReadBackup returns the image in a backup. It refuses a file that is cut
// short, altered or of a newer format. Encoding and white space are not part of the checksum.
func ReadBackup(data []byte) (*Image, error) {
	records := backupScanner{text: bytes.TrimRight(text.Decode(data), "\x00\x1a")}
	records.json = json.NewDecoder(bytes.NewReader(records.text))
	head, first, err := records.head()
	if err != nil {
		return nil, err
	}
	im, sum := &Image{ImageHead: head.ImageHead}, sha256.New()
	sum.Write(first)
	// A wrong checksum explains an invalid record, so it is the one to report.
	var invalid error
	for {
		var r backupRecord
		line, err := records.next()
		if err != nil {
			return nil, err
		}
		if err = json.Unmarshal(line, &r); r.SHA256 != "" {
			if r.SHA256 != hex.EncodeToString(sum.Sum(nil)) {
				invalid = errors.New("the backup was altered: its checksum does not match")
			} else if len(bytes.TrimSpace(records.text[records.json.InputOffset():])) > 0 {
				invalid = fmt.Errorf("the backup was altered: text follows its checksum, which is on line %d", records.line())
			}
			return result(im, invalid)
		}
		if sum.Write(line); err == nil {
			err = im.add(r)
		}
		if err != nil && invalid == nil {
			invalid = fmt.Errorf("line %d of the backup: %w", records.line(), err)
		}
	}
}

// backupScanner cuts a backup into its JSON values.
type backupScanner struct {
	text []byte
	json *json.Decoder
}

// line returns the number of the line on which the last value ended.
func (s backupScanner) line() int {
	return 1 + bytes.Count(s.text[:s.json.InputOffset()], []byte("\n"))
}

var errCutShort = errors.New("the backup is cut short: it ends before its checksum")

// next returns a value as it was written: without white space, and with the end of a line.
func (s backupScanner) next() ([]byte, error) {
	var raw json.RawMessage
	var line bytes.Buffer
	switch err := s.json.Decode(&raw); {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutShort
	case err != nil:
		return nil, fmt.Errorf("the backup was altered: what follows line %d is not JSON: %w", s.line(), err)
	}
	err := json.Compact(&line, raw)
	return append(line.Bytes(), '\n'), err
}

func (s backupScanner) head() (head backupHead, line []byte, err error) {
	if len(bytes.TrimSpace(s.text)) == 0 {
		return head, nil, errors.New("the backup is empty")
	}
	if line, err = s.next(); errors.Is(err, errCutShort) {
		return head, nil, err
	}
	// A newer version may give any other member another type.
	err = errors.Join(err, json.Unmarshal(line, &head))
	switch {
	case head.Version > backupVersion:
		err = fmt.Errorf("the backup is of a newer format: it has version %d, and this release reads %d", head.Version, backupVersion)
	case head.Version < 1:
		err = fmt.Errorf(`this is not a backup: it starts with %s, and not with {"regent_backup":1`, jsondoc.Excerpt(s.text))
	case err != nil:
		err = fmt.Errorf("the backup was altered: its first line: %w", err)
	case head.Format > FormatVersion:
		err = fmt.Errorf("the backup is of a newer format: its store had version %d, and this release reads %d", head.Format, FormatVersion)
	case head.Layout.Validate() != nil:
		err = fmt.Errorf("the backup was altered: %w", head.Layout.Validate())
	case head.ClusterID == "" || head.ControllerEpoch < 0 || head.BrokerEpoch < 0 || head.DrawnIDs < 0:
		err = errors.New("the backup was altered: its first line lacks the cluster id, or has a negative counter")
	}
	return head, line, err
}

func (im *Image) add(r backupRecord) error {
	switch {
	case r.Node != "":
		return im.addNode(ImageNode{r.Node, append(r.Base64, r.Text...)})
	case r.Topic != "":
		if err := im.addTopic(r); err != nil {
			return fmt.Errorf("topic %.250q: %w", r.Topic, err)
		}
		return nil
	}
	return errors.New("it is neither a node nor a topic")
}

func (im *Image) addNode(n ImageNode) error {
	switch err := coord.ValidatePath(n.Path); {
	case err != nil:
		return err
	case !IsCopied(n.Path):
		return fmt.Errorf("a backup cannot hold the node %s", n.Path)
	case len(im.Nodes) > 0 && CompareNodes(im.Nodes[len(im.Nodes)-1], n) >= 0:
		return fmt.Errorf("the node %s is repeated or out of order", n.Path)
	}
	im.Nodes = append(im.Nodes, n)
	return nil
}

func (im *Image) addTopic(r backupRecord) (err error) {
	if err := cluster.ValidateTopicName(r.Topic); err != nil {
		return err
	}
	t := ImageTopic{Name: r.Topic, RepairedEpoch: r.RepairedEpoch, States: make([]ImageState, len(r.States))}
	switch t.Topic, err = DecodeTopic(r.Assignment); {
	case err != nil:
		return err
	case len(im.Topics) > 0 && im.Topics[len(im.Topics)-1].Name >= t.Name:
		return errors.New("it is repeated or out of order")
	case len(r.States) != len(t.Partitions) || len(r.PartitionEpochs) != len(t.Partitions):
		return errors.New("it needs a state and an epoch for each partition")
	}
	for p, raw := range r.States {
		s := &t.States[p]
		if s.Exists = string(raw) != "null"; !s.Exists {
			continue
		}
		if s.PartitionState, s.Extra, err = DecodeState(coord.Node{Data: raw, Version: coord.Version(max(r.PartitionEpochs[p], 0))}); err != nil {
			return fmt.Errorf("partition %d: %w", p, err)
		}
	}
	im.Topics = append(im.Topics, t)
	return nil
}

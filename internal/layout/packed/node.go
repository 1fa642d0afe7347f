package packed

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/regent/regent/coord"
)

// Folder is the parent of every packed node.
const Folder = "/regent/packed"

// Manifest is the path of the node that every transaction writes.
const Manifest = Folder + "/manifest"

// Mark is the data of [layout.Topics] in a cluster that has this layout. It is outside [Folder], so
// that the loss of that is not taken for a cluster in Kafka's layout that has no topics.
const Mark = `{"regent_layout":"compact"}`

type kind byte

// The values are stored, and their order is that of a transaction's writes.
const (
	pageKind kind = iota + 1
	tableKind
	indexKind
	manifestKind
)

var kindNames = [...]string{pageKind: "page", tableKind: "table", indexKind: "index", manifestKind: "manifest"}

// ref names a packed node.
type ref struct {
	kind   kind
	number int32
}

var manifestRef = ref{kind: manifestKind}

func (r ref) path() string {
	if r.kind == manifestKind {
		return Manifest
	}
	return Folder + "/" + kindNames[r.kind] + "-" + strconv.Itoa(int(r.number))
}

func (r ref) compare(other ref) int {
	return cmp.Or(cmp.Compare(r.kind, other.kind), cmp.Compare(r.number, other.number))
}

// parseRef reads the name of a page, a table or an index.
func parseRef(name string) (ref, bool) {
	_, digits, _ := strings.Cut(name, "-")
	number, err := strconv.ParseUint(digits, 10, 31)
	for k := pageKind; err == nil && k < manifestKind; k++ {
		if r := (ref{k, int32(number)}); r.path() == Folder+"/"+name {
			return r, true
		}
	}
	return ref{}, false
}

// stamp tells one content of a node from every other. The zero stamp stands for no node.
type stamp struct {
	generation int64
	checksum   uint32
}

const (
	magic        = "\x00RGP"
	checksumSize = 4
	// envelopeSize bounds what a node takes besides its body.
	envelopeSize = len(magic) + 1 + binary.MaxVarintLen32 + binary.MaxVarintLen64 + checksumSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// open begins a node's data. The body is appended to it, and then [seal] ends it.
func open(r ref, generation int64, bodySize int) []byte {
	out := append(append(make([]byte, 0, envelopeSize+bodySize), magic...), byte(r.kind))
	return binary.AppendUvarint(appendNumber(out, r.number), uint64(generation))
}

func seal(out []byte, generation int64) ([]byte, stamp) {
	sum := crc32.Checksum(out, castagnoli)
	return binary.BigEndian.AppendUint32(out, sum), stamp{generation, sum}
}

// unseal checks a node's data against its own checksum.
func unseal(data []byte) (r ref, s stamp, body []byte, err error) {
	end := len(data) - checksumSize
	if end <= len(magic) || string(data[:len(magic)]) != magic {
		return ref{}, stamp{}, nil, errors.New("it is not a packed node")
	}
	if s.checksum = binary.BigEndian.Uint32(data[end:]); s.checksum != crc32.Checksum(data[:end], castagnoli) {
		return ref{}, stamp{}, nil, errors.New("its checksum is wrong")
	}
	in := input{rest: data[len(magic)+1 : end]}
	r, s.generation = ref{kind(data[len(magic)]), in.number()}, in.long()
	if in.failed || r.kind < pageKind || r.kind > manifestKind || s.generation == 0 {
		return ref{}, stamp{}, nil, errMalformed
	}
	return r, s, in.rest, nil
}

var (
	errMissing   = errors.New("it is missing")
	errMalformed = errors.New("its checksum is right, but its content is malformed")
	errUnlisted  = errors.New("an index names it, but no table does")
)

// stored is a node as it was last read or written. The zero value is one that does not exist.
type stored struct {
	exists  bool
	version coord.Version
	// stamp and body are zero if err says why the node is not valid by itself.
	stamp stamp
	body  []byte
	err   error
}

func storedFrom(at ref, n coord.Node) stored {
	if !n.Exists {
		return stored{}
	}
	r, s, body, err := unseal(n.Data)
	if err == nil && r != at {
		s, body, err = stamp{}, nil, fmt.Errorf("it is a copy of %s", r.path())
	}
	return stored{exists: true, version: n.Version, stamp: s, body: body, err: err}
}

// valid returns why the node cannot be read, or nil.
func (s stored) valid() error {
	if !s.exists {
		return errMissing
	}
	return s.err
}

// matches returns why the node is not the one that its parent lists, or nil.
func (s stored) matches(want stamp) error {
	switch err := s.valid(); {
	case err != nil || s.stamp == want:
		return err
	case s.stamp.generation < want.generation:
		return fmt.Errorf("it is an older copy, of generation %d where %d was written", s.stamp.generation, want.generation)
	}
	return fmt.Errorf("it is not the copy that was written in generation %d", want.generation)
}

// Damage is a packed node that is damaged, missing or out of date.
type Damage struct {
	Path  string
	Cause error
	// want is what its parent lists.
	want stamp
}

func (d *Damage) Error() string { return d.Path + ": " + d.Cause.Error() }

func (d *Damage) same(other *Damage) bool {
	return other != nil && d.Path == other.Path && d.want == other.want
}

// Source reads the store. A read must not show an earlier moment than the one before it.
type Source interface {
	// Get returns a node for each path.
	Get(paths []string) ([]coord.Node, error)
	// Children lists a folder. A missing one is empty.
	Children(folder string) ([]string, error)
}

// On returns the source that reads through a session, for as long as ctx lasts.
func On(ctx context.Context, s *coord.Session) Source { return sessionSource{ctx, s} }

type sessionSource struct {
	ctx     context.Context
	session *coord.Session
}

func (s sessionSource) Get(paths []string) ([]coord.Node, error) {
	return s.session.GetMany(s.ctx, paths)
}

func (s sessionSource) Children(folder string) ([]string, error) {
	names, err := s.session.Children(s.ctx, folder)
	if errors.Is(err, coord.ErrNoNode) {
		return nil, nil
	}
	return names, err
}

func fetch(src Source, refs []ref) ([]stored, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	paths := make([]string, len(refs))
	for i, r := range refs {
		paths[i] = r.path()
	}
	nodes, err := src.Get(paths)
	if err != nil {
		return nil, err
	}
	found := make([]stored, len(refs))
	for i, n := range nodes {
		found[i] = storedFrom(refs[i], n)
	}
	return found, nil
}

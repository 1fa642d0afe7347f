package packed

import (
	"encoding/binary"
	"math"

	"github.com/regent/regent/cluster"
)

// appendNumber writes a negative number as one that [input.number] refuses.
func appendNumber[N ~int32](out []byte, n N) []byte {
	if 0 <= n && n < 0x80 {
		return append(out, byte(n))
	}
	return binary.AppendUvarint(out, uint64(uint32(n)))
}

func appendLong(out []byte, n int64) []byte { return binary.AppendUvarint(out, uint64(n)) }

func appendBytes[B ~string | ~[]byte](out []byte, b B) []byte {
	return append(appendNumber(out, int32(len(b))), b...)
}

func appendBrokers(out []byte, ids []cluster.BrokerID) []byte {
	out = appendNumber(out, int32(len(ids)))
	for _, id := range ids {
		out = appendNumber(out, id)
	}
	return out
}

func appendStamp(out []byte, s stamp) []byte {
	if out = appendLong(out, s.generation); s.generation == 0 {
		return out
	}
	return binary.BigEndian.AppendUint32(out, s.checksum)
}

// input reads a body. After a failure it gives zeros, so that a decoder checks once.
type input struct {
	rest   []byte
	failed bool
}

func (in *input) fail() { in.rest, in.failed = nil, true }

func (in *input) require(ok bool) {
	if !ok {
		in.fail()
	}
}

// end reports whether all was read, and all of it was valid.
func (in *input) end() error {
	if in.failed || len(in.rest) > 0 {
		return errMalformed
	}
	return nil
}

func (in *input) upTo(most uint64) uint64 {
	n, size := binary.Uvarint(in.rest)
	if size <= 0 || n > most {
		in.fail()
		return 0
	}
	in.rest = in.rest[size:]
	return n
}

func (in *input) number() int32 {
	if len(in.rest) > 0 && in.rest[0] < 0x80 {
		n := in.rest[0]
		in.rest = in.rest[1:]
		return int32(n)
	}
	return int32(in.upTo(math.MaxInt32))
}

func (in *input) long() int64 { return int64(in.upTo(math.MaxInt64 / 2)) }

// count reads the length of a list whose items take at least itemSize bytes each. So a
// list that is made for it is never longer than the input justifies.
func (in *input) count(itemSize int) int {
	n := int(in.number())
	if n*itemSize > len(in.rest) {
		in.fail()
		return 0
	}
	return n
}

func (in *input) take(n int) []byte {
	if n > len(in.rest) {
		in.fail()
		return nil
	}
	taken := in.rest[:n:n]
	in.rest = in.rest[n:]
	return taken
}

func (in *input) bytes() []byte {
	// Rewriting a page skips two short ones for each partition.
	if rest := in.rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) {
		end := int(rest[0]) + 1
		in.rest = rest[end:]
		return rest[1:end:end]
	}
	return in.take(int(in.number()))
}

func (in *input) stamp() (s stamp) {
	if s.generation = in.long(); s.generation != 0 {
		if sum := in.take(checksumSize); sum != nil {
			s.checksum = binary.BigEndian.Uint32(sum)
		}
	}
	return s
}

// arena hands out lists of brokers from shared arrays, since a load makes millions.
type arena struct {
	free []cluster.BrokerID
	// grown is the size of the latest array. Sizes double, so a small read stays small.
	grown int
}

func (a *arena) brokers(in *input) []cluster.BrokerID {
	n := in.count(1)
	if n == 0 {
		return nil
	}
	if n > len(a.free) {
		a.grown = min(2*a.grown+n, max(n, 1024))
		a.free = make([]cluster.BrokerID, a.grown)
	}
	ids := a.free[:n:n]
	a.free = a.free[n:]
	for i := range ids {
		ids[i] = cluster.BrokerID(in.number())
	}
	return ids
}

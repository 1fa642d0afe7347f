package delta

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"errors"
)

// Digest stands for a set of topics, or of brokers. The zero value is that of the empty set.
type Digest [16]byte

// Sum returns the digest of a set that has one item, with the given encoding.
func Sum(encoded []byte) Digest {
	sum := sha256.Sum256(encoded)
	return Digest(sum[:])
}

// Toggle adds an item that the set lacks, or removes one that it has.
func (d *Digest) Toggle(item Digest) { subtle.XORBytes(d[:], d[:], item[:]) }

var (
	errShort  = errors.New("the data ends too early")
	errLong   = errors.New("a partition has bytes left over")
	errNumber = errors.New("a number is cut short or out of range")
	errFlags  = errors.New("a flag or a kind is not known")
)

// scanner reads the parts of an encoding. After the first failure, which it keeps in err,
// every read gives zeros.
type scanner struct {
	data []byte
	// at is an index, because moving a slice along would cost the collector a barrier for each byte.
	at  int
	err error
}

func (s *scanner) left() int { return len(s.data) - s.at }

func (s *scanner) fail(err error) {
	if s.at = len(s.data); s.err == nil {
		s.err = err
	}
}

func (s *scanner) bytes(n int) []byte {
	if n > s.left() {
		s.fail(errShort)
		return nil
	}
	s.at += n
	return s.data[s.at-n : s.at]
}

func (s *scanner) uint32() uint32 {
	if s.at < len(s.data) && s.data[s.at] < 0x80 {
		s.at++
		return uint32(s.data[s.at-1])
	}
	n := s.uint64()
	if n>>32 != 0 {
		s.fail(errNumber)
		return 0
	}
	return uint32(n)
}

func (s *scanner) uint64() uint64 {
	n, size := binary.Uvarint(s.data[s.at:])
	if size <= 0 {
		s.fail(errNumber)
		return 0
	}
	s.at += size
	return n
}

// int32 reads what appendInt wrote.
func (s *scanner) int32() int32 { return int32(s.uint32() - 2) }

// readInts is [scanner.int32] for several in a row. Most of a message is read here.
func readInts[T ~int32](s *scanner, into []T) {
	data, at := s.data, s.at
	for i := range into {
		if at < len(data) && data[at] < 0x80 {
			into[i], at = T(data[at])-2, at+1
		} else {
			s.at = at
			into[i] = T(s.int32())
			at = s.at
		}
	}
	s.at = at
}

// appendInt takes one byte for the small numbers, and for the markers -1 and -2.
func appendInt[T ~int32](out []byte, n T) []byte {
	return binary.AppendUvarint(out, uint64(uint32(n)+2))
}

// flags reads a set of bits, none of which may be end or above.
func (s *scanner) flags(end uint32) uint32 {
	flags := s.uint32()
	if flags >= end {
		s.fail(errFlags)
		return 0
	}
	return flags
}

func flagIf(set bool, flag uint32) uint32 {
	if set {
		return flag
	}
	return 0
}

// count reads the length of a list whose items take at least itemBytes each. So no length
// can ask for more memory than the data justifies.
func (s *scanner) count(itemBytes int) int {
	n := uint64(s.uint32())
	if n*uint64(itemBytes) > uint64(s.left()) {
		s.fail(errShort)
		return 0
	}
	return int(n)
}

func appendCount[T int | uint32](out []byte, n T) []byte { return binary.AppendUvarint(out, uint64(n)) }

func (s *scanner) text() string { return string(s.bytes(s.count(1))) }

func appendText[T ~string](out []byte, text T) []byte {
	return append(appendCount(out, len(text)), text...)
}

func (s *scanner) digest() (d Digest) {
	copy(d[:], s.bytes(len(d)))
	return d
}

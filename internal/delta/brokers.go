package delta

import (
	"encoding/binary"

	"github.com/regent/regent/cluster"
)

// BrokerChange turns one list of brokers into another.
type BrokerChange struct {
	// Whole says that it starts from an empty list.
	Whole   bool
	Removed []cluster.BrokerID
	// Set has the brokers that are new or have changed.
	Set []cluster.Broker
	// Result is the digest of the list that it leads to.
	Result Digest
}

// BrokerDigest covers all that nodes are told of a broker.
func BrokerDigest(b *cluster.Broker) Digest {
	var room [256]byte
	return Sum(appendBroker(room[:0], b))
}

// Encode returns the change as [Header.Append] takes it.
func (c *BrokerChange) Encode() []byte {
	out := append(appendCount(nil, flagIf(c.Whole, 1)), c.Result[:]...)
	out = appendCount(appendIDs(out, c.Removed), len(c.Set))
	for i := range c.Set {
		out = appendBroker(out, &c.Set[i])
	}
	return out
}

const (
	controllerOnly = 1 << iota
	leaving
	brokerFlagsEnd

	// The fewest bytes that a broker and an endpoint take.
	brokerBytes, endpointBytes = 8, 4
)

func appendBroker(out []byte, b *cluster.Broker) []byte {
	out = binary.AppendUvarint(appendInt(out, b.ID), uint64(b.Epoch))
	out = appendCount(out, flagIf(b.ControllerOnly, controllerOnly)|flagIf(b.Leaving, leaving))
	out = appendText(appendText(out, b.Rack), b.ServiceAddress)
	out = appendText(appendText(out, b.Process), b.Storage)
	out = appendCount(out, len(b.Endpoints))
	for _, e := range b.Endpoints {
		out = appendInt(appendText(appendText(appendText(out, e.Listener), e.Protocol), e.Host), e.Port)
	}
	return out
}

func (s *scanner) brokerChange() (c BrokerChange) {
	c.Whole, c.Result = s.flags(2) != 0, s.digest()
	s.ids(&c.Removed)
	if n := s.count(brokerBytes); n > 0 {
		c.Set = make([]cluster.Broker, n)
	}
	for i := range c.Set {
		s.broker(&c.Set[i])
	}
	return c
}

func (s *scanner) broker(b *cluster.Broker) {
	b.ID, b.Epoch = cluster.BrokerID(s.int32()), cluster.BrokerEpoch(s.uint64())
	flags := s.flags(brokerFlagsEnd)
	b.ControllerOnly, b.Leaving = flags&controllerOnly != 0, flags&leaving != 0
	b.Rack, b.ServiceAddress = s.text(), s.text()
	b.Process, b.Storage = cluster.ProcessID(s.text()), cluster.StorageID(s.text())
	if n := s.count(endpointBytes); n > 0 {
		b.Endpoints = make([]cluster.Endpoint, n)
	}
	for i := range b.Endpoints {
		b.Endpoints[i] = cluster.Endpoint{Listener: s.text(), Protocol: s.text(), Host: s.text(), Port: s.int32()}
	}
}

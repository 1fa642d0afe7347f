package delta

import "fmt"

// Mismatch is the answer of a node that has come to other digests than the controller's.
type Mismatch struct {
	// Brokers asks for the whole list.
	Brokers bool
	// Topics says that the topics differ. Held then lists those that the node would have.
	Topics bool
	Held   []TopicDigest
}

// TopicDigest is the digest of one topic.
type TopicDigest struct {
	Name   string
	Digest Digest
}

const (
	brokersDiffer = 1 << iota
	topicsDiffer
	mismatchFlagsEnd

	// maxMismatchBytes is room for a million topics with short names. The controller takes those
	// that are left out for missing, and sends them whole.
	maxMismatchBytes = 32 << 20
)

// Encode returns nothing if there is no mismatch.
func (m Mismatch) Encode() []byte {
	if !m.Brokers && !m.Topics {
		return nil
	}
	out := appendCount(nil, flagIf(m.Brokers, brokersDiffer)|flagIf(m.Topics, topicsDiffer))
	for _, t := range m.Held {
		if out = append(appendText(out, t.Name), t.Digest[:]...); len(out) > maxMismatchBytes {
			break
		}
	}
	return out
}

// DecodeMismatch reads what Encode has returned.
func DecodeMismatch(data []byte) (m Mismatch, err error) {
	if len(data) == 0 {
		return m, nil
	}
	in := scanner{data: data}
	flags := in.flags(mismatchFlagsEnd)
	if m.Brokers, m.Topics = flags&brokersDiffer != 0, flags&topicsDiffer != 0; flags == 0 {
		in.fail(errFlags)
	}
	for in.left() > 0 {
		m.Held = append(m.Held, TopicDigest{in.text(), in.digest()})
	}
	if in.err != nil {
		return Mismatch{}, fmt.Errorf("cannot read the node's answer: %w", in.err)
	}
	return m, nil
}

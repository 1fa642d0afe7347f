package layout

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/text/texttest"
)

func seedNodes(f *testing.F, kind string) {
	for _, c := range slices.Concat(written, alsoRead, refused) {
		if c.kind == kind {
			f.Add([]byte(c.text))
		}
	}
}

// fuzzNode checks that whatever is read can be written, and then reads the same.
func fuzzNode(f *testing.F, kind string) {
	seedNodes(f, kind)
	c := codecs[kind]
	f.Fuzz(func(t *testing.T, data []byte) {
		value, err := c.decode(data)
		texttest.RequirePrintable(t, err)
		if err != nil || value == (ProducerIDs{Broker: -1, Last: -1}) { // no block is ever written
			return
		}
		encoded := c.encode(value)
		require.True(t, json.Valid(encoded) && utf8.Valid(encoded), "%q", encoded)
		again, err := c.decode(encoded)
		require.NoError(t, err)
		require.Equal(t, value, again)
	})
}

func FuzzBroker(f *testing.F)         { fuzzNode(f, "broker") }
func FuzzBrokerRecord(f *testing.F)   { fuzzNode(f, "record") }
func FuzzClaim(f *testing.F)          { fuzzNode(f, "claim") }
func FuzzClusterID(f *testing.F)      { fuzzNode(f, "cluster id") }
func FuzzLogDirEvent(f *testing.F)    { fuzzNode(f, "event") }
func FuzzPartitionList(f *testing.F)  { fuzzNode(f, "partitions") }
func FuzzProducerIDs(f *testing.F)    { fuzzNode(f, "producers") }
func FuzzReport(f *testing.F)         { fuzzNode(f, "report") }
func FuzzSettings(f *testing.F)       { fuzzNode(f, "settings") }
func FuzzSettingsNotice(f *testing.F) { fuzzNode(f, "notice") }
func FuzzState(f *testing.F)          { fuzzNode(f, "state") }
func FuzzTopic(f *testing.F)          { fuzzNode(f, "topic") }

func FuzzPlainStateAgreesWithTheGeneralDecoder(f *testing.F) {
	seedNodes(f, "state")
	f.Fuzz(func(t *testing.T, data []byte) {
		if fast, ok := scanPlainState(data); ok {
			general, extra, err := decodeAnyState(data)
			require.NoError(t, err)
			require.Equal(t, state{general, extra}, state{Value: fast})
		}
	})
}

func FuzzPlainTopicAgreesWithTheGeneralDecoder(f *testing.F) {
	seedNodes(f, "topic")
	atRest := EncodeTopic(Topic{ID: cluster.TopicID{9}, Partitions: []cluster.Assignment{{Replicas: []cluster.BrokerID{1, 20}}, {Replicas: []cluster.BrokerID{3}}}})
	_, ok := scanPlainTopic(atRest)
	require.True(f, ok)
	f.Add(atRest)
	for from, to := range map[string]string{`"1":`: `"2":`, `"0":`: `"00":`, "20": "1", "[3]": "[]", `{}}`: `{"1":[3]}}`} {
		f.Add(bytes.Replace(atRest, []byte(from), []byte(to), 1))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if fast, ok := scanPlainTopic(data); ok {
			general, err := decodeAnyTopic(data)
			require.NoError(t, err)
			require.Equal(t, general, fast)
		}
	})
}

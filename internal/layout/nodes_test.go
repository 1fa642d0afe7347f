package layout

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/text/texttest"
)

var (
	now     = time.UnixMilli(1_700_000_000_123).UTC()
	topicID = cluster.TopicID{0xfb, 0xff, 15: 7}
	plain   = cluster.Endpoint{Listener: "PLAINTEXT", Protocol: "PLAINTEXT", Host: "h", Port: 9092}
	secure  = cluster.Endpoint{Listener: "inner_1", Protocol: "SSL", Host: "fe80::1%eth0", Port: 9093}
)

type ids = []cluster.BrokerID

type withExtra[T any] struct {
	Value T
	Extra Extra
}

type (
	state    = withExtra[cluster.PartitionState]
	settings = withExtra[cluster.Settings]
)

// codec is a kind of node, seen through one shape for all.
type codec struct {
	decode func([]byte) (any, error)
	encode func(any) []byte
}

func codecOf[T any](decode func([]byte) (T, error), encode func(T) []byte) codec {
	return codec{func(data []byte) (any, error) { return decode(data) }, func(v any) []byte { return encode(v.(T)) }}
}

var codecs = map[string]codec{
	"topic":      codecOf(DecodeTopic, EncodeTopic),
	"record":     codecOf(DecodeBrokerRecord, EncodeBrokerRecord),
	"report":     codecOf(DecodeReport, EncodeReport),
	"partitions": codecOf(DecodePartitionList, EncodePartitionList),
	"claim":      codecOf(DecodeClaim, func(c Claim) []byte { return EncodeClaim(c, now) }),
	"event":      codecOf(DecodeLogDirEvent, func(id cluster.BrokerID) []byte { return LogDirEventOp(id).Data }),
	"notice":     codecOf(DecodeSettingsNotice, func(e []cluster.Entity) []byte { return SettingsNoticeOp(e...).Data }),
	"producers":  codecOf(DecodeProducerIDs, EncodeProducerIDs),
	"cluster id": codecOf(DecodeClusterID, EncodeClusterID),
	"broker": codecOf(func(data []byte) (cluster.Broker, error) {
		return DecodeBroker(1, coord.Node{Data: data, Created: 77})
	}, func(b cluster.Broker) []byte { return EncodeBroker(b, now) }),
	"state": codecOf(func(data []byte) (s state, err error) {
		s.Value, s.Extra, err = DecodeState(coord.Node{Data: data, Version: 5})
		return s, err
	}, func(s state) []byte { return EncodeState(s.Value, s.Extra) }),
	"settings": codecOf(func(data []byte) (s settings, err error) {
		s.Value, s.Extra, err = DecodeSettings(data)
		return s, err
	}, func(s settings) []byte { return EncodeSettings(s.Value, s.Extra) }),
}

type nodeCase struct {
	kind, text string
	value      any
}

func brokerAt(rack string, endpoints ...cluster.Endpoint) cluster.Broker {
	return cluster.Broker{ID: 1, Epoch: 77, Rack: rack, Endpoints: endpoints}
}

func stateOf(leader cluster.BrokerID, isr ...cluster.BrokerID) state {
	return state{Value: cluster.PartitionState{Leader: leader, LeaderEpoch: 3, ControllerEpoch: 4, PartitionEpoch: 5, ISR: isr}}
}

// written pins the stored format, byte for byte.
var written = []nodeCase{
	{"broker", `{"version":5,"host":"h","port":9092,"endpoints":["PLAINTEXT://h:9092"],"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},` +
		`"jmx_port":-1,"timestamp":"1700000000123","features":{}}`, brokerAt("", plain)},
	{"broker", `{"version":5,"host":null,"port":-1,"endpoints":["inner_1://[fe80::1%eth0]:9093"],"listener_security_protocol_map":{"INNER_1":"SSL","inner_1":"SSL"},` +
		`"rack":"é\"","jmx_port":-1,"timestamp":"1700000000123","features":{},"regent_process":"p","regent_storage":"s","regent_service_address":"h:80","regent_controller_only":true}`,
		cluster.Broker{ID: 1, Epoch: 77, Endpoints: []cluster.Endpoint{secure}, Rack: `é"`, Process: "p", Storage: "s", ServiceAddress: "h:80", ControllerOnly: true}},
	{"claim", `{"version":2,"brokerid":0,"timestamp":"1700000000123","kraftControllerEpoch":-1}`, Claim{}},
	{"claim", `{"version":2,"brokerid":2,"timestamp":"1700000000123","kraftControllerEpoch":-1,"endpoints":["PLAINTEXT://h:9092"],` +
		`"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"}}`, Claim{Broker: 2, Endpoints: []cluster.Endpoint{plain}}},
	{"topic", `{"version":3,"partitions":{"0":[1,2]},"adding_replicas":{},"removing_replicas":{}}`, Topic{Partitions: []cluster.Assignment{{Replicas: ids{1, 2}}}}},
	{"topic", `{"version":3,"topic_id":"-_8AAAAAAAAAAAAAAAAABw","partitions":{"0":[1],"1":[3,2,1]},"adding_replicas":{"1":[3]},"removing_replicas":{"1":[1]},` +
		`"regent_before":{"1":[1,2]},"owner":{"a b":[1.50,"}"]}}`, Topic{ID: topicID, Extra: `"owner":{"a b":[1.50,"}"]}`, Partitions: []cluster.Assignment{
		{Replicas: ids{1}}, {Replicas: ids{3, 2, 1}, Adding: ids{3}, Removing: ids{1}, Before: ids{1, 2}}}}},
	{"state", `{"version":1,"leader":2,"leader_epoch":3,"controller_epoch":4,"isr":[2,0,1]}`, stateOf(2, 2, 0, 1)},
	{"state", `{"version":1,"leader":-1,"leader_epoch":3,"controller_epoch":4,"isr":[]}`, stateOf(-1)},
	{"state", `{"version":1,"leader":-1,"leader_epoch":3,"controller_epoch":4,"isr":[2147483647]}`, stateOf(-1, math.MaxInt32)},
	{"state", `{"version":1,"leader":0,"leader_epoch":0,"controller_epoch":0,"isr":[0],"leader_recovery_state":1,"regent_lost_storage":"d\n","regent_queued":[4,5],"x":null}`,
		state{cluster.PartitionState{PartitionEpoch: 5, ISR: ids{0}, Recovering: true, LostStorage: "d\n", Queued: ids{4, 5}}, `"x":null`}},
	{"settings", `{"version":1,"config":{}}`, settings{Value: cluster.Settings{}}},
	{"settings", `{"version":1,"config":{"a":"<1>","b":""},"x":1}`, settings{cluster.Settings{"a": "<1>", "b": ""}, `"x":1`}},
	{"notice", `{"version":2,"regent_entities":["topics/a","brokers/1"]}`, []cluster.Entity{{Type: cluster.TopicEntity, Name: "a"}, {Type: cluster.BrokerEntity, Name: "1"}}},
	{"notice", `{"version":2,"entity_path":"topics/t"}`, []cluster.Entity{{Type: cluster.TopicEntity, Name: "t"}}},
	{"notice", `{"version":2,"entity_path":"users/<default>"}`, []cluster.Entity{{Type: cluster.UserEntity, Name: cluster.DefaultEntity}}},
	{"notice", `{"version":2,"entity_path":"clients/CN%3Da%20b%2F%2A%2B%7E%C3%A9._-"}`, []cluster.Entity{{Type: cluster.ClientEntity, Name: "CN=a b/*+~é._-"}}},
	{"partitions", `{"version":1,"partitions":[{"topic":"t","partition":1},{"topic":"a","partition":0}]}`, []cluster.TopicPartition{{Topic: "t", Partition: 1}, {Topic: "a"}}},
	{"event", `{"version":1,"broker":3,"event":1}`, cluster.BrokerID(3)},
	{"producers", `{"version":1,"broker":1,"block_start":"9223372036854774808","block_end":"9223372036854775807"}`, ProducerIDs{Broker: 1, First: math.MaxInt64 - 999, Last: math.MaxInt64}},
	{"cluster id", `{"version":"1","id":"abc"}`, "abc"},
	{"record", `{"version":1,"epoch":0}`, meta.BrokerRecord{}},
	{"record", `{"version":1,"process":"p","storage":"s","epoch":9,"joined":"2023-11-14T22:13:20.123Z","leaving":true,"owed":{"a":{},"b":{"lost_storage":"old"}}}`,
		meta.BrokerRecord{Process: "p", Storage: "s", Epoch: 9, Joined: now, Leaving: true, Owed: map[string]meta.Owed{"a": {}, "b": {LostStorage: "old"}}}},
	{"report", `{"version":1,"controller_epoch":2,"waiting":[{"topic":"t","subject":"t-0","text":"w"}],"unreadable":[{"subject":"/x","text":"u"}],` +
		`"dropped":[{"time":"2023-11-14T22:13:20.123Z","subject":"","text":"d"}],"decisions":[{"subject":"","text":"e"}]}`,
		cluster.Report{ControllerEpoch: 2, Waiting: []cluster.Note{{Topic: "t", Subject: "t-0", Text: "w"}}, Unreadable: []cluster.Note{{Subject: "/x", Text: "u"}},
			Dropped: []cluster.Note{{Time: now, Text: "d"}}, Decisions: []cluster.Note{{Text: "e"}}}},
}

// alsoRead holds what Kafka's other versions write, and what people type.
var alsoRead = []nodeCase{
	{"broker", `{"version":1,"host":"h","port":9092,"jmx_port":9999}`, brokerAt("", plain)},
	{"broker", `{"host":"h","port":"9092","endpoints":[]}`, brokerAt("", plain)},
	{"broker", `{"version":2,"host":null,"port":-1,"endpoints":["SASL_SSL://my_host:1"]}`,
		brokerAt("", cluster.Endpoint{Listener: "SASL_SSL", Protocol: "SASL_SSL", Host: "my_host", Port: 1})},
	{"broker", `{"version":3,"endpoints":["SSL://:-1","PLAINTEXT://h:9092"],"rack":"r"}`, brokerAt("r", plain)},
	{"broker", `{"version":9,"rack":null,"listener_security_protocol_map":{"INNER_1":"SSL"},"endpoints":["inner_1://fe80::1%eth0:9093"],"new":[]}`, brokerAt("", secure)},
	{"claim", `{"version":1,"brokerid":4,"timestamp":"1620000000000"}`, Claim{Broker: 4}},
	{"claim", `{"brokerid":4,"endpoints":["PLAINTEXT://:9092"]}`, Claim{Broker: 4}},
	{"claim", `4`, Claim{Broker: 4}},
	{"claim", `{"version":2,"brokerid":3000,"kraftControllerEpoch":12}`, Claim{Broker: 3000, KRaft: true}},
	{"topic", "{\"version\":1,\n\"partitions\":{\"1\":[\"2\"],\"0\":[1]}}", Topic{Partitions: []cluster.Assignment{{Replicas: ids{1}}, {Replicas: ids{2}}}}},
	{"topic", `{"removing_replicas":{"0":[]},"topic_id":null,"partitions":{"0":[1]},"regent_before":{"7":[1]}, "x" : [ 1 ],"version":2}`,
		Topic{Partitions: []cluster.Assignment{{Replicas: ids{1}}}, Extra: `"x":[1]`}},
	{"state", `{"controller_epoch":4,"leader":2,"version":1,"leader_epoch":3,"isr":[2]}`, stateOf(2, 2)},
	{"state", `{"controller_epoch":"4", "leader":"-1", "leader_epoch":3, "isr":["2",1], "leader_recovery_state":0}`, stateOf(-1, 2, 1)},
	{"state", `{"Leader":7,"leader":2.0,"leader_epoch":3,"controller_epoch":4,"isr":[2],"regent_queued":[],"x":{"a":1,"a":[null]}}`,
		state{stateOf(2, 2).Value, `"Leader":7,"x":{"a":1,"a":[null]}`}},
	{"record", `{"epoch":"-1","joined":"","leaving":"true","owed":{"t":{"partitions":["1"]}}}`,
		meta.BrokerRecord{Epoch: -1, Leaving: true, Owed: map[string]meta.Owed{"t": {Partitions: []cluster.PartitionID{1}}}}},
	{"settings", ``, settings{Value: cluster.Settings{}}},
	{"settings", `{"config":{"n":2,"b":true,"gone":null}}`, settings{Value: cluster.Settings{"n": "2", "b": "true"}}},
	{"notice", `{"version":2,"entity_path":"ips/10.0.0.1"}`, []cluster.Entity(nil)},
	{"notice", `{"version":2,"entity_path":"users/u/clients/c"}`, []cluster.Entity(nil)},
	{"notice", `{"version":1,"entity_type":"clients","entity_name":"c"}`, []cluster.Entity{{Type: cluster.ClientEntity, Name: "c"}}},
	{"producers", ``, ProducerIDs{Broker: cluster.NoBroker, Last: -1}},
	{"producers", `{"broker":0,"block_start":0,"block_end":999}`, ProducerIDs{Last: 999}},
}

// refused gives a part of the error as its value.
var refused = []nodeCase{
	{"broker", `{"host":null,"port":-1}`, "broker 1 gives no endpoint"},
	{"broker", `{"host":"h","port":-1}`, "broker 1 gives no endpoint"},
	{"broker", `{"host":"h"}`, `"port" is missing`},
	{"broker", `{"endpoints":["h:9092"]}`, `must be like PLAINTEXT://host:9092, not the text "h:9092"`},
	{"broker", `{"endpoints":["A://h:70000"]}`, "must be like"},
	{"claim", `junk`, `"junk" is not JSON`},
	{"claim", ``, "it is empty"},
	{"claim", `{}`, `"brokerid" is missing`},
	{"claim", `{"brokerid":-1}`, "not -1"},
	{"claim", `-1`, "not -1"},
	{"claim", `null`, "not null"},
	{"topic", `{"version":4,"partitions":{"0":[1]}}`, "version 4 is not supported; 1 to 3 is expected"},
	{"topic", `{"partitions":{}}`, "the topic has 0 partitions"},
	{"topic", `{"partitions":{"0":[1],"2000000000":[1]}}`, "partition 1 is missing"},
	{"topic", `{"partitions":{"0":[1],"00":[2]}}`, "partition 0 is given twice"},
	{"topic", `{"partitions":{"a":[1]}}`, "a partition's number must be a whole number"},
	{"topic", `{"partitions":{"0":["one"]}}`, `not the text "one"`},
	{"topic", `{"partitions":{"0":[]}}`, "partition 0 has no replicas"},
	{"topic", `{"partitions":{"0":[1,1]}}`, "partition 0: broker 1 is listed twice"},
	{"topic", `{"partitions":[{"topic":"t"}]}`, `must be an object like {"0":[1,2]}, not a list`},
	{"topic", `{"partitions":{"0":[1]},"topic_id":"short"}`, `topic id "short"`},
	{"topic", `{"partitions":{"0":[1]},"adding_replicas":{"0":[2]}}`, "adding_replicas of partition 0: broker 2 is not among the replicas"},
	{"topic", `{"partitions":{"0":[1]},"adding_replicas":{"1":[1]}}`, "no such partition"},
	{"topic", `{"partitions":{"0":[1]},"removing_replicas":{"0":[1]}}`, "no replica would remain"},
	{"topic", `{"partitions":{"0":[1,2]},"adding_replicas":{"0":[1]},"removing_replicas":{"0":[1]}}`, "is being added too"},
	{"state", `{"version":1,"leader":1,"leader_epoch":0,"controller_epoch":1,"isr":[]}`, "the ISR is empty"},
	{"state", `{"version":1,"leader":1,"leader_epoch":0,"controller_epoch":1,"isr":[1,1]}`, "listed twice"},
	{"state", `{"version":12,"leader":1,"leader_epoch":0,"controller_epoch":1,"isr":[1]}`, "version 12 is not supported"},
	{"state", `{"version":1,"leader":-12,"leader_epoch":0,"controller_epoch":1,"isr":[1]}`, `"leader" must be from -1`},
	{"state", `{"version":1,"leader":1,"leader_epoch":4294967296,"controller_epoch":1,"isr":[1]}`, `"leader_epoch" must be from 0`},
	{"state", `{"version":1,"leader":1,"leader":1,"controller_epoch":1,"isr":[1]}`, "given twice"},
	{"state", `{"version":1,"leader":01,"leader_epoch":0,"controller_epoch":1,"isr":[1]}`, "start with a zero"},
	{"state", `{"Leader":1,"leader_epoch":0,"controller_epoch":1,"isr":[1]}`, `"leader" is missing; is "Leader" a misspelling of it?`},
	{"state", `{"leader":1,"leader_epoch":0,"controller_epoch":1,"isr":[1,null]}`, `an item of "isr" is null`},
	{"state", "{\"leader\":1,\"leader_epoch\":0,\"controller_epoch\":1,\n\"isr\":1}", `line 2, column 7: "isr" must be a list in [ ], not 1`},
	{"topic", `{"partitions":{"0":[1],"0":[2]}}`, `column 24: the key "0" is given twice`},
	{"broker", `{"rack":1}`, `column 9: "rack" must be text in quotes, not 1`},
	{"report", `{"waiting":[{"text":"a"},{"text":[]}]}`, `column 34: "text" must be text in quotes, not a list`},
	{"settings", `{"version":1,"a":"b"}`, `"config" is missing`},
	{"settings", `{"config":{"a":["b"]}}`, `"a" must be text in quotes, not a list`},
	{"settings", `{"config":{"a":"1","a":"2"}}`, "given twice"},
	{"settings", `{"config":{"a":"caf` + "\xe9" + `"}}`, "line 1, column 20: the text is not UTF-8"},
	{"notice", `{"version":2,"entity_path":"users/100%"}`, "not percent-encoded"},
	{"notice", `{"version":2,"entity_path":"topics/../x"}`, "contains '/'"},
	{"event", `{"version":1,"event":1}`, `"broker" is missing`},
	{"producers", `{"broker":1,"block_start":"1000","block_end":"999"}`, `"block_end" must be from 1000`},
	{"cluster id", `{"id":""}`, "the id is empty"},
	{"record", `{"epoch":1,"joined":"monday"}`, `"joined" must be a time`},
	{"record", `{"epoch":1,"leaving":"yes"}`, `"leaving" must be true or false`},
	{"report", `{"version":2}`, "version 2 is not supported"},
}

func TestNodesAreWrittenInTheStoredFormat(t *testing.T) {
	for _, c := range written {
		require.Equal(t, c.text, string(codecs[c.kind].encode(c.value)))
	}
}

func TestNodesReadAlikeHoweverSaved(t *testing.T) {
	for _, c := range append(written, alsoRead...) {
		for name, data := range texttest.SavedForms(t, c.text) {
			value, err := codecs[c.kind].decode(data)
			require.NoError(t, err, "%s as %s", c.text, name)
			require.Equal(t, c.value, value, "%s as %s", c.text, name)
		}
	}
}

func TestInvalidNodesNameTheCause(t *testing.T) {
	for _, c := range refused {
		value, err := codecs[c.kind].decode([]byte(c.text))
		require.ErrorContains(t, err, c.value.(string), c.text)
		require.Zero(t, value, c.text)
	}
}

func TestJudgeClaim(t *testing.T) {
	require.Equal(t, coord.Sound, JudgeClaim(EncodeClaim(Claim{Broker: 1}, now)))
	require.Equal(t, coord.Foreign, JudgeClaim(EncodeClaim(Claim{Broker: 1, KRaft: true}, now)))
	require.Equal(t, coord.Unsound, JudgeClaim(EncodeClaim(Claim{Broker: cluster.NoBroker}, now)))
}

func TestSessionTimeoutReadsAlikeHoweverSaved(t *testing.T) {
	bare := EncodeBroker(brokerAt("", plain), now)
	for name, data := range texttest.SavedForms(t, string(WithSessionTimeout(bare, 18*time.Second))) {
		timeout, stated := SessionTimeout(data)
		require.True(t, stated, name)
		require.Equal(t, 18*time.Second, timeout, name)
	}
}

func TestParseBrokerID(t *testing.T) {
	id, err := ParseBrokerID("1001")
	require.NoError(t, err)
	require.Equal(t, "/brokers/ids/1001", BrokerPath(id))
	for _, name := range []string{"", "-1", "+1", "007", "1 ", "x", "2147483648"} {
		_, err := ParseBrokerID(name)
		require.ErrorContains(t, err, "is not a broker id", name)
	}
}

func TestAssignmentSizeBoundsTheNodeTightly(t *testing.T) {
	list := rapid.SliceOfN(rapid.Map(rapid.Int32Min(0), func(n int32) cluster.BrokerID { return cluster.BrokerID(n) }), 0, 4)
	assignment := rapid.Custom(func(t *rapid.T) cluster.Assignment {
		return cluster.Assignment{Replicas: list.Draw(t, "r"), Adding: list.Draw(t, "a"), Removing: list.Draw(t, "d"), Before: list.Draw(t, "b")}
	})
	rapid.Check(t, func(t *rapid.T) {
		topic := Topic{ID: topicID, Extra: `"x":1`, Partitions: rapid.SliceOfN(assignment, 0, 150).Draw(t, "partitions")}
		bound := TopicOverhead + len(topic.Extra)
		for p, a := range topic.Partitions {
			bound += AssignmentSize(cluster.PartitionID(p), a)
		}
		size := len(EncodeTopic(topic))
		require.LessOrEqual(t, size, bound)
		require.Greater(t, size, bound-32)
	})
}

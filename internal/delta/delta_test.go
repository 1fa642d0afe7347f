package delta_test

import (
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// fill gives each field a value of its own, except those that are named.
func fill(t *testing.T, v reflect.Value, next *int64, except ...string) {
	*next = *next%100_000*7 + 3
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if !slices.Contains(except, v.Type().Field(i).Name) {
				fill(t, v.Field(i), next, except...)
			}
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(t, v.Index(0), next)
		fill(t, v.Index(1), next)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), next)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString(string(rune('a' + *next%1000)))
	default:
		require.True(t, v.CanInt(), "no value is known for a %v", v.Type())
		v.SetInt(*next)
	}
}

func message(h delta.Header, brokers delta.BrokerChange, kind delta.Kind, topics ...cluster.Topic) []byte {
	out := h.Append(nil, brokers.Encode())
	for _, t := range topics {
		out = delta.AppendTopic(append(out, byte(kind)), t.Name, t.ID, len(t.Partitions))
		for i := range t.Partitions {
			out = delta.AppendPartition(out, &t.Partitions[i])
		}
	}
	return out
}

// A field that is added to a partition or a broker fails this test until it is encoded, or is
// listed here as one that does not travel.
func TestEveryFieldTravels(t *testing.T) {
	var p cluster.Partition
	var b cluster.Broker
	fill(t, reflect.ValueOf(&p).Elem(), new(int64), "Before", "LostStorage", "Queued")
	fill(t, reflect.ValueOf(&b).Elem(), new(int64), "Features", "FailAfter", "Capacity", "LoadLimits", "Serves")
	want := delta.Message{
		Header:   delta.Header{Part: 300, Mode: delta.Checked, Topics: delta.Digest{1, 15: 2}},
		Brokers:  delta.BrokerChange{Whole: true, Removed: []cluster.BrokerID{7}, Set: []cluster.Broker{b}, Result: delta.Digest{3}},
		Metadata: []cluster.Topic{{Name: "t", ID: cluster.TopicID{4}, Partitions: []cluster.Partition{p, {Assignment: cluster.Assignment{Replicas: p.ISR}}}}},
	}
	want.Metadata[0].Partitions[1].ISR, want.Metadata[0].Partitions[1].Leader = p.ISR, cluster.LeaderDeleted
	data := message(want.Header, want.Brokers, delta.Merge, want.Metadata...)
	got, err := delta.Decode(data)
	require.NoError(t, err)
	require.Equal(t, want, got)

	r := delta.NewReader(data)
	r.Next()
	var reused cluster.Partition
	for _, p := range want.Metadata[0].Partitions {
		head, shape := r.Partition()
		head.CopyTo(&reused)
		require.True(t, r.Shape(shape, &reused))
		require.Equal(t, delta.AppendPartition(nil, &p), delta.AppendPartition(nil, &reused), "nothing stays of the partition before")
	}
}

func TestAShapeOfAnyLengthTravels(t *testing.T) {
	for _, replicas := range []int{123, 124, 125, 126, 20_000} {
		p := cluster.Partition{Assignment: cluster.Assignment{Replicas: make([]cluster.BrokerID, replicas)}}
		p.ISR = p.Replicas
		want := []cluster.Topic{{Name: "t", Partitions: []cluster.Partition{p, p}}}
		got, err := delta.Decode(message(delta.Header{}, delta.BrokerChange{}, delta.Merge, want...))
		require.NoError(t, err)
		require.Equal(t, want, got.Metadata)
	}
}

func TestMarksGiveRolesInTheNextRecordAlone(t *testing.T) {
	topic := cluster.Topic{Name: "t", Partitions: make([]cluster.Partition, 20)}
	for i := range topic.Partitions {
		topic.Partitions[i].ID = cluster.PartitionID(2 * i)
	}
	header := delta.Header{More: true}.Append(nil, nil)
	records := message(delta.Header{More: true}, delta.BrokerChange{}, delta.Merge, topic, topic)[len(header):]
	got, err := delta.Decode(append(delta.AppendMarks(header, delta.Marks{}.With(1).With(8)), records...))
	require.NoError(t, err)
	require.Equal(t, []cluster.Topic{topic, topic}, got.Metadata)
	require.Equal(t, []cluster.Topic{{Name: "t", Partitions: []cluster.Partition{{ID: 2}, {ID: 16}}}}, got.Roles)
}

// Nodes of other releases read these bytes.
func TestTheEncodingStaysAsItIs(t *testing.T) {
	p := cluster.Partition{
		ID: 200, Assignment: cluster.Assignment{Replicas: []cluster.BrokerID{1, 2}}, Offline: []cluster.BrokerID{2},
		PartitionState: cluster.PartitionState{Leader: 1, LeaderEpoch: 3, PartitionEpoch: 4, ControllerEpoch: 5, ISR: []cluster.BrokerID{1}},
	}
	b := cluster.Broker{ID: 1, Epoch: 9, Rack: "r", Leaving: true, Endpoints: []cluster.Endpoint{{Listener: "L", Protocol: "P", Host: "h", Port: 7}}}
	zeros := string(make([]byte, 16))
	require.Equal(t,
		"\x00\x00\x00"+"\x00"+zeros+"\x00\x01"+"\x03\x09\x02\x01r\x00\x00\x00\x01\x01L\x01P\x01h\x09"+
			"\x02\x01t"+zeros+"\x01"+"\xca\x01\x03\x05\x06"+"\x09\x03\x07\x02\x03\x04\x01\x03\x01\x04",
		string(message(delta.Header{}, delta.BrokerChange{Set: []cluster.Broker{b}}, delta.Roles, cluster.Topic{Name: "t", Partitions: []cluster.Partition{p}})))
	require.Equal(t, "\x03\x02\x02\x01", string(delta.AppendMarks(nil, delta.Marks{}.With(1).With(8))))
}

func TestWhatCannotBeReadIsRefusedWithItsCause(t *testing.T) {
	header := delta.Header{More: true}.Append(nil, nil)
	of := func(partitions int) []byte {
		return message(delta.Header{More: true}, delta.BrokerChange{}, delta.Merge, cluster.Topic{Name: "t", Partitions: make([]cluster.Partition, partitions)})
	}
	marking := func(roles delta.Marks, kind delta.Kind) []byte {
		out := delta.AppendTopic(append(delta.AppendMarks(slices.Clip(header), roles), byte(kind)), "t", cluster.TopicID{}, 1)
		return delta.AppendPartition(out, &cluster.Partition{})
	}
	for _, data := range [][]byte{of(delta.MaxSize), marking(delta.Marks{1}, delta.Replace)} {
		_, err := delta.Decode(data)
		require.NoError(t, err)
	}
	for cause, data := range map[string][]byte{
		"cut short":                  nil,
		"ends too early":             delta.AppendTopic(append(slices.Clip(header), 0), "t", cluster.TopicID{}, 1<<30),
		"not known":                  append(slices.Clip(header), 9),
		"marks of roles":             marking(delta.Marks{1}, delta.Roles),
		"do not fit":                 marking(delta.Marks{2}, delta.Merge),
		"the record that follows":    marking(delta.Marks{1, 0}, delta.Merge),
		"left over":                  append(delta.AppendTopic(append(slices.Clip(header), 0), "t", cluster.TopicID{}, 1), 0, 0, 0, 0, 4, 0, 0, 0, 0),
		"out of range":               {0xff, 0xff, 0xff, 0xff, 0x7f},
		"more than 50000 partitions": of(delta.MaxSize + 1),
	} {
		_, err := delta.Decode(data)
		require.ErrorIs(t, err, cluster.ErrInvalidRequest, cause)
		require.ErrorContains(t, err, cause)
	}
}

func FuzzMismatch(f *testing.F) {
	f.Add(delta.Mismatch{Brokers: true}.Encode())
	f.Add(delta.Mismatch{Topics: true, Held: []delta.TopicDigest{{Name: "a", Digest: delta.Digest{1}}, {Name: "b"}}}.Encode())
	f.Add([]byte{2, 0xff, 0xff, 0xff, 0x7f})
	f.Fuzz(func(t *testing.T, data []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		m, err := delta.DecodeMismatch(data)
		runtime.ReadMemStats(&after)
		require.LessOrEqual(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<10+4*len(data)))
		if err != nil {
			return
		}
		require.LessOrEqual(t, len(m.Held)*len(delta.Digest{}), len(data))
		require.Equal(t, len(data) > 0, m.Brokers || m.Topics, "only an empty answer means that the update is applied")
		again, err := delta.DecodeMismatch(m.Encode())
		require.NoError(t, err)
		require.Equal(t, m, again)
	})
}

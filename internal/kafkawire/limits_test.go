package kafkawire

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

func TestARequestPastALimitIsRefusedAndTheConnectionLives(t *testing.T) {
	server := answering(nil, cluster.ErrNotController)
	limits := Limits{MaxRequestBytes: 2000, MaxNodeBytes: 100_000, MaxRequestPartitions: 100, MaxRequestNames: 10}
	conn := dial(t, Config{}, serve(t, Config{Limits: limits}, server))
	for _, c := range []struct {
		req  cluster.Request
		want string
	}{
		{&cluster.MetadataRequest{Topics: []cluster.TopicRef{{Name: strings.Repeat("x", 8<<20)}}}, "bytes; the limit is 2000"},
		{&cluster.UpdateMetadataRequest{Topics: manyTopics(3000)}, "bytes; the limit is 100000"},
		{&cluster.UpdateMetadataRequest{Topics: manyTopics(1000)}, "1000 partitions; the limit is 100"},
		{&cluster.LeaderAndISRRequest{More: true, Topics: manyTopics(200_000)}, "bytes; the limit is 100000"},
		{&cluster.LeaderAndISRRequest{More: true, Topics: manyTopics(1000)}, "1000 partitions; the limit is 100"},
		{&cluster.ElectLeadersRequest{Partitions: make([]cluster.TopicPartition, 101)}, "101 partitions; the limit is 100"},
		{&cluster.DeleteTopicsRequest{Topics: make([]cluster.TopicRef, 11)}, "11 topics and other names; the limit is 10"},
	} {
		_, err := conn.Call(t.Context(), c.req)
		assert.ErrorIs(t, err, cluster.ErrInvalidRequest)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := conn.Call(t.Context(), &cluster.StopReplicaRequest{Replicas: []cluster.ReplicaStop{{TopicPartition: partitionOf(strings.Repeat("x", 300), 0)}}})
	assert.ErrorIs(t, err, cluster.ErrInvalidTopic)
	assert.Empty(t, server.got)

	_, err = conn.Call(t.Context(), &cluster.ElectLeadersRequest{Partitions: slices.Repeat([]cluster.TopicPartition{partitionOf(strings.Repeat("x", 249), 0)}, 100)})
	assert.ErrorIs(t, err, cluster.ErrNotController, "at the limits")
}

func TestALowLimitOnPartitionsLeavesRoomForTheBrokers(t *testing.T) {
	conn := dial(t, Config{}, serve(t, Config{Limits: Limits{MaxRequestPartitions: 1}}, answering(&cluster.UpdateMetadataResponse{}, nil)))
	_, err := conn.Call(t.Context(), &cluster.UpdateMetadataRequest{Brokers: someBrokers(), Topics: someTopics()[1:]})
	assert.NoError(t, err)
}

func TestAHugeFrameIsRefusedBeforeItsBodyComes(t *testing.T) {
	address := serve(t, Config{}, answering(nil, nil))
	huge := func(req kmsg.Request) []byte {
		frame := frameOf(req)
		binary.BigEndian.PutUint32(frame, 1<<31-1)
		return frame
	}
	resp := &kmsg.UpdateMetadataResponse{Version: 8}
	dialRaw(t, address).write(huge(&kmsg.UpdateMetadataRequest{Version: 8})).read(resp)
	assert.EqualValues(t, cluster.ErrInvalidRequest, resp.ErrorCode)
	dialRaw(t, address).write(huge(&kmsg.CreateTopicsRequest{})).requireClosed()
}

func TestAFramesBufferGrowsOnlyWithWhatArrives(t *testing.T) {
	const sent = 100_000
	f := openFrame(bufio.NewReader(bytes.NewReader(append([]byte{0x7f, 0xff, 0xff, 0xff}, make([]byte, sent)...))))
	body, err := f.rest(func(int) error { return nil })
	require.NoError(t, err)
	assert.ErrorIs(t, f.err, io.ErrUnexpectedEOF)
	assert.LessOrEqual(t, cap(body), 4*sent)
}

func TestLargeRequestsShareBoundedMemory(t *testing.T) {
	server := newStuck()
	close(server.release)
	address := serve(t, Config{Limits: Limits{MaxRequestBytes: 1 << 20}}, serverFunc(
		func(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
			if _, held := req.(*cluster.DeleteTopicsRequest); held {
				return server.Serve(ctx, from, req)
			}
			return nil, cluster.ErrNotController
		}))
	large := []cluster.TopicRef{{Name: strings.Repeat("x", 1_000_000)}}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range 4 {
		callAsync(ctx, dial(t, Config{}, address), &cluster.DeleteTopicsRequest{Topics: large})
		receive(t, server.entered)
	}
	conn := dial(t, Config{}, address)
	try := func(req cluster.Request) cluster.Code {
		_, err := conn.Call(t.Context(), req)
		return cluster.CodeOf(err)
	}
	assert.Equal(t, cluster.ErrBusy, try(&cluster.MetadataRequest{Topics: large}))
	assert.Equal(t, cluster.ErrNotController, try(&cluster.MetadataRequest{}), "a small request")
	assert.Equal(t, cluster.ErrNotController, try(&cluster.UpdateMetadataRequest{Topics: []cluster.Topic{{Name: large[0].Name}}}), "a node's request")

	cancel()
	assert.Eventually(t, func() bool { return try(&cluster.MetadataRequest{Topics: large}) == cluster.ErrNotController }, patience, 10*time.Millisecond)
}

func TestConnectionsPastTheLimitAreForNodes(t *testing.T) {
	t.Parallel()
	address := serve(t, Config{Limits: Limits{MaxConnections: 1}}, answering(nil, errAdmitted))
	question := &cluster.MetadataRequest{}
	admitted := func(conn cluster.Conn, req cluster.Request) bool {
		_, err := conn.Call(t.Context(), req)
		return cluster.CodeOf(err) == errAdmitted
	}
	held := dial(t, Config{}, address)
	assert.False(t, admitted(dial(t, Config{}, address), question), "a second client")

	var node cluster.Conn
	require.Eventually(t, func() bool { node = dial(t, Config{}, address); return admitted(node, ping) }, patience, 10*time.Millisecond)
	assert.True(t, admitted(node, question), "a node may ask anything")
	assert.False(t, admitted(dial(t, Config{}, address), ping), "the spare ones are bounded too")
	assert.True(t, admitted(held, question))

	require.NoError(t, held.Close())
	assert.Eventually(t, func() bool { return admitted(dial(t, Config{}, address), question) }, patience, 10*time.Millisecond)
}

func TestASilentClientCannotKeepANodesConnection(t *testing.T) {
	t.Parallel()
	address := serve(t, Config{Limits: Limits{MaxConnections: 2}}, echo)
	dialRaw(t, address)
	dialRaw(t, address)
	node := dial(t, Config{}, address)
	_, err := node.Call(t.Context(), ping)
	require.NoError(t, err)
	dialRaw(t, address).requireClosed()
	_, err = node.Call(t.Context(), ping)
	assert.NoError(t, err, "the node's own outlasts the probation")
}

func TestSilentConnectionsAreClosed(t *testing.T) {
	dialRaw(t, serve(t, Config{Limits: Limits{IdleTimeout: 20 * time.Millisecond}}, echo)).requireClosed()
	half := frameOf(&kmsg.AllocateProducerIDsRequest{})[:20]
	dialRaw(t, serve(t, Config{Limits: Limits{TransferTimeout: 20 * time.Millisecond}}, echo)).write(half).requireClosed()
}

func TestASlowServerIsNotIdleness(t *testing.T) {
	const limit = 50 * time.Millisecond
	address := serve(t, Config{Limits: Limits{IdleTimeout: limit, TransferTimeout: limit}}, serverFunc(
		func(ctx context.Context, from cluster.Peer, req cluster.Request) (cluster.Response, error) {
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(4 * limit):
				return echo(ctx, from, req)
			}
		}))
	// A busy machine may leave a new connection idle for that long.
	assert.Eventually(t, func() bool { return callOnce(t, Config{}, address, ping) == nil }, patience, time.Millisecond)
}

func TestMalformedFramesCloseTheConnectionUnanswered(t *testing.T) {
	server := answering(nil, nil)
	address := serve(t, Config{}, server)
	for name, frame := range malformedFrames(t) {
		t.Run(name, func(t *testing.T) { dialRaw(t, address).write(frame).requireClosed() })
	}
	assert.Empty(t, server.got)
}

func malformedFrames(t testing.TB) map[string][]byte {
	return map[string][]byte{
		"negative length":       {0xff, 0xff, 0xff, 0xff, 0, 3, 0, 0},
		"empty":                 framed(t, ""),
		"HTTP":                  []byte("GET / HTTP/1.1\r\nHost: x\r\n\r\n"),
		"produce":               frameOf(&kmsg.ProduceRequest{Version: 9}),
		"newer version":         frameOf(&kmsg.MetadataRequest{Version: 13}),
		"negative version":      framed(t, "0003 ffff 0000002a ffff 00000000"),
		"long client id":        framed(t, "0003 0001 0000002a 7fff 00000000"),
		"two billion topics":    framed(t, "0003 0001 0000002a ffff 7fffffff"),
		"four billion tags":     framed(t, "0003 000c 0000002a ffff 00 00 00 00 ffffffff0f"),
		"long header tag":       framed(t, "0003 000c 0000002a ffff 01 00 ffffffffffffffffff01"),
		"short StopReplica v4":  framed(t, "0005 0004 0000002a ffff 00 00000001 00"),
		"two billion partition": framed(t, "002b 0001 0000002a ffff 00 00000001 0001 61 7fffffff"),
	}
}

func TestADamagedTagRefusesTheRequest(t *testing.T) {
	server := answering(&cluster.UpdateMetadataResponse{}, nil)
	for _, damaged := range [][]byte{{1, byte(extraAnnotated)}, {0}, {0, byte(extraMove), 3, 0, 0}} {
		topic := kmsg.UpdateMetadataRequestTopicState{PartitionStates: make([]kmsg.UpdateMetadataRequestTopicPartition, 1)}
		topic.UnknownTags.Set(tagPartitions, damaged)
		resp := rawCall[*kmsg.UpdateMetadataResponse](t, server, &kmsg.UpdateMetadataRequest{Version: 8, TopicStates: []kmsg.UpdateMetadataRequestTopicState{topic}})
		assert.EqualValues(t, cluster.ErrInvalidRequest, resp.ErrorCode)
	}
	assert.Empty(t, server.got)
}

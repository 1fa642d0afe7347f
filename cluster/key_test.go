package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// The hashes are what Kafka's Java client gives. They cover each length of a key's tail.
func TestKeysGoWhereKafkaSendsThem(t *testing.T) {
	for key, hash := range map[string]int32{
		"": 275646681, "21": -973932308, "abc": 479470107, "foobar": -790332482, "a-little-bit-long-string": -985981536,
		"a-little-bit-longer-string": -1486304829, "lkjh234lh9fiuh90y23oiuhsafujhadof229phr9h19h89h8": -58897971,
	} {
		want := PartitionID(hash & 0x7fffffff % 1000)
		require.Equal(t, []PartitionID{want, want}, []PartitionID{PartitionForKey(key, 1000), PartitionForKey([]byte(key), 1000)}, key)
	}
}

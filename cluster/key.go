package cluster

import "encoding/binary"

// PartitionForKey maps a key to one of a topic's partitions. It never changes, and is what Kafka's
// Java client does by default: the key's 32-bit MurmurHash2 with the seed 0x9747b28c, without its
// top bit, modulo the number of partitions. librdkafka calls that "murmur2". It panics unless
// partitions is positive.
func PartitionForKey[Key string | []byte](key Key, partitions int) PartitionID {
	if partitions <= 0 {
		panic("a topic has at least one partition")
	}
	return PartitionID(int(murmur2([]byte(key))&0x7fffffff) % partitions)
}

func murmur2(data []byte) uint32 {
	const seed, multiplier = 0x9747b28c, 0x5bd1e995
	hash := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		word := binary.LittleEndian.Uint32(data) * multiplier
		hash = hash*multiplier ^ (word^word>>24)*multiplier
	}
	if len(data) > 0 {
		var tail [4]byte
		copy(tail[:], data)
		hash = (hash ^ binary.LittleEndian.Uint32(tail[:])) * multiplier
	}
	hash = (hash ^ hash>>13) * multiplier
	return hash ^ hash>>15
}

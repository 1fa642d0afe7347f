package layout

import (
	"errors"
	"fmt"
)

// FormatVersion is the version of the stored format that this package reads
// and writes.
const FormatVersion = 1

// ErrNewerFormat means that a later release of Regent has written the store.
var ErrNewerFormat = errors.New("the store's format is newer than this release")

// Skeleton lists the nodes that every cluster has, parents first. They fit in
// one transaction on any backend.
func Skeleton() []string {
	return []string{
		"/admin", DeleteTopics,
		"/brokers", BrokerIDs, BrokerSeqID, Topics,
		"/cluster", ClusterID,
		configRoot, ConfigChanges, "/config/brokers", "/config/clients", "/config/ips", "/config/topics", "/config/users",
		"/consumers", ISRChanges, LogDirEvents, ProducerIDBlock,
		"/regent", BrokerRecords, Candidates, EpochTokens, Format, Retired,
	}
}

// EncodeFormat returns the data of [Format].
func EncodeFormat() []byte { return append(appendInt(nil, `{"version":`, FormatVersion), '}') }

// CheckFormat refuses the data of [Format] unless this release reads that version.
func CheckFormat(data []byte) error {
	var r reader
	version := r.int32(r.node(data, "version").need("version"), 1)
	if r.err == nil && version > FormatVersion {
		return fmt.Errorf("%w: it has version %d, and this release reads %d", ErrNewerFormat, version, FormatVersion)
	}
	return r.err
}

// EncodeClusterID returns the data of [ClusterID].
func EncodeClusterID(id string) []byte {
	return append(appendString([]byte(`{"version":"1","id":`), id), '}')
}

// DecodeClusterID reads the data of [ClusterID].
func DecodeClusterID(data []byte) (string, error) {
	var r reader
	id := r.text(r.node(data, "id").need("id"))
	if id == "" {
		r.fail(errors.New("the id is empty"))
	}
	return result(&r, id)
}

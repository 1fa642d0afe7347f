package layout

import (
	"errors"
	"fmt"

	"github.com/regent/regent/internal/jsondoc"
)

// The versions of the stored format. A cluster keeps the first until it uses something that the
// first release would misread.
const (
	FirstFormat  = 1
	SecondFormat = 2
	// FormatVersion is the newest that this package reads.
	FormatVersion = SecondFormat
)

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

type formatNode struct {
	Version natural `json:"version"`
}

// EncodeFormat returns the data of [Format] in a new cluster.
func EncodeFormat() []byte { return EncodeFormatVersion(FirstFormat) }

// EncodeFormatVersion returns the data of [Format].
func EncodeFormatVersion(version int) []byte { return jsondoc.Marshal(formatNode{natural(version)}) }

// CheckFormat refuses the data of [Format] unless this release reads that version.
func CheckFormat(data []byte) error {
	_, err := DecodeFormat(data)
	return err
}

// DecodeFormat returns the version in [Format], if this release reads it.
func DecodeFormat(data []byte) (version int, err error) {
	var node formatNode
	switch _, err := jsondoc.Unmarshal(data, jsondoc.AnyVersion, &node, "version"); {
	case err != nil:
		return 0, err
	case node.Version == 0:
		return 0, errors.New(`"version" must be from 1, not 0`)
	case node.Version > FormatVersion:
		return 0, fmt.Errorf("%w: it has version %d, and this release reads %d", ErrNewerFormat, node.Version, FormatVersion)
	}
	return int(node.Version), nil
}

// EncodeClusterID returns the data of [ClusterID].
func EncodeClusterID(id string) []byte {
	return jsondoc.Marshal(struct {
		Version int    `json:"version,string"`
		ID      string `json:"id"`
	}{1, id})
}

// DecodeClusterID reads the data of [ClusterID].
func DecodeClusterID(data []byte) (string, error) {
	var node struct {
		ID string `json:"id"`
	}
	_, err := jsondoc.Unmarshal(data, jsondoc.AnyVersion, &node, "id")
	if err == nil && node.ID == "" {
		err = errors.New("the id is empty")
	}
	return result(node.ID, err)
}

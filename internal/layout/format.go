package layout

import (
	"errors"
	"fmt"

	"github.com/regent/regent/internal/jsondoc"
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

type formatNode struct {
	Version natural `json:"version"`
}

// EncodeFormat returns the data of [Format].
func EncodeFormat() []byte { return jsondoc.Marshal(formatNode{FormatVersion}) }

// CheckFormat refuses the data of [Format] unless this release reads that version.
func CheckFormat(data []byte) error {
	var node formatNode
	switch _, err := jsondoc.Unmarshal(data, jsondoc.AnyVersion, &node, "version"); {
	case err != nil:
		return err
	case node.Version == 0:
		return errors.New(`"version" must be from 1, not 0`)
	case node.Version > FormatVersion:
		return fmt.Errorf("%w: it has version %d, and this release reads %d", ErrNewerFormat, node.Version, FormatVersion)
	}
	return nil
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

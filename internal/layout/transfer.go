package layout

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/jsondoc"
)

// The nodes of a migration to another store. docs/migration.md describes them.
const (
	// Regent is the folder of all that only Regent has.
	Regent = "/regent"
	// NextStores has an ephemeral node for each session whose process was given a store to migrate to.
	NextStores = "/regent/next_stores"
	// Origin holds the [Provenance] of a root that was filled with a copy.
	Origin = "/regent/origin"
)

// NextStorePath returns the path at which a session names its next store.
func NextStorePath(id coord.SessionID) string {
	return NextStores + "/" + strconv.FormatUint(uint64(id), 16)
}

// TransferToken returns the path of the node that stands for the right to go on with a transfer.
// In the source it is ephemeral, and so shows whether the command lives.
func TransferToken(id string) string { return "/regent/transfer_" + id }

// Phase says how far a [Transfer] has come, as one root sees it.
type Phase string

// The phases of a source.
const (
	// Joining has the nodes register in the target, while the cluster works as usual.
	Joining Phase = "joining"
	// Stopped refuses every change, so that the cluster can be copied.
	Stopped Phase = "stopped"
	// Moved is final: the cluster lives in the target.
	Moved Phase = "moved"
)

// The phases of a target.
const (
	// Filling is an incomplete copy.
	Filling Phase = "filling"
	// Copied is a migration's verified copy, which waits for the switch.
	Copied Phase = "copied"
	// Held is a restored backup, which waits for a recovery.
	Held Phase = "held"
)

// Transfer is a copy of the cluster, out of a root or into one. It is a member of [Format], so one
// write both changes its phase and shuts out the releases that know nothing of transfers. The zero
// value means that there is none.
type Transfer struct {
	ID    string `json:"id"`
	Phase Phase  `json:"phase"`
	// Format is the version that the root has without the transfer. It is zero while that is not raised.
	Format int `json:"format,omitempty"`

	// To names the target in a source, and MaxPauseMillis bounds the phase Stopped.
	To             string `json:"to,omitempty"`
	MaxPauseMillis int64  `json:"max_pause_ms,omitempty"`

	// From names the source in a migration's target, and is empty for a restore.
	From    string `json:"from,omitempty"`
	Cluster string `json:"cluster_id,omitempty"`
	// Nodes lists those that had registered in the target when it became Copied.
	Nodes []cluster.BrokerID `json:"nodes,omitempty"`
}

const keyTransfer = "transfer"

// formatMembers keeps all that [Format] holds, known here or not.
type formatMembers map[string]json.RawMessage

func decodeFormatMembers(data []byte) (members formatMembers, version int) {
	members = formatMembers{}
	if source, err := jsondoc.NewSource(data); err == nil {
		// A format that cannot be read has no transfer. Those who check its version report it.
		_ = json.Unmarshal(source.Text(), &members)
	}
	if members == nil {
		members = formatMembers{}
	}
	var stated natural
	_ = json.Unmarshal(members["version"], &stated)
	return members, max(int(stated), 1)
}

// DecodeTransfer returns the transfer in the data of [Format], if there is one.
func DecodeTransfer(format []byte) (t Transfer, err error) {
	members, _ := decodeFormatMembers(format)
	raw, exists := members[keyTransfer]
	if !exists {
		return t, nil
	}
	if err = json.Unmarshal(raw, &t); err == nil && (t.Phase == "" || t.ID == "") {
		err = fmt.Errorf("it lacks %q or %q", "id", "phase")
	}
	if err != nil {
		return Transfer{}, fmt.Errorf("the member %q of %s cannot be read: %w", keyTransfer, Format, err)
	}
	return t, nil
}

// OwnFormat returns the data of [Format] with the version that the root has without its transfer.
func OwnFormat(format []byte) []byte {
	t, _ := DecodeTransfer(format)
	if t.Format == 0 {
		return format
	}
	members, _ := decodeFormatMembers(format)
	members["version"] = jsondoc.Marshal(t.Format)
	return jsondoc.Marshal(members)
}

// OwnVersion returns the version in [OwnFormat].
func OwnVersion(format []byte) int {
	_, version := decodeFormatMembers(OwnFormat(format))
	return version
}

// WithTransfer returns the data of [Format] with t in place of any transfer that it had. Every phase
// but [Joining] raises the version for as long as it lasts.
func WithTransfer(format []byte, t Transfer) []byte {
	members, version := decodeFormatMembers(OwnFormat(format))
	delete(members, keyTransfer)
	if t.Phase != "" {
		if t.Format = 0; t.Phase != Joining {
			t.Format, version = version, max(version, SecondFormat)
		}
		members[keyTransfer] = jsondoc.Marshal(t)
	}
	members["version"] = jsondoc.Marshal(version)
	return jsondoc.Marshal(members)
}

// Provenance says which transfer filled a root.
type Provenance struct {
	Transfer string `json:"transfer"`
	// EpochBase is added to a registration's creation stamp to give the broker epoch, since
	// stamps start again in another store.
	EpochBase cluster.BrokerEpoch `json:"broker_epoch_base"`
}

// EncodeProvenance returns the data of [Origin].
func EncodeProvenance(p Provenance) []byte {
	return jsondoc.Marshal(struct {
		Version int `json:"version"`
		Provenance
	}{1, p})
}

// DecodeProvenance reads [Origin]. A root without that node has the zero value.
func DecodeProvenance(origin coord.Node) (p Provenance, err error) {
	if !origin.Exists {
		return p, nil
	}
	if _, err = jsondoc.Unmarshal(origin.Data, 1, &p, "broker_epoch_base"); err != nil {
		return Provenance{}, fmt.Errorf("%s: %w", Origin, err)
	}
	return p, nil
}

// WithEpochBase adds a root's [Provenance.EpochBase] to a registration, so that whoever reads the
// registration can work out the epoch from it alone.
func WithEpochBase(registration []byte, base cluster.BrokerEpoch) []byte {
	if base == 0 {
		return registration
	}
	return withMembers(registration, Extra(fmt.Sprintf(`"regent_epoch_base":%d`, base)))
}

// RegistrationEpoch returns the broker epoch of a registration.
func RegistrationEpoch(n coord.Node) cluster.BrokerEpoch {
	var node struct {
		Base long `json:"regent_epoch_base"`
	}
	if bytes.Contains(n.Data, []byte("regent_epoch_base")) { // This spares most clusters a second pass.
		_, _ = jsondoc.Unmarshal(n.Data, jsondoc.AnyVersion, &node) // DecodeBroker reports what cannot be read.
	}
	return cluster.BrokerEpoch(n.Created) + cluster.BrokerEpoch(node.Base)
}

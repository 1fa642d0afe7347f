package stored

import (
	"cmp"
	"encoding/json"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-zookeeper/zk"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// The stores are read and written here with their own clients, so that a change in
// how a backend maps nodes cannot cancel itself out.

const (
	root = "/orders"
	// filler is written until the store's stamps have passed the recorded ones.
	filler = "/filler"
	// linger keeps the restored ephemerals until the test drops them.
	linger = 5 * time.Minute
)

// entry is a znode, or one of etcd's keys.
type entry struct {
	Key       string `json:"key"`
	Value     string `json:"value,omitempty"`
	Writes    int64  `json:"writes,omitempty"` // since its creation
	Created   int64  `json:"created"`
	Ephemeral bool   `json:"ephemeral,omitempty"`
}

// savedEntry has Binary in place of a value that JSON cannot hold as text.
type savedEntry struct {
	entry
	Binary []byte `json:"binary,omitempty"`
}

func (s savedEntry) restore() entry {
	s.Value += string(s.Binary)
	return s.entry
}

// saveEntries writes one entry a line, in order of creation.
func saveEntries(t *testing.T, file string, entries []entry) {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(a.Created, b.Created), cmp.Compare(a.Key, b.Key)) })
	var text strings.Builder
	for _, e := range entries {
		saved := savedEntry{entry: e}
		if !utf8.ValidString(e.Value) {
			saved.Value, saved.Binary = "", []byte(e.Value)
		}
		require.NoError(t, json.NewEncoder(&text).Encode(saved))
	}
	require.NoError(t, os.WriteFile(file, []byte(text.String()), 0o644))
}

func loadEntries(t *testing.T, file string) (entries []entry) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var e savedEntry
		require.NoError(t, json.Unmarshal([]byte(line), &e))
		entries = append(entries, e.restore())
	}
	return entries
}

// nodesOf returns the data of the nodes below the root, by path.
func nodesOf(entries []entry) map[string]string {
	nodes := map[string]string{}
	for _, e := range entries {
		name, below := strings.CutPrefix(strings.Replace(e.Key, "\x00", "/", 1), root+"/")
		if below && !strings.ContainsAny(name, "\x00\x01") {
			nodes["/"+name] = e.Value
		}
	}
	return nodes
}

func dialZooKeeper(t *testing.T, servers []string) *zk.Conn {
	conn, _, err := zk.Connect(servers, linger, zk.WithLogger(hclog.NewNullLogger().StandardLogger(nil)))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func dumpZooKeeper(t *testing.T, conn *zk.Conn, top string) []entry {
	data, stat, err := conn.Get(top)
	require.NoError(t, err)
	entries := []entry{{top, string(data), int64(stat.Version), stat.Czxid, stat.EphemeralOwner != 0}}
	names, _, err := conn.Children(top)
	require.NoError(t, err)
	for _, name := range names {
		entries = append(entries, dumpZooKeeper(t, conn, path.Join(top, name))...)
	}
	return entries
}

var sequenceNumber = regexp.MustCompile(`\d{10}$`)

// restoreZooKeeper leaves the ephemerals to conn.
func restoreZooKeeper(t *testing.T, conn *zk.Conn, entries []entry) {
	create := func(name, data string, flags int32) string {
		made, err := conn.Create(name, []byte(data), flags, zk.WorldACL(zk.PermAll))
		require.NoError(t, err, name)
		return made
	}
	set := func(name, data string) int64 {
		stat, err := conn.Set(name, []byte(data), -1)
		require.NoError(t, err, name)
		return stat.Mzxid
	}
	create(filler, "", 0)
	for _, e := range entries {
		switch prefix := sequenceNumber.ReplaceAllString(e.Key, ""); {
		case e.Ephemeral:
			create(e.Key, e.Value, zk.FlagEphemeral)
		case prefix == e.Key:
			create(e.Key, e.Value, 0)
		default: // this also brings the parent's counter to where it was
			for made := create(prefix, e.Value, zk.FlagSequence); made != e.Key; made = create(prefix, e.Value, zk.FlagSequence) {
				require.Less(t, made, e.Key)
				require.NoError(t, conn.Delete(made, -1))
			}
		}
		for range e.Writes {
			set(e.Key, e.Value)
		}
	}
	for stamp := int64(0); stamp < entries[len(entries)-1].Created; {
		stamp = set(filler, "")
	}
}

func dialEtcd(t *testing.T, endpoints ...string) *clientv3.Client {
	c, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func dumpEtcd(t *testing.T, c *clientv3.Client) (entries []entry) {
	all, err := c.Get(t.Context(), "/", clientv3.WithPrefix())
	require.NoError(t, err)
	for _, kv := range all.Kvs {
		entries = append(entries, entry{string(kv.Key), string(kv.Value), kv.Version - 1, kv.CreateRevision, kv.Lease != 0})
	}
	return entries
}

func restoreEtcd(t *testing.T, c *clientv3.Client, entries []entry) {
	lease, err := c.Grant(t.Context(), int64(linger.Seconds()))
	require.NoError(t, err)
	put := func(e entry) int64 {
		var options []clientv3.OpOption
		if e.Ephemeral {
			options = append(options, clientv3.WithLease(lease.ID))
		}
		answer, err := c.Put(t.Context(), e.Key, e.Value, options...)
		require.NoError(t, err)
		return answer.Header.Revision
	}
	for _, e := range entries {
		for range e.Writes + 1 {
			put(e)
		}
	}
	for stamp := int64(0); stamp < entries[len(entries)-1].Created; {
		stamp = put(entry{Key: filler})
	}
}

// revokeLeases ends the recorded sessions, and those of any reader.
func revokeLeases(t *testing.T, c *clientv3.Client) {
	all, err := c.Leases(t.Context())
	require.NoError(t, err)
	for _, lease := range all.Leases {
		if _, err := c.Revoke(t.Context(), lease.ID); err != nil {
			require.ErrorContains(t, err, "lease not found")
		}
	}
}

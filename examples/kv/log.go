package kv

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"sort"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/regent/regent/cluster"
)

// entry is one write, stamped with the epoch of the leader that took it.
type entry struct {
	Epoch   cluster.LeaderEpoch `json:"epoch"`
	Key     []byte              `json:"key"`
	Value   []byte              `json:"value"`
	Deleted bool                `json:"deleted"`
}

func (e entry) size() int64 { return int64(len(e.Key) + len(e.Value)) }

// mark is a position in a log, with the epoch of the entry before it. One leader
// writes each epoch, so logs that share a mark are equal up to it.
type mark struct {
	End   int64               `json:"end"`
	Epoch cluster.LeaderEpoch `json:"epoch"`
}

// log is one replica's file. It keeps every version of a key, so a read can stop
// at the watermark, and truncation has nothing to undo.
type log struct {
	db *bolt.DB
	// bytes is the size of the keys and values in it.
	bytes atomic.Int64
}

// The buckets of a log.
const (
	entries  = "entries"  // position -> epoch, deleted, key length, key, value
	versions = "versions" // key length, key, position -> nothing
)

// openFile waits for the file's lock, without end if patience is 0.
func openFile(path string, patience time.Duration) (*bolt.DB, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: patience})
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close()) // the file's name must be durable too
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func openLog(path string) (*log, error) {
	db, err := openFile(path, 0)
	if err != nil {
		return nil, err
	}
	l := &log{db: db}
	return l, db.View(func(tx *bolt.Tx) error {
		for at := int64(0); tx.Bucket([]byte(entries)) != nil && at < length(tx); at++ {
			l.bytes.Add(entryAt(tx, at).size())
		}
		return nil
	})
}

// update returns the log's tail once change is on disk. It refuses a role that has
// ended. That is checked inside the transaction, and so in order with the next role's.
func (l *log) update(role context.Context, change func(*bolt.Tx) error) (tail mark, err error) {
	err = l.db.Update(func(tx *bolt.Tx) error {
		if role.Err() != nil {
			return context.Cause(role)
		}
		err := change(tx)
		if err == nil {
			tail = markAt(tx, length(tx))
		}
		return err
	})
	return tail, err
}

// settle returns the tail that a new role starts from, after any write of the last.
func (l *log) settle(role context.Context) (mark, error) {
	return l.update(role, func(tx *bolt.Tx) error {
		_, entriesErr := tx.CreateBucketIfNotExists([]byte(entries))
		_, versionsErr := tx.CreateBucketIfNotExists([]byte(versions))
		return errors.Join(entriesErr, versionsErr)
	})
}

func (l *log) append(role context.Context, batch ...entry) (mark, error) {
	return l.update(role, func(tx *bolt.Tx) (err error) {
		for _, e := range batch {
			at := length(tx)
			tx.OnCommit(func() { l.bytes.Add(e.size()) })
			err = errors.Join(err,
				setLength(tx, at+1),
				tx.Bucket([]byte(entries)).Put(position(at), e.encode()),
				tx.Bucket([]byte(versions)).Put(version(e.Key, at), nil))
		}
		return err
	})
}

// truncate cuts off what cannot be in a log in which an epoch ends at theirs.
func (l *log) truncate(role context.Context, theirs mark) (mark, error) {
	return l.update(role, func(tx *bolt.Tx) (err error) {
		keep := min(theirs.End, endOfEpoch(tx, theirs.Epoch).End)
		for at := keep; at < length(tx); at++ {
			e := entryAt(tx, at)
			size := e.size()
			tx.OnCommit(func() { l.bytes.Add(-size) })
			err = errors.Join(err,
				tx.Bucket([]byte(versions)).Delete(version(e.Key, at)),
				tx.Bucket([]byte(entries)).Delete(position(at)))
		}
		return errors.Join(err, setLength(tx, keep))
	})
}

// diverges reports whether a log that ends at tail has entries that this one lacks.
// If so, that log's owner truncates by the mark and asks again: it may take a
// round for each epoch that only one of the two has.
func (l *log) diverges(tail mark) (ours mark, diverged bool, err error) {
	err = l.db.View(func(tx *bolt.Tx) error {
		ours = endOfEpoch(tx, tail.Epoch)
		return nil
	})
	return ours, ours.Epoch != tail.Epoch || ours.End < tail.End, err
}

// read returns the entries from a position up to another, or about 1 MiB of them.
func (l *log) read(from, to int64) (batch []entry, err error) {
	err = l.db.View(func(tx *bolt.Tx) error {
		for at, end, size := from, min(to, length(tx)), 0; at < end && size < 1<<20; at++ {
			e := entryAt(tx, at)
			batch, size = append(batch, e), size+len(e.Key)+len(e.Value)+64
		}
		return nil
	})
	return batch, err
}

// get returns a key's last entry before a position.
func (l *log) get(key []byte, before int64) (e entry, err error) {
	e.Deleted = true
	err = l.db.View(func(tx *bolt.Tx) error {
		limit := version(key, before)
		c := tx.Bucket([]byte(versions)).Cursor()
		c.Seek(limit)
		last, _ := c.Prev()
		if at, ok := bytes.CutPrefix(last, limit[:len(limit)-8]); ok {
			e = entryAt(tx, int64(binary.BigEndian.Uint64(at)))
		}
		return nil
	})
	return e, err
}

// endOfEpoch returns where the newest epoch that is not above the given one ends.
func endOfEpoch(tx *bolt.Tx, epoch cluster.LeaderEpoch) mark {
	end := sort.Search(int(length(tx)), func(at int) bool { return markAt(tx, int64(at)+1).Epoch > epoch })
	return markAt(tx, int64(end))
}

func markAt(tx *bolt.Tx, end int64) mark {
	if end == 0 {
		return mark{Epoch: cluster.UnknownLeaderEpoch}
	}
	raw := tx.Bucket([]byte(entries)).Get(position(end - 1))
	return mark{End: end, Epoch: cluster.LeaderEpoch(binary.BigEndian.Uint32(raw))}
}

func length(tx *bolt.Tx) int64 { return int64(tx.Bucket([]byte(entries)).Sequence()) }

func setLength(tx *bolt.Tx, n int64) error { return tx.Bucket([]byte(entries)).SetSequence(uint64(n)) }

func position(at int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(at)) }

func sized(key []byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(key))), key...)
}

func version(key []byte, at int64) []byte { return append(sized(key), position(at)...) }

func (e entry) encode() []byte {
	raw := append(binary.BigEndian.AppendUint32(nil, uint32(e.Epoch)), 0)
	if e.Deleted {
		raw[4] = 1
	}
	return append(append(raw, sized(e.Key)...), e.Value...)
}

func entryAt(tx *bolt.Tx, at int64) entry {
	raw := bytes.Clone(tx.Bucket([]byte(entries)).Get(position(at)))
	value := 7 + binary.BigEndian.Uint16(raw[5:])
	return entry{Epoch: cluster.LeaderEpoch(binary.BigEndian.Uint32(raw)), Deleted: raw[4] == 1, Key: raw[7:value], Value: raw[value:]}
}

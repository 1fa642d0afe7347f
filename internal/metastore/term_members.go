package metastore

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
	"github.com/regent/regent/internal/meta"
	"github.com/regent/regent/internal/xslices"
)

// memberReader reads who is in the cluster. It watches each registration, and reads only
// those that are new or have changed.
type memberReader struct {
	t *Term
	// known has each registration as it was last read, by path.
	known map[string]knownRegistration
	// balancer is decoded again only when it has changed.
	balancer meta.Balancer

	mu      sync.Mutex
	changed map[string]bool
}

type knownRegistration struct {
	cluster.Broker
	damage error
}

func newMemberReader(t *Term) *memberReader {
	return &memberReader{t: t, known: map[string]knownRegistration{}, changed: map[string]bool{}}
}

func (r *memberReader) read(call *meta.ReadMembers) (m meta.Membership, err error) {
	io := r.t.io
	r.mu.Lock()
	stale := r.changed
	r.changed = map[string]bool{}
	r.mu.Unlock()
	for _, id := range call.Doubted {
		stale[layout.BrokerPath(id)] = true
	}
	var paths []string
	for _, folder := range []string{layout.BrokerIDs, layout.Candidates} {
		names, err := io.list(folder)
		if err != nil {
			return m, err
		}
		paths = append(paths, childPaths(folder, names)...)
	}
	if m.Retired, err = listBrokers(io, layout.Retired); err != nil {
		return m, err
	}
	if m.Objectors, err = listBrokers(io, layout.Objections); err != nil {
		return m, err
	}
	if m.Restarting, err = r.restarting(paths); err != nil {
		return m, err
	}
	generated, err := r.refresh(paths, stale)
	if err != nil {
		return m, err
	}
	m.FirstGenerated, m.LastGenerated = reservedBrokerIDs+1, reservedBrokerIDs+cluster.BrokerID(generated)
	for _, path := range paths {
		switch known, exists := r.known[path]; {
		case !exists:
		case known.damage != nil:
			m.Damaged = append(m.Damaged, meta.Damage{Location: path, Cause: known.damage})
		case path == layout.BrokerPath(known.ID):
			m.Brokers = append(m.Brokers, known.Broker)
		default:
			known.ControllerOnly = true
			m.Candidates = append(m.Candidates, known.Broker)
		}
	}
	for _, list := range [][]cluster.Broker{m.Brokers, m.Candidates} {
		slices.SortFunc(list, func(a, b cluster.Broker) int { return cmp.Compare(a.ID, b.ID) })
	}
	if call.Records {
		if m.Records, err = readRecords(io); err == nil {
			m.Failures, err = readFailures(io)
		}
		if err == nil {
			m.OwnMoves, err = readOwnMoves(io)
		}
	}
	m.Balancer, m.LastGap = r.balancer, r.t.store.LastGap()
	return m, err
}

// refresh brings the known registrations in line with those that are listed. It returns how
// many broker ids have been generated.
func (r *memberReader) refresh(listed []string, stale map[string]bool) (generated coord.Version, err error) {
	watches, isListed := &r.t.watches, map[string]bool{}
	var unread []string
	for _, path := range listed {
		if _, known := r.known[path]; !known || stale[path] {
			unread = append(unread, path)
		}
		isListed[path] = true
	}
	forget := func(path string) {
		watches.remove(path)
		delete(r.known, path)
	}
	for path := range r.known {
		if !isListed[path] {
			forget(path)
		}
	}
	err = watches.add(unread, coord.WatchNode, func(i int) {
		r.mu.Lock()
		r.changed[unread[i]] = true
		r.mu.Unlock()
		watches.changed(meta.Key{Kind: meta.Members})
	})
	if err != nil {
		return 0, err
	}
	nodes, err := r.t.io.read(append(slices.Clip(unread), layout.BrokerSeqID, layout.Balancer)...)
	if err != nil {
		return 0, err
	}
	for i, path := range unread {
		if !nodes[i].Exists {
			forget(path)
			continue
		}
		var known knownRegistration
		_, name := coord.SplitPath(path)
		if known.ID, known.damage = layout.ParseBrokerID(name); known.damage == nil {
			known.Broker, known.damage = layout.DecodeBroker(known.ID, nodes[i])
		}
		r.known[path] = known
	}
	if node := nodes[len(unread)+1]; revisionOf(node) != r.balancer.Revision {
		r.balancer = decodeBalancer(node)
	}
	return nodes[len(unread)].Version, nil
}

// restarting returns the brokers that are no longer listed because their next process has
// evicted them. That process withdraws its challenge only once it has registered, so with the
// challenge read first, one of the two is found.
func (r *memberReader) restarting(listed []string) (ids []cluster.BrokerID, err error) {
	vanished := maps.Clone(r.known)
	for _, path := range listed {
		delete(vanished, path)
	}
	for _, path := range slices.Sorted(maps.Keys(vanished)) {
		if b := vanished[path]; b.Has(cluster.FeatureHeartbeats) && !b.ControllerOnly {
			ids = append(ids, b.ID)
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	challenges, err := r.t.io.read(xslices.Map(ids, layout.ChallengePath)...)
	if err != nil {
		return nil, err
	}
	registrations, err := r.t.io.read(xslices.Map(ids, layout.BrokerPath)...)
	var found []cluster.BrokerID
	for i := range registrations {
		if challenges[i].Exists || registrations[i].Exists {
			found = append(found, ids[i])
		}
	}
	return found, err
}

// listBrokers returns the ids that a folder's children are named for, in order.
func listBrokers(io *fenced, folder string) (ids []cluster.BrokerID, err error) {
	names, err := io.list(folder)
	for _, name := range names {
		if id, err := layout.ParseBrokerID(name); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

func readRecords(io *fenced) (map[cluster.BrokerID]meta.BrokerRecord, error) {
	ids, err := listBrokers(io, layout.BrokerRecords)
	if err != nil {
		return nil, err
	}
	nodes, err := io.read(xslices.Map(ids, layout.BrokerRecordPath)...)
	records := map[cluster.BrokerID]meta.BrokerRecord{}
	for i, node := range nodes {
		var damage error
		if records[ids[i]], damage = layout.DecodeBrokerRecord(node.Data); damage != nil {
			io.candidate.Logger.Warn("a broker's record is unreadable; taking the broker as restarted", "broker", ids[i], "error", damage)
		}
	}
	return records, err
}

func writeBrokers(io *fenced, call *meta.WriteBrokers) error {
	ids := slices.Sorted(maps.Keys(call.Records))
	data := xslices.Map(ids, func(id cluster.BrokerID) []byte { return layout.EncodeBrokerRecord(call.Records[id]) })
	if err := io.put(xslices.Map(ids, layout.BrokerRecordPath), data); err != nil {
		return err
	}
	return io.remove(removalsOf(slices.Concat(
		xslices.Map(slices.Concat(call.Returned, call.Forgotten), layout.RetiredPath), xslices.Map(call.Forgotten, layout.BrokerRecordPath))))
}

package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/delta"
)

// deltaServer applies the updates of a controller that knows [cluster.FeatureDeltas]. The fence
// lets one request at a time use it.
type deltaServer struct {
	replicas *replicaSet
	packer   *packer
	// parts holds the records of an update until it is applied.
	parts assembler
	// last is the latest message that was taken, and answer is what it got.
	last   partOf
	answer *cluster.DeltaResponse
}

// partOf names one message of an update.
type partOf struct {
	cluster.Control
	conn uint64
	part uint32
}

func (c *controlServer) delta(ctx context.Context, from cluster.Peer, req *cluster.DeltaRequest) (cluster.Response, error) {
	var resp *cluster.DeltaResponse
	err := c.fence.pass(ctx, from, req.Control, func() (err error) {
		resp, err = c.deltas.take(from, req)
		c.fence.locator.reroute()
		return err
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

func (d *deltaServer) take(from cluster.Peer, req *cluster.DeltaRequest) (*cluster.DeltaResponse, error) {
	in := delta.NewReader(req.Data)
	records := controlRequest{Control: req.Control, topics: d.packer.packRecords(in)}
	if err := in.Err(); err != nil {
		return nil, err
	}
	switch this := (partOf{req.Control, from.Conn, in.Part}); {
	case in.Part == 0:
		d.parts.begin()
	case this == d.last:
		return d.answer, nil
	case this != partOf{d.last.Control, d.last.conn, d.last.part + 1} || !d.parts.waiting():
		return nil, cluster.ErrBrokerNotAvailable.Errorf("part %d of an update has come without those before it", in.Part)
	}
	d.last = partOf{}
	whole, last, err := d.parts.add(from, records, in.More)
	resp := &cluster.DeltaResponse{}
	if last {
		var mismatch delta.Mismatch
		resp.Refused, mismatch = d.apply(whole, in)
		if resp.Data = mismatch.Encode(); resp.Data != nil {
			_, _, err = d.parts.add(from, whole, true)
		}
	}
	if err == nil {
		d.last, d.answer = partOf{req.Control, from.Conn, in.Part}, resp
	}
	return resp, err
}

// apply changes nothing if it returns a mismatch.
func (d *deltaServer) apply(whole controlRequest, end *delta.Reader) (refused []cluster.PartitionResult, mismatch delta.Mismatch) {
	whole.complete, whole.keepsQuarantined = end.Mode == delta.Complete, end.Mode != delta.Checked
	u := d.replicas.metadata.load().updateTopics(whole)
	if mismatch.Brokers = !u.changeBrokers(&end.Brokers); end.Mode == delta.Checked {
		mismatch.Held, mismatch.Topics = u.next.compare(end.Topics)
	}
	if mismatch.Brokers || mismatch.Topics {
		return nil, mismatch
	}
	self := d.replicas.self
	if end.Mode == delta.Checked {
		u.next.complete = true
		if !self.ControllerOnly {
			whole.topics = append(u.next.hostedBy(self.ID, whole.topics), whole.topics...)
		}
	}
	d.replicas.applyMetadata(u)
	// A checked state is laid over the metadata, but its roles are all that the node has.
	whole.complete = end.Mode != delta.Changes
	if slices.ContainsFunc(whole.topics, packedTopic.givesRoles) || whole.complete && !self.ControllerOnly {
		refused = d.replicas.applyRoles(whole)
	}
	return refused, mismatch
}

// packRecords packs the rest of a message, as packTopics does a request.
func (pk *packer) packRecords(in *delta.Reader) (all []packedTopic) {
	var scratch [pageSize]packed
	size := in.Left()
	for rec, ok := in.Next(); ok; rec, ok = in.Next() {
		t, next := packedTopic{name: rec.Name, id: rec.ID, kind: rec.Kind, roles: slices.Clone(rec.Roles)}, page(scratch[:0])
		for range rec.Partitions {
			p := pk.packNext(in)
			if len(next) > 0 && !samePage(next[len(next)-1].id, p.id) {
				t.pages, next = append(t.pages, slices.Clone(next)), next[:0]
			}
			next = append(next, p)
		}
		if len(next) > 0 {
			t.pages = append(t.pages, slices.Clone(next))
		}
		if all == nil { // The records of one message tend to be alike.
			all = make([]packedTopic, 0, size/(size-in.Left())+1)
		}
		all = append(all, t)
	}
	return all
}

// changeBrokers reports whether the change has led to the list that the controller has.
func (u *metadataUpdate) changeBrokers(change *delta.BrokerChange) bool {
	before := u.before
	if change.Whole {
		u.setBrokers(change.Set)
		u.next.brokersDigest = u.next.digestBrokers()
		return u.next.brokersDigest == change.Result
	}
	digest := before.digestBrokers()
	if u.next.brokers, u.next.brokersDigest = before.brokers, digest; digest == change.Result {
		return true
	}
	u.next.brokers = maps.Clone(before.brokers)
	remove := func(id cluster.BrokerID) {
		if old, listed := u.next.brokers[id]; listed {
			digest.Toggle(delta.BrokerDigest(&old.Broker))
			delete(u.next.brokers, id)
		}
	}
	for _, id := range change.Removed {
		remove(id)
	}
	for _, b := range change.Set {
		remove(b.ID)
		digest.Toggle(delta.BrokerDigest(&b))
		u.setBroker(b)
	}
	u.next.brokersDigest = digest
	return digest == change.Result
}

func (s *snapshot) digestBrokers() (digest delta.Digest) {
	if s.brokersDigest != digest {
		return s.brokersDigest
	}
	for _, b := range s.brokers {
		digest.Toggle(delta.BrokerDigest(&b.Broker))
	}
	return digest
}

// compare returns the digest of each topic, unless together they have the given one.
func (s *snapshot) compare(want delta.Digest) (held []delta.TopicDigest, differs bool) {
	held = make([]delta.TopicDigest, 0, s.topics.Len())
	var encoded []byte
	var view cluster.Partition
	for _, t := range s.topics.Scan {
		encoded = delta.AppendTopic(encoded[:0], t.name, t.id, t.pages.count())
		for p := range t.pages.all() {
			p.view(&view)
			// What was kept through a quarantine equals nothing that a controller sends.
			if encoded = delta.AppendPartition(encoded, &view); p.quarantined {
				encoded = append(encoded, 0)
			}
		}
		digest := delta.Sum(encoded)
		held = append(held, delta.TopicDigest{Name: t.name, Digest: digest})
		want.Toggle(digest)
	}
	if want == (delta.Digest{}) {
		return nil, false
	}
	return held, true
}

// hostedBy marks the partitions that have a replica on a broker, except in the topics for which
// records give its roles.
func (s *snapshot) hostedBy(id cluster.BrokerID, records []packedTopic) (hosted []packedTopic) {
	given := map[string]bool{}
	for _, t := range records {
		if t.givesRoles() {
			given[t.name] = true
		}
	}
	hosted = make([]packedTopic, 0, s.topics.Len()+len(records))
	for _, t := range s.topics.Scan {
		if given[t.name] {
			continue
		}
		var roles delta.Marks
		place := 0
		for p := range t.pages.all() {
			if slices.Contains(p.list(replicaList), id) {
				roles = roles.With(place)
			}
			place++
		}
		if roles != nil {
			hosted = append(hosted, packedTopic{name: t.name, id: t.id, pages: t.pages, roles: roles})
		}
	}
	return hosted
}

package embedetcd

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage"
)

const (
	compactCheck = 250 * time.Millisecond
	keepHistory  = time.Minute
	// History that has grown by this fraction of the quota is dropped at once.
	quotaFraction = 16
)

// compact drops old revisions until ctx ends. etcd's own compactor goes by time or by count
// alone, and a few thousand rewrites of one large node fill the quota long before either acts.
func compact(ctx context.Context, s *etcdserver.EtcdServer) {
	quota := s.Cfg.QuotaBackendBytes
	if quota <= 0 {
		quota = storage.DefaultQuotaBytes
	}
	var (
		floor     int64 // the least space in use since the last compaction
		compacted int64
		mark      = s.KV().Rev()
		marked    = time.Now()
	)
	tick := time.NewTicker(compactCheck)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		used := s.Backend().SizeInUse()
		floor = min(floor, used)
		upTo := mark
		switch {
		case used-floor > quota/quotaFraction:
			upTo = s.KV().Rev()
		case time.Since(marked) < keepHistory:
			continue
		}
		if upTo > compacted && s.Leader() == s.MemberID() {
			// A failure leaves more history for the next round to find.
			_, _ = s.Compact(ctx, &etcdserverpb.CompactionRequest{Revision: upTo, Physical: true})
			compacted = upTo
		}
		floor, mark, marked = s.Backend().SizeInUse(), s.KV().Rev(), time.Now()
	}
}

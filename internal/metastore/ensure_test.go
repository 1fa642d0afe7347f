package metastore

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/coord"
	"github.com/regent/regent/internal/layout"
)

func TestEnsureAgreesOnOneID(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		id, err := r.meta().ClusterID(r.Context())
		require.NoError(r, err)
		require.Empty(r, id)

		var rival string
		r.onNextCommit(func(commit func() ([]coord.Result, error)) ([]coord.Result, error) {
			rival, err = On(r.other).Ensure(r.Context(), rand.Reader)
			require.NoError(r, err)
			return commit()
		})
		id = r.ensure()
		require.Len(r, id, 22)
		require.Equal(r, rival, id)
		stored, err := r.meta().ClusterID(r.Context())
		require.NoError(r, err)
		require.Equal(r, id, stored)
		require.Equal(r, []string{"admin", "brokers", "cluster", "config", "consumers", "isr_change_notification",
			"latest_producer_id_block", "log_dir_event_notification", "regent"}, r.list("/"))
		require.Equal(r, `{"version":1}`, r.data(layout.Format))
	})
}

func TestEnsureCompletesKafkasTreeThoughRepliesAreLost(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.write(coord.Create("/cluster", nil), coord.Create(layout.ClusterID, []byte(`{"version":"1","id":"kafka"}`)), coord.Create(layout.ProducerIDBlock, []byte("kept")))
		for _, applied := range []bool{false, true} {
			require.NoError(r, r.other.DeleteTree(r.Context(), "/regent"))
			r.loseNextReply(applied)
			require.Equal(r, "kafka", r.ensure())
			require.Equal(r, []string{"brokers", "candidates", "epoch", "format", "retired"}, r.list("/regent"))
		}
		require.Equal(r, "kept", r.data(layout.ProducerIDBlock))
	})
}

func TestEnsureWritesNothingWhereItCannotRead(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		r.write(coord.Create("/regent", nil), coord.Create(layout.Format, []byte(`{"version":3}`)), coord.Create("/cluster", nil), coord.Create(layout.ClusterID, []byte("junk")))
		_, err := r.meta().Ensure(r.Context(), rand.Reader)
		require.ErrorIs(r, err, ErrNewerFormat)
		r.write(coord.Delete(layout.Format, 0))
		_, err = r.meta().Ensure(r.Context(), rand.Reader)
		require.ErrorContains(r, err, `/cluster/id: line 1, column 1: "junk" is not JSON`)
		require.Equal(r, []string{"cluster", "regent"}, r.list("/"))
	})
}

func TestNextBrokerIDNeverRepeats(t *testing.T) {
	onEveryStore(t, func(r *rig) {
		var drawn []cluster.BrokerID
		for i := range 3 {
			if i == 2 {
				r.loseNextReply(true)
			}
			id, err := r.meta().NextBrokerID(r.Context())
			require.NoError(r, err)
			drawn = append(drawn, id)
		}
		require.Equal(r, []cluster.BrokerID{1001, 1002, 1004}, drawn)
	})
}

func TestController(t *testing.T) {
	now := time.Now()
	plain := cluster.Endpoint{Listener: "PLAINTEXT", Protocol: "PLAINTEXT", Host: "h", Port: 9092}
	secure := cluster.Endpoint{Listener: "SSL", Protocol: "SSL", Host: "h", Port: 9093}
	onEveryStore(t, func(r *rig) {
		r.ensure()
		read := func(claim ...coord.Op) (cluster.Broker, error) {
			require.NoError(r, r.other.DeleteTree(r.Context(), layout.Controller))
			for _, op := range claim {
				r.write(op)
			}
			return r.meta().Controller(r.Context())
		}
		own := layout.EncodeClaim(layout.Claim{Broker: 1, Endpoints: []cluster.Endpoint{secure}}, now)
		kafkas := coord.CreateEphemeral(layout.Controller, layout.EncodeClaim(layout.Claim{Broker: 1}, now))
		for cause, claim := range map[string][]coord.Op{
			"nobody holds":         nil,
			"is not JSON":          {coord.CreateEphemeral(layout.Controller, []byte("junk"))},
			"KRaft":                {coord.Create(layout.Controller, layout.EncodeClaim(layout.Claim{KRaft: true}, now))},
			"not written by":       {coord.Create(layout.Controller, own)},
			"by an election":       {coord.CreateEphemeral(layout.Controller, own), coord.Set(layout.Controller, own, 0)},
			"it is not registered": {kafkas},
		} {
			_, err := read(claim...)
			require.ErrorIs(r, err, cluster.ErrNotController)
			require.ErrorContains(r, err, cause)
		}

		b, err := read(coord.CreateEphemeral(layout.Controller, own))
		require.NoError(r, err)
		require.Equal(r, cluster.Broker{ID: 1, Epoch: cluster.UnknownBrokerEpoch, Endpoints: []cluster.Endpoint{secure}}, b)
		for _, path := range []string{layout.CandidatePath(1), layout.BrokerPath(1)} {
			r.write(coord.CreateEphemeral(path, layout.EncodeBroker(cluster.Broker{Rack: path, Endpoints: []cluster.Endpoint{plain}}, now)))
			b, err = read(kafkas)
			require.NoError(r, err)
			require.Equal(r, path, b.Rack)
			require.Equal(r, []cluster.Endpoint{plain}, b.Endpoints)
		}
	})
}

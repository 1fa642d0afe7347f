package kafkawire

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAccessListsAndQuotasAreRefusedByName(t *testing.T) {
	const acls, quotas = "Regent has no access lists", "Regent has no client quotas"
	want := map[kmsg.Key]string{
		kmsg.DescribeACLs: acls, kmsg.CreateACLs: acls, kmsg.DeleteACLs: acls, kmsg.DescribeClientQuotas: quotas, kmsg.AlterClientQuotas: quotas,
	}
	answered := map[kmsg.Key]bool{}
	everyVersion(func(a api, req kmsg.Request) {
		if text, refused := want[a.key]; refused {
			reply, err := serveTape(t.Context(), frameOf(req))
			require.NoError(t, err)
			assert.Contains(t, string(reply), text, "%s v%d", a.key.Name(), req.GetVersion())
			answered[a.key] = true
		}
	})
	assert.Len(t, answered, len(want))
}

func TestNoReplicaIsListedInALogDirectory(t *testing.T) {
	resp := rawCall[*kmsg.DescribeLogDirsResponse](t, answering(nil, nil), &kmsg.DescribeLogDirsRequest{
		Version: 4, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	})
	assert.Zero(t, resp.ErrorCode)
	require.Len(t, resp.Dirs, 1)
	assert.Empty(t, resp.Dirs[0].Topics)
}

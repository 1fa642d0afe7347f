package kafkawire

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/regent/regent/cluster"
)

// A [cluster.DeltaRequest] borrows the frame of LeaderAndIsr, which has its epochs and the
// refusals of its answer. It lists no topics there, and puts its data in a tag.

func (c *call) delta(req *cluster.DeltaRequest) (cluster.Response, error) {
	out := &kmsg.LeaderAndISRRequest{
		Version: 7, ControllerID: int32(req.Controller), ControllerEpoch: int32(req.ControllerEpoch), BrokerEpoch: int64(req.BrokerEpoch),
	}
	out.UnknownTags.Set(tagDelta, req.Data)
	var in kmsg.LeaderAndISRResponse
	if err := c.roundTrip(out, &in); err != nil || in.ErrorCode != 0 {
		return nil, first(err, cluster.Code(in.ErrorCode))
	}
	data, found := tag(&in.UnknownTags, tagDelta)
	if !found {
		return nil, badTagError(tagDelta) // The peer has taken it for a request without roles.
	}
	resp := &cluster.DeltaResponse{Refused: refusalsOfRoles(in.Topics, nil)}
	resp.Data = append(resp.Data, data...)
	return resp, nil
}

func serveDelta(x *exchange, control cluster.Control, data []byte) kmsg.Response {
	resp := ask(x, &cluster.DeltaRequest{Control: control, Data: data})
	out := &kmsg.LeaderAndISRResponse{ErrorCode: codeOf(x.err), Topics: refusedRoles(resp.Refused)}
	out.UnknownTags.Set(tagDelta, resp.Data)
	return out
}

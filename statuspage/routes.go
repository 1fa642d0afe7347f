package statuspage

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// route answers from the nodes' metadata and not from a snapshot. So it hears of a failover at once,
// works while the store is down, and never has the whole cluster read.
func (a *api) route(r *http.Request, q query) (any, error) {
	seen, err := routeSeen(r, q)
	if err != nil {
		return nil, err
	}
	var now client.Route
	if q.after == "" {
		now, err = a.client.Route(r.Context(), seen.TopicPartition)
	} else {
		now, err = a.awaitRoute(r.Context(), q, seen)
	}
	switch {
	case errors.Is(err, cluster.ErrUnknownTopicOrPartition):
		return nil, notFound("%v", err)
	case errors.Is(err, cluster.ErrLeaderNotAvailable):
		return nil, refuse(http.StatusServiceUnavailable, "no_leader", "%v", err)
	case err != nil:
		return nil, err
	}
	return struct {
		route
		TopicID cluster.TopicID `json:"topic_id"`
	}{route{now.TopicPartition, now.Leader.ID, now.LeaderEpoch, now.Leader.ServiceAddress}, now.TopicID}, nil
}

// routeSeen returns what the request says of the route that its sender has.
func routeSeen(r *http.Request, q query) (seen client.Route, _ error) {
	seen.Topic = r.PathValue("topic")
	if err := cluster.ValidateTopicName(seen.Topic); err != nil {
		return seen, badRequest("%v", err)
	}
	partition, err := strconv.ParseUint(r.PathValue("partition"), 10, 31)
	if err != nil {
		return seen, badRequest("%.40q is not the number of a partition", r.PathValue("partition"))
	}
	epoch, err := strconv.ParseInt(q.after, 10, 32)
	if q.after != "" && err != nil {
		return seen, badRequest("after must be a leader epoch, not %.40q", q.after)
	}
	seen.Partition, seen.LeaderEpoch = cluster.PartitionID(partition), cluster.LeaderEpoch(epoch)
	if q.topicID != "" {
		if err := seen.TopicID.UnmarshalText([]byte(q.topicID)); err != nil {
			return seen, badRequest("%v", err)
		}
	}
	return seen, nil
}

// awaitRoute returns the first route that is newer than seen, or the one in force when the wait ends.
func (a *api) awaitRoute(ctx context.Context, q query, seen client.Route) (client.Route, error) {
	waiting, end, err := a.beginWait(ctx, q)
	if err != nil {
		return client.Route{}, err
	}
	defer end()
	now, err := a.client.AwaitRoute(waiting, seen)
	// A sender that named no topic id means the topic that has the name now.
	if err == nil && q.topicID == "" && now.LeaderEpoch <= seen.LeaderEpoch {
		seen.TopicID = now.TopicID
		now, err = a.client.AwaitRoute(waiting, seen)
	}
	if err != nil && waiting.Err() != nil {
		return a.client.Route(ctx, seen.TopicPartition)
	}
	return now, err
}

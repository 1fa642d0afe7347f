package statuspage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/regent/regent/client"
	"github.com/regent/regent/cluster"
)

// maxWaiting bounds the requests that wait for a change at one time.
const maxWaiting = 512

// api answers the requests under /v1/.
type api struct {
	reader *reader
	client *client.Client
	// waiting holds a token for each request that waits.
	waiting chan struct{}
}

func (a *api) register(mux *http.ServeMux) {
	mux.Handle("GET /v1/cluster", endpoint(a.cluster, "after", "wait"))
	mux.Handle("GET /v1/topics", endpoint(a.topics, "after", "wait", "offset", "limit", "q", "from"))
	mux.Handle("GET /v1/topics/{topic}", endpoint(a.topic, "after", "wait", "offset", "limit", "unhealthy"))
	mux.Handle("GET /v1/brokers/{id}", endpoint(a.broker, "after", "wait", "offset", "limit", "unhealthy"))
	mux.Handle("GET /v1/routes/{topic}/{partition}", endpoint(a.route, "after", "wait", "topic_id"))
}

// beginWait bounds a wait by its parameter, and the number of waits by maxWaiting.
func (a *api) beginWait(ctx context.Context, q query) (_ context.Context, end func(), _ error) {
	select {
	case a.waiting <- struct{}{}:
	default:
		return nil, nil, refuse(http.StatusTooManyRequests, "busy", "%d requests are waiting already", maxWaiting)
	}
	ctx, cancel := context.WithTimeout(ctx, q.wait)
	return ctx, func() { cancel(); <-a.waiting }, nil
}

// read returns a snapshot. If the query names a version, it first waits for another.
func (a *api) read(ctx context.Context, q query, versionOf func(*snapshot) string) (*snapshot, freshness, error) {
	r := a.reader.current(ctx)
	unchanged := func() bool { return q.after != "" && (r.snapshot == nil || versionOf(r.snapshot) == q.after) }
	if unchanged() {
		ctx, end, err := a.beginWait(ctx, q)
		if err != nil {
			return nil, freshness{}, err
		}
		defer end()
		for ctx.Err() == nil && unchanged() {
			r = a.reader.next(ctx, r)
		}
	}
	switch {
	case r.snapshot != nil:
		return r.snapshot, r.freshness(versionOf(r.snapshot), time.Now()), nil
	case errors.Is(r.err, client.ErrNoCluster):
		return nil, freshness{}, refuse(http.StatusServiceUnavailable, "no_cluster", "%v", r.err)
	case r.err != nil:
		return nil, freshness{}, r.err
	}
	return nil, freshness{}, refuse(http.StatusServiceUnavailable, "loading", "the first read of the cluster has not finished")
}

func clusterVersion(s *snapshot) string { return s.version }

func (a *api) cluster(r *http.Request, q query) (any, error) {
	s, fresh, err := a.read(r.Context(), q, clusterVersion)
	if err != nil {
		return nil, err
	}
	return struct {
		freshness
		*overview
	}{fresh, &s.overview}, nil
}

// topics lists the worst first, or in the order of their names if it is to start from one.
func (a *api) topics(r *http.Request, q query) (any, error) {
	s, fresh, err := a.read(r.Context(), q, clusterVersion)
	if err != nil {
		return nil, err
	}
	answer := struct {
		freshness
		paging
		Topics []topicSummary `json:"topics"`
	}{freshness: fresh, Topics: []topicSummary{}}
	all := s.byUrgency
	if q.from != "" {
		all = s.topics
	}
	for _, t := range all {
		if t.Name >= q.from && strings.Contains(strings.ToLower(t.Name), q.search) && answer.admit(q) {
			answer.Topics = append(answer.Topics, t.summary)
		}
	}
	return answer, nil
}

// partitionList is one part of a list of partitions.
type partitionList struct {
	paging
	Partitions []partitionView `json:"partitions"`
}

func (s *snapshot) list(q query, topics []*topic, match func(*cluster.Partition) bool) partitionList {
	list := partitionList{Partitions: []partitionView{}}
	for _, t := range topics {
		for i, st := range t.states {
			if (!q.unhealthy || st != healthy) && match(&t.Partitions[i]) && list.admit(q) {
				list.Partitions = append(list.Partitions, t.view(i, s.brokersByID))
			}
		}
	}
	return list
}

func (a *api) topic(r *http.Request, q query) (any, error) {
	name := r.PathValue("topic")
	s, fresh, err := a.read(r.Context(), q, func(s *snapshot) string {
		if t := s.topicsByName[name]; t != nil {
			return t.version
		}
		return ""
	})
	if err != nil {
		return nil, err
	}
	t := s.topicsByName[name]
	if t == nil {
		return nil, notFound("there is no topic %.250q", name)
	}
	settings := cluster.Settings{}
	maps.Copy(settings, t.Settings)
	return struct {
		freshness
		topicSummary
		Settings cluster.Settings `json:"settings"`
		Withheld []string         `json:"withheld"`
		Cells    []mapCell        `json:"cells"`
		notes
		partitionList
	}{
		fresh, t.summary, settings, append([]string{}, t.Withheld...), mapOf([]*topic{t})[0].Cells,
		s.where(func(n cluster.Note) bool { return n.Topic == name }),
		s.list(q, []*topic{t}, func(*cluster.Partition) bool { return true }),
	}, nil
}

func (a *api) broker(r *http.Request, q query) (any, error) {
	number, err := strconv.ParseUint(r.PathValue("id"), 10, 31)
	if err != nil {
		return nil, badRequest("%.40q is not a broker's id", r.PathValue("id"))
	}
	s, fresh, err := a.read(r.Context(), q, clusterVersion)
	if err != nil {
		return nil, err
	}
	id := cluster.BrokerID(number)
	if s.brokersByID[id] == nil {
		return nil, notFound("there is no broker %d", id)
	}
	subject := fmt.Sprintf("broker %d", id)
	return struct {
		freshness
		*brokerView
		notes
		partitionList
	}{
		fresh, s.brokersByID[id], s.where(func(n cluster.Note) bool { return n.Subject == subject }),
		s.list(q, s.byUrgency, func(p *cluster.Partition) bool { return slices.Contains(p.Replicas, id) }),
	}, nil
}

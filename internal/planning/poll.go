package planning

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
)

const (
	pollsInFlight = 32
	// callTimeout bounds how long a broker that has just frozen can hold up a repair.
	callTimeout = 3 * time.Second
	// One request names topics until it has so many, or they have so many replicas on the broker.
	topicsPerCall, replicasPerCall = 1000, 20_000
)

type poller struct {
	self      cluster.Broker
	transport cluster.Transport
}

// answer is all that one broker has said.
type answer struct {
	broker cluster.BrokerID
	cluster.LoadResponse
	err error
}

// poll asks each live broker that has replicas, and knows the request.
func (p poller) poll(ctx context.Context, survey *core.Survey) []answer {
	requests := requestsOf(survey)
	asked := slices.DeleteFunc(slices.Clone(survey.Brokers), func(b core.SurveyedBroker) bool {
		return !b.Live || len(requests[b.ID]) == 0 || !b.Has(cluster.FeatureBalancer) || !p.self.Has(cluster.FeatureBalancer)
	})
	answers := make([]answer, len(asked))
	var polls errgroup.Group
	polls.SetLimit(pollsInFlight)
	for i, b := range asked {
		polls.Go(func() error {
			answers[i].broker = b.ID
			answers[i].LoadResponse, answers[i].err = p.ask(ctx, b.Broker, requests[b.ID])
			return nil
		})
	}
	_ = polls.Wait() // Each answer has its own error.
	return answers
}

type request struct {
	topics   []string
	replicas int
}

func requestsOf(survey *core.Survey) map[cluster.BrokerID][]*request {
	requests := map[cluster.BrokerID][]*request{}
	for _, t := range survey.Topics {
		held := map[cluster.BrokerID]int{}
		for _, p := range t.Partitions {
			for _, id := range p.Replicas {
				held[id]++
			}
		}
		for id, replicas := range held {
			n := len(requests[id])
			if n == 0 || len(requests[id][n-1].topics) == topicsPerCall || requests[id][n-1].replicas >= replicasPerCall {
				requests[id], n = append(requests[id], &request{}), n+1
			}
			last := requests[id][n-1]
			last.topics, last.replicas = append(last.topics, t.Name), last.replicas+replicas
		}
	}
	return requests
}

func (p poller) ask(ctx context.Context, b cluster.Broker, requests []*request) (all cluster.LoadResponse, err error) {
	endpoint, _ := b.Endpoint(p.self.Endpoints[0].Listener)
	dialing, cancel := context.WithTimeout(ctx, callTimeout)
	conn, err := p.transport.Dial(dialing, endpoint.Address())
	if cancel(); err != nil {
		return all, err
	}
	defer func() { _ = conn.Close() }() // Nothing more is expected of it.
	for _, r := range requests {
		calling, cancel := context.WithTimeout(ctx, callTimeout)
		resp, err := cluster.Call(calling, conn, &cluster.LoadRequest{Topics: r.topics})
		if cancel(); err != nil {
			return cluster.LoadResponse{}, err
		}
		all.Replicas, all.Age = append(all.Replicas, resp.Replicas...), resp.Age
	}
	return all, nil
}

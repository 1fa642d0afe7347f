package planning

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/core"
)

const (
	// smoothing is about how many polls a load is averaged over.
	smoothing = 20
	// firstPolls is how many polls it takes before loads are trusted.
	firstPolls = 3
	// staleAfter is how long a service may report nothing before its loads are not trusted.
	staleAfter = 5 * time.Minute
)

type partitionKey struct {
	topic     cluster.TopicID
	partition cluster.PartitionID
}

// loads has each partition's smoothed load. It is kept by partition, and not by replica, so that
// it outlasts a move.
type loads struct {
	// dimensions is sorted, and has those of the latest poll.
	dimensions []string
	partitions map[partitionKey]*partitionLoad
	polls      int
	// doubt says why the loads are not to be balanced by, or is empty.
	doubt string
}

type partitionLoad struct{ replica, leader average }

// average is the mean of the first samples, and then an exponential moving one.
type average struct {
	values  []float64
	samples int
	// latest is the greatest that the replicas have reported in the present poll. One that is
	// still catching up would pull a mean down.
	latest []float64
}

func (a *average) note(dimensions []string, load cluster.Load) {
	if a.latest == nil {
		a.latest = make([]float64, len(dimensions))
	}
	for d, name := range dimensions {
		a.latest[d] = max(a.latest[d], load[name])
	}
}

func (a *average) advance() {
	if a.latest == nil {
		return
	}
	if a.samples = min(a.samples+1, smoothing); a.values == nil {
		a.values = a.latest
	}
	for d, now := range a.latest {
		a.values[d] += (now - a.values[d]) / float64(a.samples)
	}
	a.latest = nil
}

// take takes in one poll. A change of the dimensions starts the smoothing afresh.
func (l *loads) take(survey *core.Survey, answers []answer) {
	doubt := discardBad(answers)
	if now := dimensionsOf(answers); !slices.Equal(now, l.dimensions) && (doubt == "" || l.polls == 0) {
		*l = loads{dimensions: now}
	}
	kept, total := make(map[partitionKey]*partitionLoad, len(l.partitions)), 0
	for _, a := range answers {
		for _, r := range a.Replicas {
			key := partitionKey{r.TopicID, r.Partition}
			if kept[key] == nil {
				if kept[key] = l.partitions[key]; kept[key] == nil {
					kept[key] = &partitionLoad{}
				}
			}
			if kept[key].replica.note(l.dimensions, r.Load); r.Leads {
				kept[key].leader.note(l.dimensions, r.LeaderLoad)
			}
		}
	}
	reported := 0
	for _, t := range survey.Topics {
		for _, p := range t.Partitions {
			key := partitionKey{t.ID, p.ID}
			if !t.SingleOwner { // No brake applies to shards.
				if total++; kept[key] != nil {
					reported++
				}
			}
			if kept[key] == nil && l.partitions[key] != nil {
				kept[key] = l.partitions[key]
			}
		}
	}
	for _, p := range kept {
		p.replica.advance()
		p.leader.advance()
	}
	switch l.partitions, l.polls = kept, l.polls+1; {
	case doubt != "":
	case l.polls < firstPolls:
		doubt = "the loads have not been collected for long enough"
	case len(l.dimensions) > 0 && 2*reported < total:
		doubt = "most partitions have no reported load"
	}
	l.doubt = doubt
}

// discardBad empties the answers that cannot be used, and says what was wrong with the first.
func discardBad(answers []answer) (doubt string) {
	for i, a := range slices.Backward(answers) {
		err := a.err
		for _, r := range a.Replicas {
			err = cmp.Or(err, r.Load.Validate(), r.LeaderLoad.Validate())
		}
		if err == nil && a.Age > staleAfter {
			err = fmt.Errorf("its service has reported none for over %v", staleAfter)
		}
		if err != nil {
			answers[i].Replicas, doubt = nil, fmt.Sprintf("the loads of broker %d are stale: %v", a.broker, err)
		}
	}
	return doubt
}

func dimensionsOf(answers []answer) []string {
	names := map[string]bool{}
	for _, a := range answers {
		for _, r := range a.Replicas {
			for _, load := range []cluster.Load{r.Load, r.LeaderLoad} {
				for name := range load {
					names[name] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))[:min(len(names), cluster.MaxDimensions)]
}

// typical returns the mean loads, which stand in for those that are not known.
func (l *loads) typical(survey *core.Survey) (replica, leader []float64) {
	mean := func(of func(*partitionLoad) []float64) (sum []float64) {
		sum, n := make([]float64, len(l.dimensions)), 0.0
		for _, t := range survey.Topics {
			for _, p := range t.Partitions {
				if known := l.partitions[partitionKey{t.ID, p.ID}]; known != nil && !t.SingleOwner && of(known) != nil {
					n++
					for d, value := range of(known) {
						sum[d] += (value - sum[d]) / n
					}
				}
			}
		}
		return sum
	}
	return mean(func(p *partitionLoad) []float64 { return p.replica.values }), mean(func(p *partitionLoad) []float64 { return p.leader.values })
}

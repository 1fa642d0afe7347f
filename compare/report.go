package compare

import (
	"runtime/debug"
	"slices"
	"time"

	"github.com/regent/regent/cluster"
	"github.com/regent/regent/internal/measure"
)

// Report is the outcome of a study. It marshals to JSON, with times in nanoseconds.
type Report struct {
	Started time.Time `json:"started"`
	// Program and Hardware describe what ran the study, which the stores' servers may not share.
	Program  string `json:"program"`
	Hardware string `json:"hardware"`
	// Command, if the caller sets it, is shown as the way to repeat the study.
	Command  string      `json:"command,omitempty"`
	Settings Settings    `json:"settings"`
	Stores   []StoreInfo `json:"stores"`
	// Incomplete says why the study stopped early, if it did.
	Incomplete string   `json:"incomplete,omitempty"`
	Results    []Result `json:"results"`

	about map[string]string
}

// Settings are the fields of [Config] that repeat a study, with the defaults filled in.
type Settings struct {
	Workloads         []string       `json:"workloads"`
	Sizes             []int          `json:"sizes"`
	Brokers           int            `json:"brokers"`
	ReplicationFactor int            `json:"replication_factor"`
	Repetitions       int            `json:"repetitions"`
	Seed              uint64         `json:"seed,string"`
	Policy            string         `json:"policy"`
	Batch             int            `json:"batch"`
	Delay             time.Duration  `json:"delay_ns"`
	SessionTimeout    time.Duration  `json:"session_timeout_ns"`
	Layout            cluster.Layout `json:"layout"`
}

// StoreInfo is what a store says of itself.
type StoreInfo struct {
	Name   string `json:"name"`
	Server string `json:"server"`
	// MaxOps and MaxBytes bound one transaction.
	MaxOps   int `json:"max_ops"`
	MaxBytes int `json:"max_bytes"`
	// SessionTimeout is what it grants when asked for the study's.
	SessionTimeout time.Duration `json:"session_timeout_ns"`
}

// Sample is one measurement.
type Sample struct {
	// Repetition numbers the run that took it, from 1.
	Repetition int           `json:"repetition"`
	Time       time.Duration `json:"time_ns"`
	Usage
}

// Result sums up one workload at one size on one store.
type Result struct {
	Workload string `json:"workload"`
	Size     int    `json:"size,omitempty"`
	Store    string `json:"store"`
	// Median is that of the runs' medians. The true one lies between Low and High with
	// the given Confidence, which is 0.95 or more from six runs on. Samples of one run
	// share its circumstances, so they do not narrow the interval.
	Median     time.Duration `json:"median_ns"`
	Low        time.Duration `json:"low_ns"`
	High       time.Duration `json:"high_ns"`
	Confidence float64       `json:"confidence"`
	// P99 is that of all samples, and zero with fewer than 100.
	P99 time.Duration `json:"p99_ns,omitempty"`
	// Usage has the median of each count.
	Usage   Usage    `json:"usage"`
	Samples []Sample `json:"samples"`
}

func newReport(o Config) *Report {
	r := &Report{Started: time.Now().UTC().Truncate(time.Second), Program: "unknown", Hardware: measure.Hardware(), about: map[string]string{}, Settings: Settings{
		Sizes: slices.Clone(o.Sizes), Brokers: o.Brokers, ReplicationFactor: o.ReplicationFactor, Repetitions: o.Repetitions,
		Seed: o.Seed, Policy: o.Policy.Name, Batch: o.Batch, Delay: o.Delay, SessionTimeout: o.SessionTimeout, Layout: o.Layout,
	}}
	for _, w := range o.Workloads {
		r.Settings.Workloads, r.about[w.Name] = append(r.Settings.Workloads, w.Name), w.About
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		r.Program = build.Path + " " + build.Main.Version
		if slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
			r.Program += ", with the race detector"
		}
	}
	return r
}

func (r *Report) summarize() {
	r.Results = slices.DeleteFunc(r.Results, func(x Result) bool { return len(x.Samples) == 0 })
	for i := range r.Results {
		r.Results[i].summarize()
	}
}

func (x *Result) summarize() {
	var all, medians []float64
	runs := map[int][]float64{}
	for _, s := range x.Samples {
		all, runs[s.Repetition] = append(all, float64(s.Time)), append(runs[s.Repetition], float64(s.Time))
	}
	for _, run := range runs {
		medians = append(medians, measure.Median(run))
	}
	low, high, confidence := measure.Interval(medians)
	x.Median, x.Low, x.High, x.Confidence = time.Duration(measure.Median(medians)), time.Duration(low), time.Duration(high), confidence
	if p99, ok := measure.P99(all); ok {
		x.P99 = time.Duration(p99)
	}
	for i, field := range x.Usage.fields() {
		counts := make([]float64, len(x.Samples))
		for j := range counts {
			counts[j] = float64(*x.Samples[j].fields()[i])
		}
		*field = int64(measure.Median(counts))
	}
}

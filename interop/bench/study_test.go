//go:build interop

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/regent/regent/internal/measure"
)

// timed lists the workloads in the order of the tables.
var timed = []work{death, shutdown, preferred, creation, takeover, rejoin}

var titles = map[work]string{
	death:       "A broker dies",
	shutdown:    "Controlled shutdown",
	preferred:   "Preferred election",
	creation:    "Creating the partitions",
	takeover:    "Controller and broker die",
	rejoin:      "A broker rejoins its ISRs",
	oneChange:   "Electing one leader",
	heap:        "Controller's memory",
	standbyHeap: "Standby's memory",
	idle:        "Idle CPU, controller",
	idleBrokers: "Idle CPU, five brokers",

	brokerKilled:     "A broker is killed",
	controllerKilled: "The controller is killed",
	brokerFrozen:     "A broker is frozen",
	controllerFrozen: "The controller is frozen",
	gapAtBroker:      "Gap in writes, a broker is killed",
	gapAtController:  "Gap in writes, the controller is killed",
}

// study gathers the samples of one part, and its table.
type study struct {
	Title  string    `json:"title"`
	Notes  []string  `json:"notes"`
	Series []*series `json:"series"`

	t     testing.TB
	name  string
	began time.Time
	table [][]string
}

type series struct {
	Subject string    `json:"subject"`
	Size    int       `json:"partitions"`
	Work    work      `json:"work"`
	Samples []float64 `json:"samples"`
}

type entrant struct {
	name string
	subject
}

func newStudy(t testing.TB, name, title string) *study {
	s := &study{t: t, name: name, Title: title, began: time.Now()}
	s.note("%d replicas on %d brokers, in topics of %d unless noted. Each figure is a median, with the least and the most.", replicaCount, brokerCount, topicSize)
	s.note("%s.", measure.Hardware())
	require.NoError(t, os.MkdirAll(*outDir, 0o755))
	return s
}

func (s *study) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func (s *study) warm(size int, all ...entrant) {
	for i := range *warmUps {
		for _, e := range all {
			s.cycle(e, fmt.Sprint("warm-up ", i+1), run{size: min(size, *warmSize), record: func(work, float64) {}})
		}
	}
}

// measure has the sizes and the entrants take turns, so that a drift of the machine hits
// all alike. Each run is like the given one.
func (s *study) measure(sizes []int, runs int, like run, all ...entrant) {
	all = slices.Clone(all)
	for i := range runs {
		for _, size := range sizes {
			for _, e := range all {
				c := like
				c.size, c.record = size, func(w work, v float64) { s.add(e.name, size, w, v) }
				if *profiling && strings.HasPrefix(e.name, "Regent") {
					c.profile = filepath.Join(*outDir, fmt.Sprintf("%s-%d-*-%d", strings.ReplaceAll(e.name, " ", "-"), size, i+1))
				}
				s.cycle(e, fmt.Sprintf("run %d of %d", i+1, runs), c)
			}
		}
		slices.Reverse(all) // so that none always follows the same other
	}
}

func (s *study) add(subject string, size int, w work, v float64) {
	found := s.find(subject, size, w)
	if found == nil {
		found = &series{Subject: subject, Size: size, Work: w}
		s.Series = append(s.Series, found)
	}
	found.Samples = append(found.Samples, v)
}

// cycle runs one, and shows its samples as they come.
func (s *study) cycle(e entrant, label string, c run) {
	fmt.Fprintf(os.Stderr, "[%4.0f s] %s, %s partitions, %s:", time.Since(s.began).Seconds(), e.name, measure.Count(c.size), label)
	defer fmt.Fprintln(os.Stderr)
	record := c.record
	c.record = func(w work, v float64) {
		if record(w, v); w != oneChange && w != isrChange {
			fmt.Fprintf(os.Stderr, " %s %s;", w, w.format(v))
		}
	}
	e.cycle(c)
}

func (s *study) find(subject string, size int, w work) *series {
	for _, x := range s.Series {
		if x.Subject == subject && x.Size == size && x.Work == w {
			return x
		}
	}
	return nil
}

func (w work) format(v float64) string {
	switch {
	case strings.HasSuffix(string(w), "-bytes"):
		return measure.Bytes(v)
	case strings.HasSuffix(string(w), "-cores"):
		return fmt.Sprintf("%.1f%%", 100*v)
	}
	return measure.Seconds(v)
}

func (x *series) median() float64        { return measure.Median(x.Samples) }
func (x *series) over(y *series) float64 { return x.median() / y.median() }
func ratio(x, y *series) string          { return measure.Digits(x.over(y)) + "×" }

func (x *series) String() string {
	if len(x.Samples) == 1 {
		return x.Work.format(x.median())
	}
	return fmt.Sprintf("%s (%s to %s)", x.Work.format(x.median()), x.Work.format(slices.Min(x.Samples)), x.Work.format(slices.Max(x.Samples)))
}

func verdict(target string, met bool) string {
	if met {
		return target + ": met"
	}
	return target + ": MISSED"
}

func (s *study) row(cells ...any) {
	var texts []string
	for _, cell := range cells {
		texts = append(texts, fmt.Sprint(cell))
	}
	s.table = append(s.table, texts)
}

// markdown is aligned, so that it reads as well in a terminal.
func (s *study) markdown() string {
	widths := make([]int, len(s.table[0]))
	for _, row := range s.table {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var rule []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "## %s\n\n", s.Title)
	for _, row := range slices.Insert(slices.Clone(s.table), 1, rule) {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %-*s ", widths[i], cell)
		}
		text.WriteString("|\n")
	}
	return text.String() + "\n" + strings.Join(s.Notes, "\n") + "\n"
}

func (s *study) publish() {
	var rows []measure.Row
	plotted := slices.Concat(timed, []work{oneChange, brokerKilled, controllerKilled, brokerFrozen, controllerFrozen})
	sweep := slices.ContainsFunc(s.Series, func(x *series) bool { return slices.Contains(plotted, x.Work) && x.Size != s.Series[0].Size })
	for _, w := range plotted {
		for _, x := range s.Series {
			if row := (measure.Row{Group: titles[w], Series: x.Subject, Samples: x.Samples, Median: x.median()}); x.Work == w {
				if sweep {
					row.Series = strings.TrimPrefix(x.Subject, "Regent on ") + ", " + measure.Count(x.Size)
				}
				rows = append(rows, row)
			}
		}
	}
	samples, err := json.MarshalIndent(s, "", " ")
	require.NoError(s.t, err)
	fmt.Printf("\n%s\n", s.markdown())
	files := map[string]string{".md": s.markdown(), ".json": string(samples) + "\n"}
	if len(rows) > 0 {
		files[".svg"] = measure.Plot(s.Title, rows)
	}
	for ending, content := range files {
		require.NoError(s.t, os.WriteFile(filepath.Join(*outDir, s.name+ending), []byte(content), 0o644))
	}
}

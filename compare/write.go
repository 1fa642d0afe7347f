package compare

import (
	_ "embed" // for the page
	"encoding/csv"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/regent/regent/internal/measure"
)

var columns = []string{"Partitions", "Store", "Median", "Ratio", "Interval", "p99", "Samples", "Txns", "Ops", "Written", "Reads", "Nodes", "Read"}

// cells returns a result's line of a table, under columns.
func (r *Report) cells(x Result) []string {
	show := func(d time.Duration) string { return measure.Seconds(d.Seconds()) }
	count := func(n int64) string { return measure.Count(int(n)) }
	size, ratio, interval, p99 := "-", "-", "-", "-"
	if x.Size > 0 {
		size = measure.Count(x.Size)
	}
	for _, first := range r.Results {
		if first.Workload == x.Workload && first.Size == x.Size && first.Store == r.Stores[0].Name && first.Median > 0 {
			times := float64(x.Median) / float64(first.Median)
			if ratio = measure.Digits(times); times < 0.1 {
				ratio = strconv.FormatFloat(times, 'f', 4, 64)
			}
		}
	}
	if x.Confidence > 0 {
		interval = fmt.Sprintf("%s to %s (%.0f%%)", show(x.Low), show(x.High), math.Floor(100*x.Confidence+1e-9))
	}
	if x.P99 > 0 {
		p99 = show(x.P99)
	}
	u := x.Usage
	return []string{
		size, x.Store, show(x.Median), ratio, interval, p99, measure.Count(len(x.Samples)),
		count(u.Transactions), count(u.Ops), measure.Bytes(float64(u.BytesWritten)), count(u.Reads), count(u.NodesRead), measure.Bytes(float64(u.BytesRead)),
	}
}

type fact struct{ Name, Text string }

// facts returns the circumstances of the study, warnings first.
func (r *Report) facts() (facts []fact) {
	add := func(name, format string, args ...any) {
		facts = append(facts, fact{name, fmt.Sprintf(format, args...)})
	}
	s := r.Settings
	if r.Incomplete != "" {
		cause, _, _ := strings.Cut(r.Incomplete, "\n")
		add("Incomplete", "%s", cause)
	}
	if slices.Contains(s.Workloads, "expiry") && slices.ContainsFunc(r.Stores, func(x StoreInfo) bool { return x.SessionTimeout != r.Stores[0].SessionTimeout }) {
		add("Caution", "the stores granted different session timeouts, so their times for an expiry do not compare")
	}
	for _, x := range r.Stores {
		add("Store", "%s: %s; %d operations or %s a transaction; session timeout %v", x.Name, x.Server, x.MaxOps, measure.Bytes(float64(x.MaxBytes)), x.SessionTimeout)
	}
	batch := "as large as the store takes"
	if s.Batch > 0 {
		batch = fmt.Sprint("of ", s.Batch)
	}
	add("Settings", "%d brokers, %d replicas, policy %s, layout %s, batches %s, delay %v, repetitions %d, seed %d", s.Brokers, s.ReplicationFactor, s.Policy, s.Layout, batch, s.Delay, s.Repetitions, s.Seed)
	add("Machine", "%s", r.Hardware)
	add("Program", "%s, started %s", r.Program, r.Started.Format(time.RFC3339))
	if r.Command != "" {
		add("Repeat", "%s", r.Command)
	}
	return facts
}

// printable spells out what would act on a terminal or break a line.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// WriteTable writes the results and the circumstances as plain text.
func (r *Report) WriteTable(w io.Writer) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(first string, cells ...string) {
		fmt.Fprint(table, printable(first))
		for _, cell := range cells {
			fmt.Fprint(table, "\t", printable(cell))
		}
		fmt.Fprintln(table)
	}
	line("WORKLOAD", strings.Fields(strings.ToUpper(strings.Join(columns, " ")))...)
	for _, x := range r.Results {
		line(x.Workload, r.cells(x)...)
	}
	line("")
	for _, f := range r.facts() {
		line(f.Name+":", f.Text)
	}
	_ = table.Flush() // a builder takes everything
	_, err := io.WriteString(w, text.String())
	return err
}

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	return encoder.Encode(r)
}

// WriteCSV writes a line for each sample, with the study's settings on every line. Text
// that a spreadsheet would run as a formula gets an apostrophe in front.
func (r *Report) WriteCSV(w io.Writer) error {
	out := csv.NewWriter(w)
	_ = out.Write(strings.Fields(`workload partitions store repetition seconds reads nodes_read bytes_read transactions ops bytes_written
		server brokers replication_factor repetitions seed policy batch delay_seconds session_timeout_seconds layout`)) // Error has every failure
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 9, 64) }
	servers, o := map[string]string{}, r.Settings
	for _, s := range r.Stores {
		servers[s.Name] = s.Server
	}
	for _, x := range r.Results {
		for _, s := range x.Samples {
			var record []string
			for _, cell := range []any{
				inert(x.Workload), x.Size, inert(x.Store), s.Repetition, seconds(s.Time), s.Reads, s.NodesRead, s.BytesRead, s.Transactions, s.Ops, s.BytesWritten,
				inert(servers[x.Store]), o.Brokers, o.ReplicationFactor, o.Repetitions, o.Seed, inert(o.Policy), o.Batch, seconds(o.Delay), seconds(o.SessionTimeout), inert(string(o.Layout)),
			} {
				record = append(record, fmt.Sprint(cell))
			}
			_ = out.Write(record)
		}
	}
	out.Flush()
	return out.Error()
}

func inert(text string) string {
	if text = printable(text); strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

//go:embed page.html
var page string

// WriteHTML writes one page with a plot and a table for each workload. It has no script,
// and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	type section struct {
		Name, About string
		Plot        template.HTML
		Rows        [][]string
	}
	var sections []section
	for _, name := range r.Settings.Workloads {
		s := section{Name: name, About: r.about[name]}
		var rows []measure.Row
		for _, x := range r.Results {
			if x.Workload != name {
				continue
			}
			row := measure.Row{Series: x.Store, Median: x.Median.Seconds()}
			if x.Size > 0 {
				row.Group = strings.TrimPrefix(title("", x.Size), ", ")
			}
			for _, sample := range x.Samples {
				row.Samples = append(row.Samples, sample.Time.Seconds())
			}
			rows, s.Rows = append(rows, row), append(s.Rows, r.cells(x))
		}
		if len(rows) > 0 {
			s.Plot = template.HTML(measure.Plot("Time of each sample", rows)) // Plot escapes its labels
			sections = append(sections, s)
		}
	}
	t, err := template.New("page").Parse(page)
	if err != nil {
		return err
	}
	return t.Execute(w, map[string]any{"Facts": r.facts(), "Columns": columns, "Sections": sections})
}

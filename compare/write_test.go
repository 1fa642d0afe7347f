package compare

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const hostile = "=1+1,\"<script>\x1b\n"

// sampleReport has six runs of 1 to 6 ms on one store, and of twice that on another.
func sampleReport() *Report {
	r := newReport(Config{Workloads: []Workload{{Name: "w" + hostile, About: hostile}}, Policy: Policy{Name: hostile}, Seed: 1<<64 - 1}.withDefaults())
	r.Command, r.Incomplete = hostile, hostile
	for i, name := range []string{"plain", hostile} {
		r.Stores = append(r.Stores, StoreInfo{Name: name, Server: name})
		result := Result{Workload: "w" + hostile, Size: 1000, Store: name}
		for run := 1; run <= 6; run++ {
			result.Samples = append(result.Samples, Sample{run, time.Duration(run*(i+1)) * time.Millisecond, Usage{Transactions: 2, BytesWritten: 1500}})
		}
		r.Results = append(r.Results, result)
	}
	r.summarize()
	return r
}

func written(t *testing.T, write func(io.Writer) error) string {
	var out strings.Builder
	require.NoError(t, write(&out))
	return out.String()
}

func TestTable(t *testing.T) {
	text := written(t, sampleReport().WriteTable)
	assert.Regexp(t, `1,000 +plain +3.50 ms +1.00 +1.00 ms to 6.00 ms \(96%\) +- +6 +2 +0 +1.50 kB`, text)
	assert.Regexp(t, `<script>\\x1b\\n +7.00 ms +2.00 `, text)
	assert.NotContains(t, text, "\x1b")
}

func TestJSONHasEverySampleAndSetting(t *testing.T) {
	want, got := sampleReport(), &Report{}
	require.NoError(t, json.Unmarshal([]byte(written(t, want.WriteJSON)), got))
	want.about = nil
	assert.Equal(t, want, got)
}

func TestCSVHasEverySampleAndNoFormula(t *testing.T) {
	records, err := csv.NewReader(strings.NewReader(written(t, sampleReport().WriteCSV))).ReadAll()
	require.NoError(t, err)
	require.Len(t, records, 1+12)
	last := map[string]string{}
	for i, name := range records[0] {
		last[name] = records[12][i]
	}
	const text = `'=1+1,"<script>\x1b\n`
	assert.Subset(t, last, map[string]string{
		"store": text, "server": text, "policy": text, "repetition": "6", "seconds": "0.012000000", "bytes_written": "1500", "seed": "18446744073709551615",
	})
}

func TestPageStandsAloneAndKeepsTextAsText(t *testing.T) {
	page := written(t, sampleReport().WriteHTML)
	assert.Equal(t, 12, strings.Count(page, "<circle"))
	assert.Contains(t, page, "&lt;script&gt;")
	assert.NotRegexp(t, `<script|src=|href="[^#]|url\(`, page)
}

func TestSamplesOfOneRunDoNotNarrowTheInterval(t *testing.T) {
	var r Result
	for i := range 100 {
		r.Samples = append(r.Samples, Sample{Repetition: 1 + i/50, Time: time.Duration(2 * i)})
	}
	r.summarize()
	assert.Equal(t, []time.Duration{49, 99, 149, 196}, []time.Duration{r.Low, r.Median, r.High, r.P99})
	assert.InDelta(t, 0.5, r.Confidence, 1e-9)
}

package measure

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
)

// Median returns the middle of the samples, of which there must be one at least.
func Median(samples []float64) float64 {
	s := slices.Sorted(slices.Values(samples))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

// P99 returns the 99th percentile by nearest rank. It takes 100 samples.
func P99(samples []float64) (value float64, ok bool) {
	if len(samples) < 100 {
		return 0, false
	}
	return slices.Sorted(slices.Values(samples))[(99*len(samples)+99)/100-1], true
}

// Interval returns two of the samples between which the true median lies, and how
// sure that is. They are the nearest that give 95%, or else the extremes. It assumes
// independent samples, and nothing of their distribution.
func Interval(samples []float64) (low, high, confidence float64) {
	s, n := slices.Sorted(slices.Values(samples)), float64(len(samples))
	exactly := func(k float64) float64 { // the chance that k samples lie below the median
		all, _ := math.Lgamma(n + 1)
		below, _ := math.Lgamma(k + 1)
		above, _ := math.Lgamma(n - k + 1)
		return math.Exp(all - below - above - n*math.Ln2)
	}
	k, miss := 0, 2*exactly(0)
	for next := miss + 2*exactly(1); next <= 0.05; next = miss + 2*exactly(float64(k+1)) {
		k, miss = k+1, next
	}
	return s[k], s[len(s)-1-k], max(0, 1-miss)
}

// Digits writes a number to three digits, or to all before the point.
func Digits(v float64) string {
	places := 0
	for limit := 99.95; places < 2 && math.Abs(v) < limit; limit /= 10 {
		places++
	}
	return strconv.FormatFloat(v, 'f', places, 64)
}

// Seconds writes a time in the unit that suits it.
func Seconds(v float64) string {
	switch {
	case v >= 0.9995:
		return Digits(v) + " s"
	case v >= 0.9995e-3:
		return Digits(v*1e3) + " ms"
	}
	return Digits(v*1e6) + " µs"
}

// Bytes writes a size in the decimal unit that suits it.
func Bytes(v float64) string {
	switch {
	case v >= 0.9995e6:
		return Digits(v/1e6) + " MB"
	case v >= 999.5:
		return Digits(v/1e3) + " kB"
	}
	return fmt.Sprintf("%.0f B", v)
}

// Count writes a whole number with commas.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Hardware describes this machine, as far as it can be told.
func Hardware() string {
	find := func(path, pattern string) string {
		text, _ := os.ReadFile(path) // only Linux has it
		if m := regexp.MustCompile(pattern).FindSubmatch(text); m != nil {
			return string(m[1])
		}
		return ""
	}
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if model := find("/proc/cpuinfo", `model name\s*: (.+)`); model != "" {
		text += " of " + model
	}
	if kib, err := strconv.ParseFloat(find("/proc/meminfo", `MemTotal:\s*(\d+)`), 64); err == nil {
		text += fmt.Sprintf(", %.0f GiB", kib/(1<<20))
	}
	return fmt.Sprintf("%s, %s/%s, %s", text, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

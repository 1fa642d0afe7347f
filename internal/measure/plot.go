package measure

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"unicode"
)

// Row is one line of a plot. Rows of one group belong together in the list.
type Row struct {
	Group, Series string
	// Samples and Median are in seconds. There is one sample at least.
	Samples []float64
	Median  float64
}

// Plot returns an SVG image with a dot for each sample and a bar at each row's median,
// on a logarithmic axis.
func Plot(title string, rows []Row) string {
	const width, left, right, top, step, shortest = 760, 190.0, 670.0, 52, 20, 1e-7
	low, high := math.Inf(1), math.Inf(-1)
	for _, r := range rows {
		low, high = min(low, slices.Min(r.Samples)), max(high, slices.Max(r.Samples))
	}
	if len(rows) == 0 {
		low, high = 1, 1
	}
	first := math.Floor(math.Log10(max(low, shortest)))
	last := max(first+1, math.Ceil(math.Log10(max(high, shortest))))
	x := func(v float64) float64 { return left + (right-left)*(math.Log10(max(v, shortest))-first)/(last-first) }

	// These stay apart for people who confuse red and green.
	colours := []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"}
	var body strings.Builder
	var series []string
	y, group := top-step/2, ""
	for _, r := range rows {
		if r.Group != group {
			y, group = y+step+4, r.Group
			fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y+4, label(group, 90))
		}
		if !slices.Contains(series, r.Series) {
			series = append(series, r.Series)
		}
		y += step
		fmt.Fprintf(&body, `<text x="24" y="%d">%s</text><g fill="%s" fill-opacity=".5">`, y+4, label(r.Series, 24), colours[slices.Index(series, r.Series)%len(colours)])
		for _, v := range r.Samples {
			fmt.Fprintf(&body, `<circle cx="%.1f" cy="%d" r="4"/>`, x(v), y)
		}
		fmt.Fprintf(&body, `</g><path d="M%.1f %dv16" stroke="#111" stroke-width="2"/>`, x(r.Median), y-8)
		fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", width-12, y+4, Seconds(r.Median))
	}

	var svg strings.Builder
	height := y + step
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#222">`+"\n", width, height)
	fmt.Fprintf(&svg, `<title>%s</title><rect width="100%%" height="100%%" fill="#fff"/><text x="12" y="20" font-size="14" font-weight="bold">%[1]s</text>`+"\n", label(title, 90))
	fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end" fill="#666">median</text>`+"\n", width-12, top-8)
	for power := first; power <= last; power++ {
		v := math.Pow(10, power)
		tick := strings.NewReplacer(".00 ", " ", ".0 ", " ").Replace(Seconds(v))
		fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle" fill="#666">%s</text>`+"\n", x(v), top-2, height-6, top-8, tick)
	}
	return svg.String() + body.String() + "</svg>\n"
}

// label makes any text fit, and safe in XML.
func label(text string, most int) string {
	runes := slices.DeleteFunc([]rune(text), func(r rune) bool { return !unicode.IsGraphic(r) })
	if len(runes) > most {
		runes = append(runes[:most-1], '…')
	}
	return html.EscapeString(string(runes))
}

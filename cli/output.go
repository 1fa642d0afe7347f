package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mattn/go-isatty"

	"github.com/regent/regent/cluster"
)

// printer writes results. Whatever goes through it, except for raw, is made safe
// for a terminal, so that no command has to remember which text came from the store.
type printer struct {
	w        *bufio.Writer
	terminal bool
	color    bool
}

func newPrinter(w io.Writer) *printer {
	f, ok := w.(*os.File)
	terminal := ok && isatty.IsTerminal(f.Fd()) && os.Getenv("TERM") != "dumb"
	return &printer{w: bufio.NewWriter(w), terminal: terminal, color: terminal && os.Getenv("NO_COLOR") == ""}
}

// raw leaves a write error for flush to report.
func (p *printer) raw(text string) { _, _ = p.w.WriteString(text) }

func (p *printer) flush() error {
	if err := p.w.Flush(); err != nil {
		return fmt.Errorf("write the result: %w", err)
	}
	return nil
}

// tone is a terminal's code for how a line looks.
type tone string

const (
	plain   tone = ""
	heading tone = "1"
	bad     tone = "31"
	good    tone = "32"
	notice  tone = "33"
)

func (p *printer) linef(format string, args ...any) { p.tonef(plain, format, args...) }

func (p *printer) tonef(t tone, format string, args ...any) {
	text := escape(fmt.Sprintf(format, args...), "")
	if p.color && t != plain {
		text = "\x1b[" + string(t) + "m" + text + "\x1b[0m"
	}
	p.raw(text + "\n")
}

// row is a line of a table.
type row struct {
	tone  tone
	cells []string
}

func cells(t tone, values ...any) row {
	r := row{tone: t}
	for _, v := range values {
		r.cells = append(r.cells, escape(fmt.Sprint(v), ""))
	}
	return r
}

// table prints rows under a header whose columns are separated by spaces. It
// leaves out columns that are empty in every row.
func (p *printer) table(header string, rows []row) {
	names := strings.Fields(header)
	widths := make([]int, len(names))
	for _, r := range rows {
		for i, cell := range r.cells {
			if cell != "" {
				widths[i] = max(widths[i], len(names[i]), utf8.RuneCountInString(cell))
			}
		}
	}
	if len(rows) == 0 {
		return
	}
	for _, r := range append([]row{{heading, names}}, rows...) {
		var line strings.Builder
		for i, cell := range r.cells {
			if widths[i] > 0 {
				line.WriteString(cell + strings.Repeat(" ", widths[i]+2-utf8.RuneCountInString(cell)))
			}
		}
		p.tonef(r.tone, "%s", strings.TrimRight(line.String(), " "))
	}
}

// json prints v on one line.
func (p *printer) json(v any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// JSON itself lets through some characters that terminals act on.
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			_, _ = p.w.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(p.w, `\u%04x`, unit)
		}
	}
	return nil
}

// escape spells out all that a terminal might act on, except the characters in keep.
func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || !unicode.IsGraphic(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// escaper makes a log safe for a terminal.
type escaper struct{ w io.Writer }

func (e escaper) Write(p []byte) (int, error) {
	_, err := io.WriteString(e.w, escape(string(p), "\n\t"))
	return len(p), err
}

const (
	// brief is how many items of a list a summary shows.
	brief = 10
	// maxRows is the most partitions that a command lists without being asked for all.
	maxRows = 1000
)

// some lists the first few items, and counts the rest.
func some[T any](items []T) string { return upTo(brief, items) }

// upTo is some for a list that is itself the answer, and so may be longer.
func upTo[T any](most int, items []T) string {
	shown := make([]string, min(len(items), most))
	for i := range shown {
		shown[i] = fmt.Sprint(items[i])
	}
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), len(items)-most)
	}
	return strings.Join(shown, ", ")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func idList(ids []cluster.BrokerID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = strconv.Itoa(int(id))
	}
	return strings.Join(texts, ",")
}

func orNone(id cluster.BrokerID) string {
	if id < 0 {
		return "none"
	}
	return strconv.Itoa(int(id))
}

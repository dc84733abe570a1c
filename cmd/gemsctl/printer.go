package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// printer is stdout. All text passes through plain on its way there, and the
// first error is kept for flush, so callers check neither.
type printer struct {
	w         *bufio.Writer
	encodeErr error
	// to is what w writes to.
	to io.Writer
}

func newPrinter(w io.Writer) *printer { return &printer{w: bufio.NewWriterSize(w, 64<<10), to: w} }

func (p *printer) flush() error { return cmp.Or(p.w.Flush(), p.encodeErr) }

func (p *printer) raw(text string) { _, _ = p.w.WriteString(text) }

func (p *printer) line(format string, args ...any) {
	p.raw(plain(fmt.Sprintf(format, args...)))
	p.raw("\n")
}

func (p *printer) blank() { p.raw("\n") }

// block prints text that has several lines.
func (p *printer) block(text string) {
	for line := range strings.Lines(text) {
		p.line("%s", strings.TrimSuffix(line, "\n"))
	}
}

// list prints sentences under a heading, or nothing if there are none.
func (p *printer) list(heading string, sentences []string) {
	if len(sentences) > 0 {
		p.blank()
		p.line("%s:", heading)
	}
	for _, s := range sentences {
		p.line("  %s", s)
	}
}

// table prints rows in aligned columns.
func (p *printer) table(rows [][]string) {
	w := tabwriter.NewWriter(p.w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plain(cell)
		}
		_, _ = fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	_ = w.Flush()
}

// Paths escape invalid UTF-8 reversibly by themselves. In any other string, such
// as a store's error message, it becomes U+FFFD.
var (
	compactJSON  = jsontext.AllowInvalidUTF8(true)
	indentedJSON = json.JoinOptions(compactJSON, jsontext.WithIndent("  "), json.Deterministic(true))
)

func (p *printer) document(v any) {
	p.encode(v, indentedJSON)
	p.raw("\n")
}

func (p *printer) encode(v any, options json.Options) {
	p.encodeErr = cmp.Or(p.encodeErr, json.MarshalWrite(p.w, v, options))
}

// jsonList prints a list of any length, an element to a line.
type jsonList struct {
	p     *printer
	begun bool
}

func (l *jsonList) add(element any) {
	if l.begun {
		l.p.raw(",\n")
	} else {
		l.p.raw("[\n")
	}
	l.begun = true
	l.p.encode(element, compactJSON)
}

func (l *jsonList) end() {
	if l.begun {
		l.p.raw("\n]\n")
	} else {
		l.p.raw("[]\n")
	}
}

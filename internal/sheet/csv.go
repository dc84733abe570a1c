package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
)

// titleLines is how far down the header may be.
const titleLines = 100

func csvReader(text string, separator rune, lazy bool) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace = separator, -1, lazy, separator != '\t'
	return r
}

// findHeader returns the text from the header on, with the lines above it left
// empty so that the others keep their numbers.
func findHeader(text string, opts Options) (table string, separator rune, err error) {
	separators := []rune{',', ';', '\t', '|'}
	for above := 0; above < titleLines && text != ""; above++ {
		line, rest, _ := strings.Cut(text, "\n")
		if named, ok := strings.CutPrefix(strings.ToLower(strings.TrimPrefix(line, `"`)), "sep="); ok && named != "" {
			separator, _ = utf8.DecodeRuneInString(named)
			separators = []rune{separator}
		}
		for _, separator := range separators {
			header := strings.TrimLeft(text, "#")
			names, _ := csvReader(header[:min(len(header), 1<<20)], separator, true).Read()
			if line != "" && opts.pathColumn(names) >= 0 && len(slices.DeleteFunc(names, isEmpty)) > 1 {
				return strings.Repeat("\n", above) + header, separator, nil
			}
		}
		text = rest
	}
	return "", 0, opts.noPathColumn()
}

func isEmpty(text string) bool { return trim(text) == "" }

func (g *grid) readCSV(text string, opts Options) error {
	text, separator, err := findHeader(text, opts)
	if err != nil {
		return err
	}
	g.semicolons = separator == ';'
	// A quote inside a cell, as in 5" disk, is harmless. One that is never closed would swallow rows.
	records, lines, err := readRecords(csvReader(text, separator, false))
	if errors.Is(err, csv.ErrBareQuote) {
		records, lines, err = readRecords(csvReader(text, separator, true))
	}
	if err != nil {
		return err
	}
	header, paths := records[0], opts.pathColumn(records[0])
	keys := make([]string, len(header))
	for i, name := range header {
		if name = tidy(name); name != "" && slices.Contains(keys, name) {
			return fmt.Errorf("line %d: two columns are called %q; rename one", lines[0], name)
		}
		keys[i] = name
	}
	for n, record := range records[1:] {
		row := gridRow{line: lines[n+1]}
		if slices.Equal(record, header) {
			continue
		}
		for i, text := range record {
			switch text = trim(text); {
			case text == "":
			case i == paths:
				row.path, _ = cutTextMark(text)
			case i == 0 && keys[0] == "":
				// pandas and R number their rows in a first column with no name.
			case i >= len(keys) || keys[i] == "":
				return fmt.Errorf("line %d: %.40q is in column %d, which has no name; name it, or put a cell that holds %q in quotes", row.line, text, i+1, separator)
			default:
				text, marked := cutTextMark(text)
				row.cells = append(row.cells, &cell{line: row.line, key: keys[i], value: client.TextValue(text), typed: marked})
			}
		}
		g.add(row)
	}
	return nil
}

func readRecords(r *csv.Reader) (records [][]string, lines []int, err error) {
	for {
		record, err := r.Read()
		if errors.Is(err, io.EOF) {
			return records, lines, nil
		}
		if broken, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, nil, fmt.Errorf("line %d: %w; close the quote, and write one inside a cell twice", broken.StartLine, broken.Err)
		} else if err != nil {
			return nil, nil, err
		}
		line, _ := r.FieldPos(0)
		if r.LazyQuotes && slices.ContainsFunc(record, func(text string) bool { return strings.Contains(text, "\n") }) {
			return nil, nil, fmt.Errorf("line %d: a cell spans lines, and the file has stray quotes; put each cell that holds one in quotes, and write it twice", line)
		}
		records, lines = append(records, record), append(lines, line)
	}
}

// cutTextMark takes off what makes a spreadsheet keep digits as text: ="007" or '007.
func cutTextMark(text string) (string, bool) {
	if inner, ok := strings.CutPrefix(text, `="`); ok && strings.Index(inner, `"`) == len(inner)-1 {
		return strings.TrimSuffix(inner, `"`), true
	}
	if digits, ok := strings.CutPrefix(text, "'"); ok && digits != "" && strings.Trim(digits, "0123456789.eE") == "" {
		return digits, true
	}
	return text, false
}

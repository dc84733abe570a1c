// Package sheet reads a table of metadata from CSV or JSON, as people and
// spreadsheets save them. What could mean two things is refused.
package sheet

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gems-archive/gems/client"
)

// MaxSize bounds a file, in bytes.
const MaxSize = 256 << 20

// Options settle what a file leaves open.
type Options struct {
	// PathColumn defaults to the first of pathColumns that the table has.
	PathColumn string
	Under      client.Path
	Decimal    Decimal
	Dates      DateOrder
	// Text names columns whose cells are kept as they are written.
	Text []string
}

// Table is the rows that set something, each path once.
type Table struct {
	Keys []string
	Rows []Row
	// Notes say how doubtful parts were read.
	Notes []string
}

// Row is the metadata for one path.
type Row struct {
	Line int
	Path client.Path
	Meta client.Meta
}

// grid is a table whose cells have not been given types yet.
type grid struct {
	columns map[string][]*cell
	rows    []gridRow
	// semicolons mark a file from a country that may write decimal commas.
	semicolons bool
	notes      []string
}

type gridRow struct {
	line  int
	path  string
	cells []*cell
}

type cell struct {
	line  int
	key   string
	value client.Value
	// typed is set if the file itself gave the type, and blank if the cell says "no value".
	typed, blank bool
}

func (g *grid) add(row gridRow) {
	g.rows = append(g.rows, row)
	for _, c := range row.cells {
		g.columns[c.key] = append(g.columns[c.key], c)
	}
}

func (g *grid) note(format string, args ...any) {
	g.notes = append(g.notes, fmt.Sprintf(format, args...))
}

var pathColumns = []string{"path", "filepath", "file path", "file_path", "file", "filename", "file name", "file_name", "folder"}

// pathColumn finds the column of paths among some names, or returns -1.
func (o Options) pathColumn(names []string) int {
	wanted := pathColumns
	if o.PathColumn != "" {
		wanted = []string{o.PathColumn}
	}
	for _, want := range wanted {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(tidy(name), want) }); i >= 0 {
			return i
		}
	}
	return -1
}

func (o Options) noPathColumn() error {
	return fmt.Errorf("no column is called %q; add a header with that name above the paths, or name their column with --path-column", cmp.Or(o.PathColumn, "path"))
}

// tidy makes a header one line, with single spaces.
func tidy(name string) string { return strings.Join(strings.Fields(trim(name)), " ") }

func trim(text string) string { return strings.TrimSpace(strings.Trim(text, "\ufeff\u200b")) }

// Read reads a whole table. Its errors name the line.
func Read(r io.Reader, opts Options) (Table, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return Table{}, err
	}
	if len(data) > MaxSize {
		return Table{}, fmt.Errorf("it is larger than the limit of %d MiB; split it", MaxSize>>20)
	}
	g := &grid{columns: map[string][]*cell{}}
	text, err := g.decode(data)
	if err != nil {
		return Table{}, err
	}
	if start := trim(text); strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") && strings.HasSuffix(start, "]") {
		err = g.readJSON(text, opts)
	} else {
		err = g.readCSV(text, opts)
	}
	if err == nil {
		err = g.giveTypes(opts)
	}
	if err != nil {
		return Table{}, err
	}
	return g.table(opts.Under)
}

func (g *grid) decode(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not text in UTF-8, or in UTF-16 with a byte order mark; save it as \"CSV UTF-8\"")
	}
	if !utf8.Valid(data) {
		g.note("the file is not UTF-8, and was read as Windows-1252; if letters come out wrong, save it as \"CSV UTF-8\"")
		data, err = charmap.Windows1252.NewDecoder().Bytes(data)
	}
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(strings.TrimRight(string(data), "\x1a")), err
}

func (g *grid) table(under client.Path) (Table, error) {
	t := Table{Keys: slices.Sorted(maps.Keys(g.columns)), Notes: g.notes}
	at := map[client.Path]int{}
	for _, source := range g.rows {
		row, err := source.finish(under)
		i, repeated := at[row.Path]
		switch {
		case err != nil:
			return t, fmt.Errorf("line %d: %w", source.line, err)
		case row.Meta == "":
		case !repeated:
			at[row.Path], t.Rows = len(t.Rows), append(t.Rows, row)
		case row.Meta.Over(t.Rows[i].Meta) != t.Rows[i].Meta.Over(row.Meta):
			return t, fmt.Errorf("lines %d and %d give %q different values; keep one", t.Rows[i].Line, row.Line, row.Path)
		default:
			t.Rows[i].Meta = row.Meta.Over(t.Rows[i].Meta)
		}
	}
	if len(t.Rows) == 0 {
		return t, errors.New("no row has a value; a table needs a column of paths and at least one other")
	}
	return t, nil
}

func (r gridRow) finish(under client.Path) (row Row, err error) {
	values := map[string]client.Value{}
	for _, c := range r.cells {
		if _, twice := values[c.key]; twice {
			return row, fmt.Errorf("%q is given twice; keep one", c.key)
		} else if !c.blank {
			values[c.key] = c.value
		}
	}
	if row.Path, err = client.CleanPath(r.path); err != nil {
		return row, err
	}
	if row.Path == "" && len(values) > 0 {
		return row, errors.New("it has values but no path; give it one, or remove it")
	}
	row.Line, row.Path = r.line, under.Join(row.Path)
	row.Meta, err = client.NewMeta(values)
	return row, err
}

package sheet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gems-archive/gems/client"
)

// notation reads a kind of value that countries write in two ways. Either result
// is empty if the text cannot be read that way.
type notation struct {
	read func(text string) [2]string
	// way is 1 or 2 if the user chose one, and usual likewise if one goes without saying.
	way, usual int
	flag       string
	ways       [2]string
}

// reading is a cell, and what it is in each of the two ways.
type reading struct {
	*cell
	as [2]string
}

var (
	noValue  = []string{"na", "n/a", "#n/a", "#nv", "nan", "null", "none", "-", "–", "—", `\n`}
	booleans = map[string]string{
		"true": "true", "wahr": "true", "vrai": "true", "verdadero": "true",
		"false": "false", "falsch": "false", "faux": "false", "falso": "false",
	}
)

func isNoValue(c *cell) bool { return slices.Contains(noValue, strings.ToLower(c.value.Text)) }

// giveTypes decides column by column, since one cell seldom shows how it was meant.
func (g *grid) giveTypes(opts Options) error {
	untyped := map[string][]*cell{}
	for key, cells := range g.columns {
		untyped[key] = slices.DeleteFunc(slices.Clone(cells), func(c *cell) bool { return c.typed })
	}
	for _, name := range opts.Text {
		before := len(untyped)
		if maps.DeleteFunc(untyped, func(key string, _ []*cell) bool { return strings.EqualFold(key, name) }); len(untyped) == before {
			return fmt.Errorf("--text names %q, but no column of that name has a value", name)
		}
	}
	numbers := notation{read: readNumber, way: int(opts.Decimal), usual: int(Point), flag: "--decimal", ways: decimalNames}
	if g.semicolons {
		numbers.usual = 0
	}
	truths := notation{read: func(text string) [2]string {
		return [2]string{booleans[strings.ToLower(text)], booleans[strings.ToLower(text)]}
	}}
	for _, n := range []notation{truths, {read: readDate, way: int(opts.Dates), flag: "--dates", ways: orderNames}, numbers} {
		if err := g.readColumns(untyped, n); err != nil {
			return err
		}
	}
	for _, cells := range untyped {
		for _, c := range cells {
			if v := client.ParseValue(c.value.Text); v.Text == c.value.Text {
				c.value = v
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(g.columns)) {
		g.doubt(key, g.columns[key])
	}
	return nil
}

// doubt points out a column whose type a program may have changed on the way out.
func (g *grid) doubt(key string, cells []*cell) {
	// Spreadsheets count days from 1900; these are 1982 and 2064.
	const firstDay, lastDay = 30_000, 60_000
	quoted, serial := true, strings.Contains(strings.ToLower(key), "dat") || strings.EqualFold(key, "day")
	for _, c := range cells {
		n, _ := c.value.Magnitude()
		quoted = quoted && c.typed && c.value.Type == client.TypeText && client.ParseValue(c.value.Text).Type == client.TypeNumber
		serial = serial && c.value.Type == client.TypeNumber && n > firstDay && n < lastDay
	}
	if first := cells[0]; quoted {
		g.note("line %d: %q in column %q is in quotes, so it is text; remove them to compare it as a number", first.line, first.value.Text, key)
	} else if serial {
		g.note("line %d: %s in column %q is kept as a number; if it is a date, format the column as dates and save again", first.line, first.value.Text, key)
	}
}

// readColumns converts the columns that are mostly in a notation, and takes them out of untyped.
func (g *grid) readColumns(untyped map[string][]*cell, n notation) error {
	columns := map[string][]reading{}
	var inFile [2]*cell
	keys := slices.Sorted(maps.Keys(untyped))
	for _, key := range keys {
		var readings []reading
		others := 0
		for _, c := range untyped[key] {
			if as := n.read(c.value.Text); as != [2]string{} {
				readings = append(readings, reading{c, as})
			} else if !isNoValue(c) {
				others++
			}
		}
		if len(readings) > 0 && len(readings) >= others {
			proof := proofs(readings)
			columns[key], inFile = readings, [2]*cell{cmp.Or(inFile[0], proof[0]), cmp.Or(inFile[1], proof[1])}
		}
	}
	for _, key := range keys {
		if columns[key] == nil {
			continue
		}
		if err := n.convert(columns[key], inFile); err != nil {
			return err
		}
		var odd *cell
		for _, c := range untyped[key] {
			if c.blank = isNoValue(c); !c.blank && c.value.Type == client.TypeText {
				odd = cmp.Or(odd, c)
			}
		}
		if odd != nil && columns[key][0].value.Type != client.TypeText {
			g.note("line %d: %.40q is kept as text, though others in column %q are not", odd.line, odd.value.Text, key)
		}
		delete(untyped, key)
	}
	return nil
}

// proofs finds, for each way, a cell that can only be read so.
func proofs(readings []reading) (proof [2]*cell) {
	for _, r := range readings {
		for way := range proof {
			if r.as[1-way] == "" {
				proof[way] = cmp.Or(proof[way], r.cell)
			}
		}
	}
	return proof
}

// onlyWay is 1 or 2 if just that way has a proof.
func onlyWay(proof [2]*cell) int {
	if (proof[0] == nil) == (proof[1] == nil) {
		return 0
	}
	return 2 - slices.Index(proof[:], nil)
}

func (n notation) convert(readings []reading, inFile [2]*cell) error {
	proof := proofs(readings)
	way := cmp.Or(n.way, onlyWay(proof))
	if proof == [2]*cell{} {
		way = cmp.Or(way, onlyWay(inFile))
	}
	for _, r := range readings {
		text := cmp.Or(r.as[0], r.as[1])
		switch ambiguous := r.as[0] != "" && r.as[1] != "" && r.as[0] != r.as[1]; {
		case way != 0 && r.as[way-1] == "":
			return fmt.Errorf("line %d: %q in column %q does not fit %s %s; correct it, or keep the column with --text", r.line, r.value.Text, r.key, n.flag, n.ways[way-1])
		case way != 0:
			text = r.as[way-1]
		case ambiguous && (n.usual == 0 || proof[1] != nil || r.as[n.usual-1] != r.value.Text):
			return fmt.Errorf("line %d: %q in column %q could be %s or %s; say which with %s %s or %[6]s %[8]s",
				r.line, r.value.Text, r.key, r.as[0], r.as[1], n.flag, n.ways[0], n.ways[1])
		}
		r.value = client.ParseValue(text)
	}
	return nil
}

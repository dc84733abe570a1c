// Package query is gems' expression language: its parser, and the evaluator that
// defines what an expression means. It knows nothing of where records are kept.
package query

import (
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/gems-archive/gems/client"
)

// Field is a key of the metadata, or a built-in property of a file.
type Field struct {
	Name    string
	BuiltIn bool
}

// The built-in fields.
var (
	Path   = Field{"path", true}
	Name   = Field{"name", true}
	Size   = Field{"size", true}
	MTime  = Field{"mtime", true}
	Added  = Field{"added", true}
	State  = Field{"state", true}
	Rule   = Field{"rule", true}
	Copies = Field{"copies", true}

	BuiltIns = []Field{Path, Name, Size, MTime, Added, State, Rule, Copies}
)

// String writes the field as an expression would.
func (f Field) String() string {
	if f.BuiltIn || isPlainKey(f.Name) {
		return f.Name
	}
	return "meta[" + strconv.Quote(f.Name) + "]"
}

// Datum is the value of a field. Magnitude is set for a number or a date.
type Datum struct {
	client.Value
	Magnitude float64
}

// Record gives the values of one thing's fields.
type Record func(Field) (Datum, bool)

// Expr is a condition. A test of a field that the record lacks does not hold.
type Expr interface {
	Holds(Record) bool
}

// Test is an Expr on one field.
type Test interface {
	Expr
	On() Field
}

// On implements Test.
func (f Field) On() Field { return f }

// And holds if all its parts do.
type And []Expr

// Holds implements Expr.
func (all And) Holds(r Record) bool {
	return !slices.ContainsFunc(all, func(e Expr) bool { return !e.Holds(r) })
}

// Or holds if any of its parts does.
type Or []Expr

// Holds implements Expr.
func (some Or) Holds(r Record) bool {
	return slices.ContainsFunc(some, func(e Expr) bool { return e.Holds(r) })
}

// Not holds if its part does not.
type Not struct{ Expr Expr }

// Holds implements Expr.
func (n Not) Holds(r Record) bool { return !n.Expr.Holds(r) }

// Has holds if the field has a value.
type Has struct{ Field }

// Holds implements Expr.
func (h Has) Holds(r Record) bool {
	_, ok := r(h.Field)
	return ok
}

// Differs holds if the field has a value, and not one that From accepts.
type Differs struct {
	Field
	From Expr
}

// Holds implements Expr.
func (d Differs) Holds(r Record) bool { return Has{d.Field}.Holds(r) && !d.From.Holds(r) }

// Range holds for the numbers, or the dates, from Low to High inclusive.
type Range struct {
	Field
	Type      client.ValueType
	Low, High float64
}

// Holds implements Expr.
func (s Range) Holds(r Record) bool {
	d, ok := r(s.Field)
	return ok && d.Type == s.Type && s.Low <= d.Magnitude && d.Magnitude <= s.High
}

// Spelled holds for a value of any type that is written as one of Texts, which are sorted.
type Spelled struct {
	Field
	Texts []string
}

// Holds implements Expr.
func (s Spelled) Holds(r Record) bool {
	d, ok := r(s.Field)
	_, found := slices.BinarySearch(s.Texts, d.Text)
	return ok && found
}

// Sorts holds for text that sorts before Bound or, with After, from Bound on.
type Sorts struct {
	Field
	Bound string
	After bool
}

// Holds implements Expr.
func (s Sorts) Holds(r Record) bool {
	d, ok := r(s.Field)
	return ok && d.Type == client.TypeText && (d.Text >= s.Bound) == s.After
}

// Pattern holds for a value of any type whose spelling fits.
type Pattern struct {
	Field
	// Whatever fits begins with Prefix and contains Part.
	Prefix, Part string
	fits         func(string) bool
}

// Holds implements Expr.
func (p Pattern) Holds(r Record) bool {
	d, ok := r(p.Field)
	return ok && p.fits(d.Text)
}

// HasPrefix is the test that a field begins with prefix.
func HasPrefix(f Field, prefix string) Pattern {
	return Pattern{Field: f, Prefix: prefix, fits: func(text string) bool { return strings.HasPrefix(text, prefix) }}
}

// glob follows the patterns of rules on paths. Elsewhere a slash is like any other character.
func glob(f Field, pattern string) Pattern {
	const special = `*?[]{}\`
	if f == Path && !strings.Contains(pattern, "/") && !strings.Contains(pattern, "**") {
		f = Name
	}
	p := Pattern{Field: f, Prefix: pattern[:strings.IndexAny(pattern+"*", special)]}
	// "a/**" also fits "a", and "**/a" too.
	p.Prefix = strings.TrimSuffix(p.Prefix, "/")
	plainStart, _, _ := strings.Cut(strings.NewReplacer("{", "[", `\`, "[").Replace(pattern), "[")
	for part := range strings.FieldsFuncSeq(plainStart, func(r rune) bool { return strings.ContainsRune(special+"/", r) }) {
		if len(part) > len(p.Part) {
			p.Part = part
		}
	}
	hide := func(text string) string { return text }
	if f != Path {
		hide = func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
	}
	pattern = hide(pattern)
	p.fits = func(text string) bool { return doublestar.MatchUnvalidated(pattern, hide(text)) }
	return p
}

// Tests lists the tests in an expression. Those inside a Differs follow it.
func Tests(e Expr) (tests []Test) {
	var parts []Expr
	switch e := e.(type) {
	case And:
		parts = e
	case Or:
		parts = e
	case Not:
		parts = []Expr{e.Expr}
	case Differs:
		tests, parts = []Test{e}, []Expr{e.From}
	case Test:
		tests = []Test{e}
	}
	for _, part := range parts {
		tests = append(tests, Tests(part)...)
	}
	return tests
}

// OfMeta is a record that has only metadata.
func OfMeta(m client.Meta) Record {
	// A list of values asks for one key many times over.
	var last Field
	var d Datum
	var ok bool
	return func(f Field) (Datum, bool) {
		if f.BuiltIn {
			return Datum{}, false
		}
		if f != last {
			last = f
			d.Value, ok = m.Get(f.Name)
			d.Magnitude, _ = d.Value.Magnitude()
		}
		return d, ok
	}
}

// OfFile is the record of a file.
func OfFile(file *client.File) Record {
	meta := OfMeta(file.Meta)
	text := func(s string) (Datum, bool) { return Datum{Value: client.Value{Text: s}}, true }
	measure := func(t client.ValueType, n float64) (Datum, bool) { return Datum{client.Value{Type: t}, n}, true }
	return func(f Field) (Datum, bool) {
		switch f {
		case Path:
			return text(string(file.Path))
		case Name:
			return text(file.Path.Base())
		case State:
			return text(string(file.State))
		case Rule:
			return text(file.Rule)
		case Size:
			return measure(client.TypeNumber, float64(file.Size))
		case Copies:
			return measure(client.TypeNumber, float64(file.Copies))
		case MTime:
			return measure(client.TypeDate, client.Seconds(file.MTime))
		case Added:
			return measure(client.TypeDate, client.Seconds(file.Added))
		}
		return meta(f)
	}
}

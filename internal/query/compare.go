package query

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
)

// maxAlternatives bounds the {a,b} groups of a glob, since each multiplies the work.
const maxAlternatives = 4

var states = []client.State{client.Healthy, client.Degraded, client.Unavailable, client.Evicted}

func isMeasure(f Field) bool { return f == Size || f == Copies || f == MTime || f == Added }

func (p *parser) compare(f Field, operator, value token) Expr {
	switch operator.text {
	case "==", "=":
		return p.equal(f, value)
	case "!=", "<>":
		return Differs{f, p.equal(f, value)}
	}
	r, measured := p.measure(f, value)
	if !measured {
		return p.sorts(f, operator, value)
	}
	above, below := math.Inf(1), math.Inf(-1)
	switch operator.text {
	case "<":
		r.Low, r.High = below, math.Nextafter(r.Low, below)
	case "<=":
		r.Low = below
	case ">":
		r.Low, r.High = math.Nextafter(r.High, above), above
	default:
		r.High = above
	}
	return r
}

// sorts refuses whatever looks like a quantity: as text, 1000 sorts before 300.
func (p *parser) sorts(f Field, operator, value token) Expr {
	switch {
	case f == State:
		p.fail(operator, "states have no order; use == or in [...]")
	case value.kind != quoted:
		p.fail(value, "%v is not a number or a date such as 2027-01-03; leave out any unit, or put text in quotes", value)
	case !f.BuiltIn && client.ParseValue(value.text).Type == client.TypeNumber:
		p.fail(value, "in quotes this is text, where \"1000\" comes before \"300\"; remove them to compare numbers")
	case !f.BuiltIn && dateLike().MatchString(value.text):
		p.fail(value, "%v is not a date that can be compared; write it like 2027-01-03", value)
	}
	s := Sorts{Field: f, Bound: value.text, After: operator.text[0] == '>'}
	if operator.is("<=", ">") {
		s.Bound += "\x00"
	}
	return s
}

func dateLike() *regexp.Regexp { return regexp.MustCompile(`^(\d{4}-\d\d?$|\d+[-/.]\d\d?[-/.]\d+)`) }

func (p *parser) equal(f Field, value token) Expr {
	if r, measured := p.measure(f, value); measured {
		return r
	}
	switch text := strings.ToLower(value.text); {
	case f == State:
		if !slices.Contains(states, client.State(text)) {
			p.fail(value, "a file's state is one of %v; for a key called state, write meta.state", states)
		}
		return Spelled{f, []string{text}}
	case f == Path:
		return Spelled{f, []string{strings.TrimSuffix(fromRoot(value.text), "/")}}
	case f.BuiltIn:
	case value.is("true", "false"):
		return Spelled{f, []string{strings.ToUpper(text), strings.ToUpper(text[:1]) + text[1:], text}}
	case value.kind == word && startsName(value.text):
		p.fail(value, "put text in quotes, as in %q, and the whole expression in single quotes; two keys cannot be compared", value.text)
	}
	return Spelled{f, []string{value.text}}
}

// fromRoot drops what other commands clean off the front of a path.
func fromRoot(path string) string { return strings.TrimLeft(strings.TrimPrefix(path, "./"), "/") }

// measure gives the numbers or times that a value stands for, unless it is text.
func (p *parser) measure(f Field, value token) (r Range, ok bool) {
	r = Range{Field: f, Type: client.TypeNumber}
	v := client.ParseValue(value.text)
	switch start, span, isDate := client.ParseDate(value.text); {
	case f.BuiltIn && !isMeasure(f):
		return r, false
	case f == Size && v.Type != client.TypeNumber:
		bytes, err := config.ParseSize(value.text)
		if err != nil {
			p.fail(value, "%v", err)
		}
		r.Low = float64(bytes)
	case isDate && f != Copies:
		return p.period(f, value.text, start, span), true
	case f == MTime || f == Added:
		p.fail(value, `%v is a time; write one like 2027-01-03 or "2027-01-03 14:00"`, f)
	case v.Type == client.TypeNumber && (value.kind == word || f.BuiltIn):
		r.Low, _ = v.Magnitude()
	case f == Copies:
		p.fail(value, "copies is a number, and %v is not", value)
	default:
		return r, false
	}
	r.High = r.Low
	return r, true
}

// period is the whole of the day, minute or second that was named.
func (p *parser) period(f Field, text string, start time.Time, span time.Duration) Range {
	if f.BuiltIn && !strings.ContainsAny(text[len(time.DateOnly):], "Z+-") {
		start = time.Date(start.Year(), start.Month(), start.Day(), start.Hour(), start.Minute(), start.Second(), start.Nanosecond(), p.Zone)
	}
	next := start.Add(span)
	if len(text) == len(time.DateOnly) {
		next = start.AddDate(0, 0, 1)
	}
	low := client.Seconds(start)
	return Range{f, client.TypeDate, low, max(low, math.Nextafter(client.Seconds(next), math.Inf(-1)))}
}

func (p *parser) pattern(f Field, operator, value token) Expr {
	text := value.text
	if isMeasure(f) {
		p.fail(operator, "%v is not text; compare it with <, == or >", f)
	} else if value.kind != quoted {
		p.fail(value, "expected text in quotes but found %v", value)
	}
	switch {
	case operator.is("contains"):
		return Pattern{Field: f, Part: text, fits: func(s string) bool { return strings.Contains(s, text) }}
	case operator.is("endsWith"):
		return Pattern{Field: f, Part: text, fits: func(s string) bool { return strings.HasSuffix(s, text) }}
	case operator.is("matches"):
		expression, err := regexp.Compile(text)
		if err != nil {
			p.fail(value, "%.200v", err)
		}
		return Pattern{Field: f, fits: expression.MatchString}
	}
	if f == Path {
		text = fromRoot(text)
	}
	switch {
	case operator.is("startsWith"):
		return HasPrefix(f, text)
	case operator.is("like") && strings.Contains(text, "%"):
		p.fail(value, "write * for any text; to find a %% sign, use glob")
	case !doublestar.ValidatePattern(text):
		p.fail(value, "this pattern has a [ or { that is not closed, or ends in a backslash")
	case strings.Count(text, "{") > maxAlternatives:
		p.fail(value, "a pattern may have %d {…} groups; use matches for more", maxAlternatives)
	}
	return glob(f, text)
}

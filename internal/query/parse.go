package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gems-archive/gems/client"
)

// Limits of an expression.
const (
	MaxLength = 64 << 10
	MaxDepth  = 64
)

var (
	keywords    = []string{"and", "or", "not", "in", "true", "false"}
	comparisons = []string{"==", "=", "!=", "<>", "<", "<=", ">", ">="}
	patterns    = []string{"~", "glob", "like", "startsWith", "endsWith", "contains", "matches"}
)

// Options adjust Parse.
type Options struct {
	// Zone is that of dates with none that are compared with mtime and added. It defaults to local time.
	Zone *time.Location
	// Respell, if set, gives the key that a written one stands for.
	Respell func(key string) string
	// OnlyKeys is for records that are not files: a name such as size or state is a key like any other.
	OnlyKeys bool
}

// Parse reads an expression. Its errors have CodeUsage, and point at the place.
func Parse(source string, opts Options) (Expr, error) {
	if len(source) > MaxLength {
		return nil, client.Errorf(client.CodeUsage, "the expression is %d bytes long and the limit is %d; split it into several searches", len(source), MaxLength)
	}
	tokens, err := lex(source)
	if err != nil {
		return nil, err
	}
	opts.Zone = cmp.Or(opts.Zone, time.Local)
	p := &parser{Options: opts, source: source, tokens: tokens}
	e := p.or()
	if t := p.peek(); t.kind != end {
		p.fail(t, "expected && or || but found %v", t)
	}
	if p.err != nil {
		return nil, p.err
	}
	return e, nil
}

// parser keeps its first error, and from then on sees only the end.
type parser struct {
	Options
	source string
	tokens []token
	depth  int
	err    error
}

func (p *parser) fail(at token, format string, args ...any) {
	if p.err == nil {
		p.err, p.tokens = pointAt(p.source, at.at, fmt.Sprintf(format, args...)), p.tokens[len(p.tokens)-1:]
	}
}

func (p *parser) peek() token { return p.tokens[0] }

func (p *parser) next() token {
	t := p.peek()
	if t.kind != end {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(spellings ...string) bool {
	return p.peek().is(spellings...) && p.next().kind != end
}

func (p *parser) expect(closing string) {
	if t := p.peek(); !p.accept(closing) {
		p.fail(t, "expected %q but found %v", closing, t)
	}
}

func (p *parser) or() Expr  { return joined[Or](p, p.and, "||", "or") }
func (p *parser) and() Expr { return joined[And](p, p.unary, "&&", "and") }

func joined[List interface {
	~[]Expr
	Expr
}](p *parser, part func() Expr, operators ...string) Expr {
	var list List
	for more := true; more; more = p.accept(operators...) {
		e := part()
		if nested, ok := e.(List); ok {
			list = append(list, nested...)
		} else {
			list = append(list, e)
		}
	}
	if len(list) == 1 {
		return list[0]
	}
	return list
}

func (p *parser) unary() Expr {
	defer func() { p.depth-- }()
	if p.depth++; p.depth > MaxDepth {
		p.fail(p.peek(), "it is nested more than %d deep; simplify it", MaxDepth)
	}
	switch t := p.peek(); {
	case p.accept("!", "not"):
		return Not{p.unary()}
	case p.accept("("):
		e := p.or()
		p.expect(")")
		return e
	case t.is("has") && p.tokens[1].is("("):
		p.tokens = p.tokens[2:]
		return p.has()
	case t.is("true") && !p.tokens[1].is(comparisons...):
		p.next()
		return And{}
	case (t.kind == quoted || t.kind == word && !startsName(t.text)) && p.tokens[1].is(comparisons...):
		return p.valueFirst()
	}
	return p.test()
}

// has always means a key, since every file has the built-in fields.
func (p *parser) has() Expr {
	var f Field
	if t := p.peek(); t.kind == quoted || slices.Contains(BuiltIns, Field{t.text, true}) {
		f = p.key(p.next(), t.text)
	} else {
		f = p.field()
	}
	p.expect(")")
	return Has{f}
}

// valueFirst reads 300 <= temperature, and 300 <= temperature < 320.
func (p *parser) valueFirst() Expr {
	value, operator := p.next(), p.next()
	if t := p.peek(); t.kind != backquoted && (t.kind != word || !startsName(t.text) || t.is(keywords...)) {
		p.fail(value, "both sides are values; if this is a key, put it in `backquotes`")
	}
	f := p.field()
	mirrored := operator
	if !operator.is("<>") {
		mirrored.text = strings.NewReplacer("<", ">", ">", "<").Replace(operator.text)
	}
	e := p.compare(f, mirrored, value)
	if p.peek().is("<", "<=", ">", ">=") {
		return And{e, p.compare(f, p.next(), p.value(f))}
	}
	return e
}

func (p *parser) field() Field {
	t := p.next()
	switch {
	case t.kind == backquoted:
		return p.key(t, t.text)
	case t.kind != word || !startsName(t.text) || t.is(keywords...):
		p.fail(t, `expected a test such as temperature >= 300, but found %v`, t)
	case t.text == "meta" && p.accept("["):
		if t = p.next(); t.kind != quoted {
			p.fail(t, "expected a key in quotes but found %v", t)
		}
		p.expect("]")
		return p.key(t, t.text)
	case !p.OnlyKeys && slices.Contains(BuiltIns, Field{t.text, true}):
		return Field{t.text, true}
	}
	return p.key(t, strings.TrimPrefix(t.text, "meta."))
}

func (p *parser) key(at token, key string) Field {
	if err := client.ValidateKey(key); err != nil {
		p.fail(at, "no key can be called %.40q", key)
	} else if p.Respell != nil {
		key = p.Respell(key)
	}
	return Field{Name: key}
}

func (p *parser) test() Expr {
	f := p.field()
	if p.peek().is(comparisons...) {
		return p.compare(f, p.next(), p.value(f))
	}
	negated := p.accept("not")
	var e Expr
	switch t := p.peek(); {
	case p.accept("in"):
		e = p.list(f)
	case p.accept(patterns...):
		e = p.pattern(f, t, p.next())
	case !negated && !f.BuiltIn && (t.kind == end || t.is("&&", "||", "and", "or", ")")):
		return p.equal(f, token{kind: word, text: "true"})
	default:
		p.fail(t, "expected ==, !=, <, <=, >, >=, in, glob, startsWith, endsWith, contains or matches after %v, but found %v", f, t)
	}
	if negated {
		return Differs{f, e}
	}
	return e
}

// value joins a size to its unit, as in 10 MB.
func (p *parser) value(f Field) token {
	t := p.next()
	if t.kind != word && t.kind != quoted || t.is("and", "or", "not") {
		p.fail(t, "expected a value but found %v", t)
	}
	if unit := p.peek(); f == Size && t.kind == word && unit.kind == word && startsName(unit.text) && !unit.is(keywords...) {
		t.text += p.next().text
	}
	return t
}

func (p *parser) list(f Field) Expr {
	closing := "]"
	if p.accept("(") {
		closing = ")"
	} else {
		p.expect("[")
	}
	var options Or
	spelled := Spelled{Field: f}
	for more := true; more && !p.peek().is(closing); more = p.accept(",") {
		e := p.equal(f, p.value(f))
		if s, ok := e.(Spelled); ok {
			spelled.Texts = append(spelled.Texts, s.Texts...)
		} else {
			options = append(options, e)
		}
	}
	p.expect(closing)
	if slices.Sort(spelled.Texts); len(spelled.Texts) > 0 {
		options = append(options, spelled)
	}
	return options
}

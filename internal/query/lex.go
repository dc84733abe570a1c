package query

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gems-archive/gems/client"
)

type tokenKind int

const (
	end tokenKind = iota
	// A word is a name, a keyword, or a value without quotes.
	word
	quoted
	backquoted
	symbol
)

type token struct {
	kind tokenKind
	text string
	// at is its offset in the expression.
	at int
}

// is reports whether the token is one of these symbols or keywords, in any letter case.
func (t token) is(spellings ...string) bool {
	return (t.kind == word || t.kind == symbol) && slices.ContainsFunc(spellings, func(s string) bool { return strings.EqualFold(s, t.text) })
}

func (t token) String() string {
	if t.kind == end {
		return "the end"
	}
	return fmt.Sprintf("%.40q", t.text)
}

// symbols has each one before its own prefixes.
var symbols = []string{"&&", "||", "==", "!=", "<>", "<=", ">=", "=", "<", ">", "!", "~", "(", ")", "[", "]", ","}

// Word processors turn straight quotes into curly ones.
var closingQuotes = map[rune]rune{'"': '"', '\'': '\'', '`': '`', '“': '”', '‘': '’'}

func inWord(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r) || strings.ContainsRune("_.-+:", r)
}

func startsName(text string) bool {
	first, _ := utf8.DecodeRuneInString(text)
	return unicode.IsLetter(first) || first == '_'
}

// isPlainKey reports whether a key can be written with no quotes.
func isPlainKey(key string) bool {
	return startsName(key) && !strings.ContainsFunc(key, func(r rune) bool { return !inWord(r) }) && !strings.HasPrefix(key, "meta.") &&
		!slices.Contains(BuiltIns, Field{key, true}) && !(token{kind: word, text: key}).is(keywords...)
}

func lex(source string) (tokens []token, err error) {
	for at := 0; at < len(source); {
		rest := source[at:]
		first, width := utf8.DecodeRuneInString(rest)
		t := token{at: at}
		switch i := slices.IndexFunc(symbols, func(s string) bool { return strings.HasPrefix(rest, s) }); {
		case unicode.IsSpace(first):
			at += width
			continue
		case i >= 0:
			t.kind, t.text, width = symbol, symbols[i], len(symbols[i])
		case inWord(first):
			width = len(rest) - len(strings.TrimLeftFunc(rest, inWord))
			t.kind, t.text = word, rest[:width]
		case closingQuotes[first] != 0:
			if t.kind = quoted; first == '`' {
				t.kind = backquoted
			}
			if t.text, width = unquote(rest, width, closingQuotes[first]); width == 0 {
				return nil, pointAt(source, at, "this quote is never closed")
			}
		case first == '&' || first == '|':
			return nil, pointAt(source, at, fmt.Sprintf("write %c twice", first))
		default:
			return nil, pointAt(source, at, fmt.Sprintf("%q has no meaning here; put text in quotes, and an odd key in `backquotes`", first))
		}
		tokens, at = append(tokens, t), at+width
	}
	return append(tokens, token{at: len(source)}), nil
}

// unquote reads up to the closing quote, and returns a width of zero if there is none.
// A backslash that begins no known escape stays, for patterns.
func unquote(source string, from int, closing rune) (text string, width int) {
	var b strings.Builder
	for rest := source[from:]; rest != ""; {
		if after, closed := strings.CutPrefix(rest, string(closing)); closed {
			return b.String(), len(source) - len(after)
		}
		if len(rest) > 1 && rest[0] == '\\' && strings.IndexByte("\"'`\\", rest[1]) >= 0 {
			rest = rest[1:]
		} else if len(rest) > 1 && rest[0] == '\\' && strings.IndexByte("ntux", rest[1]) >= 0 {
			if r, wide, tail, err := strconv.UnquoteChar(rest, 0); err == nil {
				if rest = tail; wide {
					b.WriteRune(r)
				} else {
					b.WriteByte(byte(r))
				}
				continue
			}
		}
		b.WriteByte(rest[0])
		rest = rest[1:]
	}
	return "", 0
}

// pointAt makes an error that shows the expression, with a mark under the place.
func pointAt(source string, at int, problem string) error {
	const margin = 50
	shown := func(text string) []rune {
		return []rune(strings.Map(func(r rune) rune {
			if !unicode.IsGraphic(r) {
				return ' '
			}
			return r
		}, text))
	}
	before, after := shown(source[:at]), shown(source[at:])
	column := len(before) + 1
	if len(before) > margin {
		before = append([]rune("…"), before[len(before)-margin:]...)
	}
	if len(after) > margin {
		after = append(after[:margin], '…')
	}
	return client.Errorf(client.CodeUsage, "the expression, at column %d: %s\n%s%s\n%s^", column, problem, string(before), string(after), strings.Repeat(" ", len(before)))
}

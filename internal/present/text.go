// Package present words and draws things for people, alike in gemsctl and the dashboard.
package present

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/lazy"
)

// IsPlain reports whether text can be shown as it is.
func IsPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) })
}

// Plain spells out control characters and invalid UTF-8, so that a terminal or a page shows
// text from users and stores without obeying it.
func Plain(text string) string {
	if IsPlain(text) {
		return text
	}
	var b strings.Builder
	for text != "" {
		_, width := utf8.DecodeRuneInString(text)
		char := text[:width]
		if !IsPlain(char) {
			char = strings.Trim(strconv.QuoteToGraphic(char), `"`)
		}
		b.WriteString(char)
		text = text[width:]
	}
	return b.String()
}

// Name shows a path as it is, or in quotes where it could be taken for another.
func Name[S ~string](path S) string {
	text := string(path)
	if IsPlain(text) && !strings.HasPrefix(text, `"`) && strings.TrimSpace(text) == text {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

// Size writes "1.2 GB".
func Size(bytes int64) string {
	if bytes < 0 {
		return "-" + humanize.Bytes(uint64(-bytes))
	}
	return humanize.Bytes(uint64(bytes))
}

// Count writes "1 file" or "1,024 copies".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		if stem, ok := strings.CutSuffix(noun, "y"); ok && !strings.ContainsAny(stem[len(stem)-1:], "aeou") {
			noun = stem + "ie"
		}
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Relative writes "3 hours ago".
func Relative(t, now time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return humanize.RelTime(t, now, "ago", "from now")
}

// Span writes a length of time in the unit that suits it.
func Span(seconds float64) string {
	unit, length := "second", 1.0
	switch {
	case seconds >= 3*86400:
		unit, length = "day", 86400
	case seconds >= 3*3600:
		unit, length = "hour", 3600
	case seconds >= 120:
		unit, length = "minute", 60
	}
	return Count(int64(math.Round(seconds/length)), unit)
}

// RunTime is span, with the fractions that matter for a short run.
func RunTime(seconds float64) string {
	if seconds < 10 {
		return Digits(seconds, 2) + " s"
	}
	return Span(seconds)
}

// Digits rounds to so many significant digits, with no exponent unless n is minute.
func Digits(n float64, significant int) string {
	text := strconv.FormatFloat(n, 'g', significant, 64)
	if rounded, _ := strconv.ParseFloat(text, 64); math.Abs(n) >= 1e-15 {
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	return text
}

// Money writes a cost in the unit of the configured prices.
func Money(cost float64) string {
	switch {
	case cost == 0:
		return "-"
	case cost < 0.01:
		return "<0.01"
	}
	return fmt.Sprintf("%.2f", cost)
}

var plainWord = lazy.Regexp(`^[\pL\pN._+:=@/,%-]+$`)

// CommandLine writes a command so that a shell would read the same words.
func CommandLine(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord().MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

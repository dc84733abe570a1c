package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) })
}

// plain spells out control characters and invalid UTF-8, so that a terminal shows
// text from users and stores without obeying it.
func plain(text string) string {
	if isPlain(text) {
		return text
	}
	var b strings.Builder
	for text != "" {
		_, width := utf8.DecodeRuneInString(text)
		char := text[:width]
		if !isPlain(char) {
			char = strings.Trim(strconv.QuoteToGraphic(char), `"`)
		}
		b.WriteString(char)
		text = text[width:]
	}
	return b.String()
}

// name shows a path as it is, or in quotes where it could be taken for another.
func name[S ~string](path S) string {
	text := string(path)
	if isPlain(text) && !strings.HasPrefix(text, `"`) && strings.TrimSpace(text) == text {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

func size(bytes int64) string {
	if bytes < 0 {
		return "-" + humanize.Bytes(uint64(-bytes))
	}
	return humanize.Bytes(uint64(bytes))
}

// room shows a RoomBytes field.
func room(bytes int64) string {
	if bytes < 0 {
		return "no limit"
	}
	return size(bytes)
}

// count writes "1 file" or "1,024 copies".
func count[N int | int64](n N, noun string) string {
	if n != 1 {
		if stem, ok := strings.CutSuffix(noun, "y"); ok && !strings.ContainsAny(stem[len(stem)-1:], "aeou") {
			noun = stem + "ie"
		}
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// amount writes "3 files (1.2 GB)".
func amount(files, bytes int64) string {
	return fmt.Sprintf("%s (%s)", count(files, "file"), size(bytes))
}

// stamp writes a local time in a form that --at accepts.
func stamp(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}

func relative(t, now time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return humanize.RelTime(t, now, "ago", "from now")
}

// span writes a length of time in the unit that suits it.
func span(seconds float64) string {
	unit, length := "second", 1.0
	switch {
	case seconds >= 3*86400:
		unit, length = "day", 86400
	case seconds >= 3*3600:
		unit, length = "hour", 3600
	case seconds >= 120:
		unit, length = "minute", 60
	}
	return count(int64(math.Round(seconds/length)), unit)
}

// tense picks the words for what was done or, in a dry run, would be.
func tense(dryRun bool, done, would string) string {
	if dryRun {
		return would
	}
	return done
}

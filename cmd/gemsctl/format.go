package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/gems-archive/gems/internal/present"
)

// Short names for the wording that the dashboard shares.
var (
	isPlain, plain, commandLine = present.IsPlain, present.Plain, present.CommandLine
	size, digits, money         = present.Size, present.Digits, present.Money
	relative, span, runTime     = present.Relative, present.Span, present.RunTime
)

func name[S ~string](path S) string { return present.Name(path) }

func count[N int | int64](n N, noun string) string { return present.Count(n, noun) }

// number writes how many there are, as count does. Positions and ids stay plain, to be typed back.
func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// room shows a RoomBytes field.
func room(bytes int64) string {
	if bytes < 0 {
		return "no limit"
	}
	return size(bytes)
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

// tense picks the words for what was done or, in a dry run, would be.
func tense(dryRun bool, done, would string) string {
	if dryRun {
		return would
	}
	return done
}

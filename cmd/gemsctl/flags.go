package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/internal/lazy"
)

const timeForms = `2027-01-03, "2027-01-03 14:00" (local time), RFC 3339, or a duration such as 3d`

// The sign that a duration takes when it stands for a time.
const (
	ago     = -1
	fromNow = 1
)

var (
	timeLayouts = []string{
		time.RFC3339, "2006-01-02 15:04:05Z07:00", time.DateOnly,
		time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04",
	}
	yearFirstDate = lazy.Regexp(`^\d{4}-\d`)
	yearLastDate  = lazy.Regexp(`^\d\d?[/.-]\d\d?[/.-]\d{2,4}\b`)
)

// parseTime reads one of timeForms. A time without a zone is in now's.
func parseTime(text string, now time.Time, direction int) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			if t.Year() < 1970 || t.Year() > 2200 {
				return time.Time{}, errors.New("the year must be between 1970 and 2200")
			}
			return t, nil
		}
	}
	switch {
	case yearLastDate().MatchString(text):
		return time.Time{}, errors.New("this could be day first or month first; write the year first, as in 2027-01-03")
	case yearFirstDate().MatchString(text):
		return time.Time{}, fmt.Errorf("no such date or time of day; write %s", timeForms)
	}
	span, err := config.ParseDuration(text)
	if err != nil || span < 0 {
		return time.Time{}, fmt.Errorf("not a time; write %s", timeForms)
	}
	return now.Add(time.Duration(direction) * span), nil
}

func parsePositive(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, errors.New("write a whole number, 1 or more")
	}
	return n, nil
}

// parseLimit refuses zero, which the Service would take for no limit at all.
func parseLimit(text string) (int64, error) {
	bytes, err := config.ParseSize(text)
	if err == nil && bytes <= 0 {
		err = errors.New("a limit must be more than zero; leave it out for no limit")
	}
	return bytes, err
}

func parseSeed(text string) (uint64, error) {
	seed, err := strconv.ParseUint(text, 10, 53)
	if err != nil {
		return 0, errors.New("write a whole number from 0 up, with at most 15 digits")
	}
	return seed, nil
}

// parsePlotName keeps a slip from overwriting a scenario.
func parsePlotName(text string) (string, error) {
	if !strings.HasSuffix(strings.ToLower(text), ".svg") {
		return "", errors.New("the plot is an SVG picture; give a name that ends in .svg")
	}
	return text, nil
}

// parsedFlag defines a flag whose value parse checks. The word in backquotes in
// usage names the value in the help.
func parsedFlag[T any](cmd *cobra.Command, into *T, flag, usage string, parse func(string) (T, error)) {
	cmd.Flags().Func(flag, usage, func(text string) (err error) {
		*into, err = parse(text)
		return err
	})
}

func (a *app) timeFlag(cmd *cobra.Command, into *time.Time, flag, usage string, direction int) {
	parsedFlag(cmd, into, flag, usage+": "+timeForms, func(text string) (time.Time, error) {
		return parseTime(text, a.now(), direction)
	})
}

func dryRunFlag(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "dry-run", false, "say what would happen, and change nothing")
}

func excludeFlag(cmd *cobra.Command, into *[]string) {
	cmd.Flags().StringArrayVar(into, "exclude", nil, "leave out what matches `PATTERN`, such as '*.tmp' or 'cache/**'; may be repeated")
}

// optionalPath reads a PATH argument that defaults to the archive's root.
func optionalPath(args []string) (client.Path, error) {
	if len(args) == 0 {
		return "", nil
	}
	return client.CleanPath(args[0])
}

func parsePeriod(text string) (time.Duration, error) {
	period, err := config.ParseDuration(text)
	if err == nil && period <= 0 {
		err = errors.New("it must be longer than zero")
	}
	return period, err
}

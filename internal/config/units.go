package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // CRON_TZ must work on hosts without a zone database

	"github.com/dustin/go-humanize"
	"github.com/robfig/cron/v3"

	"github.com/gems-archive/gems/internal/lazy"
)

const (
	day         = 24 * time.Hour
	maxDuration = 36500 * day
	// number has no comma: 1,500 is a thousand times larger in some countries.
	number = `(\d+(?:\.\d+)?|\.\d+)`
)

var (
	sizeText     = lazy.Regexp(`(?i)^` + number + `([kmgtpe]i?)?b?$`)
	shareText    = lazy.Regexp(`^` + number + `%$`)
	durationPart = lazy.Regexp(number + `(\pL+)`)

	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
		"y": 365 * day, "year": 365 * day, "years": 365 * day,
	}
)

// joinUnit closes the gap in "2 TB", but not the one in "1 500".
func joinUnit(text string) string {
	var joined string
	for _, word := range strings.Fields(text) {
		if joined != "" && isDigit(joined[len(joined)-1]) && isDigit(word[0]) {
			joined += " "
		}
		joined += word
	}
	return joined
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// ParseSize reads a count of bytes such as 2TB, 2 tb or 1.5TiB.
func ParseSize(text string) (int64, error) {
	joined := joinUnit(text)
	if !sizeText().MatchString(joined) {
		return 0, fmt.Errorf("%.40q is not a size; write it like 500GB or 1.5TiB", text)
	}
	size, err := humanize.ParseBigBytes(joined)
	if err != nil || !size.IsInt64() {
		return 0, fmt.Errorf("%.40q is too large; a size must be under 8EiB", text)
	}
	return size.Int64(), nil
}

// formatSize is exact, and empty for zero.
func formatSize(size int64) string {
	if size == 0 {
		return ""
	}
	count, unit := size, "B"
	for base, names := range map[int64][]string{1000: {"kB", "MB", "GB", "TB", "PB"}, 1024: {"KiB", "MiB", "GiB", "TiB", "PiB"}} {
		for n, i := size, 0; n%base == 0 && i < len(names); i++ {
			if n /= base; n < count {
				count, unit = n, names[i]
			}
		}
	}
	return fmt.Sprint(count, unit)
}

func parseCapacity(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && size == 0 {
		err = errors.New("must be more than 0; remove the key for no limit, or empty the store with `gemsctl store drain`")
	}
	return size, err
}

func parseBandwidth(text string) (int64, error) { return ParseSize(strings.TrimSuffix(text, "/s")) }

// ParseDuration reads a duration such as 90s, 1d12h or 2 weeks.
func ParseDuration(text string) (time.Duration, error) {
	joined := joinUnit(text)
	if joined == "0" {
		return 0, nil
	}
	invalid := fmt.Errorf("%.40q is not a duration; give a number and a unit (s, m for minutes, h, d, w, y), like 30m or 14d", text)
	if joined == "" || durationPart().ReplaceAllString(joined, "") != "" {
		return 0, invalid
	}
	var total time.Duration
	for _, part := range durationPart().FindAllStringSubmatch(joined, -1) {
		count, err := strconv.ParseFloat(part[1], 64)
		unit, known := durationUnits[strings.ToLower(part[2])]
		// Whoever writes 6M for the trash means months, not minutes.
		if err != nil || !known || part[2] == "M" {
			return 0, invalid
		}
		if count*float64(unit)+float64(total) > float64(maxDuration) {
			return 0, fmt.Errorf("%.40q is over the limit of 100 years", text)
		}
		total += time.Duration(math.Round(count*float64(unit/time.Millisecond))) * time.Millisecond
	}
	return total, nil
}

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("must be longer than 0")
	}
	return d, err
}

func formatDuration(d time.Duration) string {
	for _, name := range []string{"d", "h", "m", "s"} {
		if unit := durationUnits[name]; d%unit == 0 {
			return fmt.Sprint(int64(d/unit), name)
		}
	}
	return fmt.Sprint(d.Milliseconds(), "ms")
}

// parseShare demands the sign, since a bare 1 could be 1% or all.
func parseShare(text string) (float64, error) {
	joined := joinUnit(text)
	share, err := strconv.ParseFloat(strings.TrimSuffix(joined, "%")+"e-2", 64)
	if err != nil || share > 1 || !shareText().MatchString(joined) && joined != "0" {
		return 0, fmt.Errorf("%.40q is not a percentage from 0%% to 100%%; write it like 5%%", text)
	}
	return share, nil
}

func formatShare(share float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(share*100, 'f', 10, 64), "0"), ".") + "%"
}

func parsePrice(text string) (float64, error) {
	price, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || !(price >= 0 && price <= 1e9) {
		return 0, fmt.Errorf("%.40q is not a price; write a plain number like 0.023", text)
	}
	return price, nil
}

func countUpTo(limit int) func(string) (int, error) {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || n < 1 || n > limit {
			return 0, fmt.Errorf("%.40q is not a whole number from 1 to %d", text, limit)
		}
		return n, nil
	}
}

// oneOf parses a word from a short list.
func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if word := strings.ToLower(strings.TrimSpace(text)); slices.Contains(choices, word) {
			return word, nil
		}
		if !resembles(text, nearest(text, choices)) {
			return "", fmt.Errorf("%.40q is not one of %s; choose one of those", text, strings.Join(choices, ", "))
		}
		return "", fmt.Errorf("%.40q is not one of %s; did you mean %q?", text, strings.Join(choices, ", "), nearest(text, choices))
	}
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

// ParseSchedule reads a cron expression, in UTC unless it starts with CRON_TZ=.
func ParseSchedule(text string) (Schedule, error) {
	words := strings.Fields(text)
	spec, zone := strings.Join(words, " "), "CRON_TZ=UTC"
	if strings.HasPrefix(spec, "CRON_TZ=") || strings.HasPrefix(spec, "TZ=") {
		zone, words = words[0], words[1:]
	}
	if len(words) > 1 && strings.EqualFold(words[0], "@every") {
		interval, err := ParseDuration(strings.Join(words[1:], " "))
		if err == nil && interval < time.Second {
			err = errors.New("the interval must be at least 1s")
		}
		return Schedule{spec, cron.Every(interval)}, err
	}
	parsed, err := cron.ParseStandard(zone + " " + strings.ToLower(strings.Join(words, " ")))
	if err != nil {
		return Schedule{}, fmt.Errorf(`%.60q is not a schedule (%.100v); write it like "@daily", "@every 6h" or "0 2 * * *"`, text, err)
	}
	if parsed.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, fmt.Errorf("%.60q never comes; check the day and the month", text)
	}
	return Schedule{spec, parsed}, nil
}

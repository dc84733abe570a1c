package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	maxWindows = 100
	unlimited  = "unlimited"
	off        = "off"
)

// Window sets the bandwidth of repairs for part of the week, by the local clock.
type Window struct {
	// From and To are readings of the clock. A To before From is on the next day.
	From, To time.Duration
	// Days are those on which it starts. Empty stands for all.
	Days []time.Weekday
	// Bandwidth is in bytes a second. Zero sets no cap.
	Bandwidth int64
	Off       bool
}

// BandwidthAt is the cap at a time of day, and whether repairs run then at all.
func (r Repair) BandwidthAt(t time.Time) (bytesPerSecond int64, open bool) {
	for _, w := range r.Windows {
		if w.covers(t.Local()) {
			return w.Bandwidth, !w.Off
		}
	}
	return r.Bandwidth, true
}

func (w Window) covers(t time.Time) bool {
	startsOn := func(d time.Weekday) bool { return len(w.Days) == 0 || slices.Contains(w.Days, d) }
	clock, today := clockOf(t), t.Weekday()
	if w.From < w.To {
		return startsOn(today) && w.From <= clock && clock < w.To
	}
	return startsOn(today) && w.From <= clock || startsOn((today+6)%7) && clock < w.To
}

// clockOf is not the time since midnight, which differs on the days that clocks change.
func clockOf(t time.Time) time.Duration {
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}

func (c *checker) windows(entries []windowEntry) (windows []Window) {
	for i, e := range entries {
		if i == maxWindows {
			c.failf(e.Place, "%d windows are more than the limit of %d", len(entries), maxWindows)
			break
		}
		c.require(e.Place, "bandwidth", e.Bandwidth)
		w := read(c, e.Bandwidth, parseWindowBandwidth, Window{})
		w.From, w.To = read(c, e.From, parseClock, 0)%day, read(c, e.To, parseClock, day)
		if w.From == w.To {
			c.failf(e.Place, "from and to are the same time; leave both out for the whole day")
		}
		for _, days := range e.Days {
			w.Days = append(w.Days, read(c, days, parseDays, nil)...)
		}
		slices.Sort(w.Days)
		w.Days = slices.Compact(w.Days)
		windows = append(windows, w)
	}
	return windows
}

func parseWindowBandwidth(text string) (Window, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case off:
		return Window{Off: true}, nil
	case unlimited:
		return Window{}, nil
	}
	limit, err := parseBandwidth(text)
	if err == nil && limit == 0 {
		err = errors.New("0 could mean no repairs or no cap")
	}
	if err != nil {
		return Window{}, fmt.Errorf("%w; a window also takes %s or %s", err, off, unlimited)
	}
	return Window{Bandwidth: limit}, nil
}

func parseClock(text string) (time.Duration, error) {
	if text = strings.TrimSpace(text); text == formatClock(day) {
		return day, nil
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		return 0, fmt.Errorf(`%.40q is not a time of day; write it like "08:00" or "18:30"`, text)
	}
	return clockOf(t), nil
}

func formatClock(clock time.Duration) string {
	return fmt.Sprintf("%02d:%02d", int(clock.Hours()), int(clock.Minutes())%60)
}

// parseDays reads a day, or a range such as mon-fri or fri-mon.
func parseDays(text string) ([]time.Weekday, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, last := weekday(from), weekday(to)
	if first < 0 || last < 0 {
		return nil, fmt.Errorf("%.40q is not a day or a range of days; write a list like [sat, sun] or [mon-fri]", text)
	}
	days := []time.Weekday{first}
	for d := first; d != last; days = append(days, d) {
		d = (d + 1) % 7
	}
	return days, nil
}

// weekday takes a name or its first three letters or more. It is negative for anything else.
func weekday(text string) time.Weekday {
	text = strings.ToLower(strings.TrimSpace(text))
	for d := range time.Saturday + 1 {
		if len(text) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), text) {
			return d
		}
	}
	return -1
}

func (w Window) public() PublicWindow {
	p := PublicWindow{From: formatClock(w.From), To: formatClock(w.To), Bandwidth: cmp.Or(formatSize(w.Bandwidth), unlimited)}
	if w.Off {
		p.Bandwidth = off
	}
	for _, d := range w.Days {
		p.Days = append(p.Days, strings.ToLower(d.String()[:3]))
	}
	return p
}

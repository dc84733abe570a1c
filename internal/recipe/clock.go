package recipe

import (
	"bytes"
	"encoding/binary"
	"time"
)

// A trial has to show that an output does not depend on the clock, which cannot be
// set for one command. Three things stand in for that.

// trialDelay passes between a run and its trial, which shows a time to the second.
const trialDelay = 1100 * time.Millisecond

// clockShift puts a trial's clock into another year, month, weekday, day, hour and minute than its run's.
// It goes back, since a wait until a later time would last that long, and far, since a file may be years older than its recipe.
const clockShift = 7437*24*time.Hour + 13*time.Hour + 31*time.Minute

// zoneShift puts the local time of the files that a trial makes into another year, month, day, hour and minute.
const zoneShift = 401*24*time.Hour + 91*time.Minute

// shiftedZone is a time zone file (RFC 8536, version 1) that is UTC until
// yesterday, so that the times of inputs read as they did, and then leaps ahead.
func shiftedZone(now time.Time) []byte {
	const names = "UTC\x00"
	// Python looks at one second of each half year as it starts, and refuses a zone
	// that is days ahead then. Those seconds stay in UTC.
	const halfYear = (365*24 + 6) * 3600 / 2
	leaps := []int64{now.Add(-24*time.Hour).Unix() | 1}
	for second := (leaps[0]/halfYear + 1) * halfYear; len(leaps) < 8; second += halfYear {
		leaps = append(leaps, second, second+1)
	}
	zone := append([]byte("TZif"), make([]byte, 16)...)
	// No indicators or leap seconds, and two kinds of time.
	for _, count := range []int{0, 0, 0, len(leaps), 2, len(names)} {
		zone = binary.BigEndian.AppendUint32(zone, uint32(count))
	}
	for _, second := range leaps {
		zone = binary.BigEndian.AppendUint32(zone, uint32(second))
	}
	for i := range leaps {
		zone = append(zone, byte(1-i%2))
	}
	for _, offset := range []time.Duration{0, zoneShift} {
		zone = append(binary.BigEndian.AppendUint32(zone, uint32(offset.Seconds())), 0, 0)
	}
	return append(zone, names...)
}

var dateLayouts = []string{
	"2006-01-02", "2006/01/02", "2006.01.02", "2006_01_02", "20060102", "01/02/06", "02/01/06", "01/02/2006", "02/01/2006", "1/2/2006", "2/1/2006",
	"02.01.2006", "02-01-2006", "01-02-2006", "Jan _2", "Jan 2", "Jan 02", "January 2", "2 Jan", "02 Jan", "02-Jan",
}

// dateFinder looks in an output for a new file's date or time in UTC, which nothing
// shifts, and which was the same when the file was made as it is at its trial.
type dateFinder struct {
	dates [][]byte
	// tail is the end of what came before, as a date may straddle two writes.
	tail  []byte
	found string
}

func newDateFinder(made, now time.Time) *dateFinder {
	f := &dateFinder{}
	made, now = made.UTC(), now.UTC()
	if made.Format(time.DateOnly) == now.Format(time.DateOnly) {
		for _, layout := range dateLayouts {
			f.dates = append(f.dates, []byte(now.Format(layout)))
		}
	}
	if made.Truncate(time.Minute).Equal(now.Truncate(time.Minute)) {
		f.dates = append(f.dates, []byte(now.Format("15:04")))
	}
	return f
}

func (f *dateFinder) Write(p []byte) (int, error) {
	const longest = 16
	if len(f.dates) == 0 || f.found != "" {
		return len(p), nil
	}
	// The first byte of a full tail is kept only to show what precedes a date.
	text, from := append(f.tail, p...), len(f.tail)/longest
	for _, date := range f.dates {
		for at := from; f.found == ""; at++ {
			next := bytes.Index(text[at:], date)
			if next < 0 {
				break
			}
			// In the middle of a number it is no date.
			if at += next; at == 0 || text[at-1] < '0' || text[at-1] > '9' {
				f.found = string(date)
			}
		}
	}
	f.tail = append(text[:0], text[max(len(text)-longest, 0):]...)
	return len(p), nil
}

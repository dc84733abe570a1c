package recipe

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestShiftedZoneMovesOnlyThePresent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(rapid.Int64Range(1.7e9, 2e9).Draw(t, "now")|1, 0).UTC()
		zone, err := time.LoadLocationFromTZData("trial", shiftedZone(now))
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range []string{"2006", "Jan", "02", "Mon", "15", "04"} {
			if now.In(zone).Format(part) == now.Format(part) {
				t.Fatalf("%s keeps its %s", now, part)
			}
		}
		const year = (365*24 + 6) * 3600
		for _, second := range []int64{now.Unix() / year * year, now.Unix()/year*year + year/2} {
			if _, offset := time.Unix(second, 0).In(zone).Zone(); offset != 0 {
				t.Fatalf("Python would find an offset of %d s", offset)
			}
		}
		if got, want := pinnedTime.In(zone).Format(time.UnixDate), pinnedTime.Format(time.UnixDate); got != want {
			t.Fatalf("an input's time reads %s", got)
		}
	})
}

func TestDateFinderFindsTodayHoweverItIsCut(t *testing.T) {
	now := time.Date(2027, 3, 4, 10, 30, 0, 0, time.UTC)
	rapid.Check(t, func(t *rapid.T) {
		find := func(text string, made time.Time) string {
			f := newDateFinder(made, now)
			for chunk := range slices.Chunk([]byte(text), rapid.IntRange(1, 40).Draw(t, "chunk")) {
				_, _ = f.Write(chunk)
			}
			return f.found
		}
		text := "a report of " + now.Format(rapid.SampledFrom(dateLayouts).Draw(t, "layout")) + " and some more"
		if find(text, now.Add(-time.Hour)) == "" || find(text, now.Add(-11*time.Hour)) != "" || find("1234567890123456789920270304 1", now) != "" {
			t.Fatalf("misjudged %q", text)
		}
	})
}

package main

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gems-archive/gems/client"
)

func TestNamesArePlainAndReversible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.String().Draw(t, "text") + string(rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "bytes"))
		shown := name(path)
		back := shown
		if strings.HasPrefix(shown, `"`) {
			back, _ = strconv.Unquote(shown)
		}
		if back != path || !isPlain(shown) || !isPlain(plain(path)) {
			t.Fatalf("%q is shown as %q, or in a sentence as %q", path, shown, plain(path))
		}
	})
}

func TestParseTime(t *testing.T) {
	for text, want := range map[string]string{
		"2027-01-03":                "2027-01-02T23:00:00Z",
		"2027-01-03 14:00":          "2027-01-03T13:00:00Z",
		"2027-01-03 14:00:05":       "2027-01-03T13:00:05Z",
		"2027-01-03T14:00:00-05:00": "2027-01-03T19:00:00Z",
		"3d":                        "2027-01-01T11:00:00Z",
		"1.2.27":                    "day first or month first",
		"2027-02-30":                "no such date",
		"0001-01-01T00:00:00Z":      "between 1970",
		"3":                         "not a time",
		"-3d":                       "not a time",
		"":                          "not a time",
	} {
		parsed, err := parseTime(text, testNow, ago)
		got := parsed.UTC().Format(time.RFC3339)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestProgressStartsAfreshWithEachPhase(t *testing.T) {
	now := testNow
	m := &meter{now: func() time.Time { return now }}
	m.update(client.Progress{Phase: "listing", Done: 7, Items: true})
	now = now.Add(time.Hour)
	m.update(client.Progress{Phase: "copying", Done: 10e6, Total: 95e6})
	now = now.Add(2 * time.Second)
	m.update(client.Progress{Phase: "copying", Done: 30e6, Total: 95e6})
	if got, want := m.read().figures(now), "30 MB of 95 MB, 10 MB/s, 7s left"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// drawnScreen closes drawn once a frame shows its word.
type drawnScreen struct {
	word  []byte
	drawn chan struct{}
}

func (s *drawnScreen) Write(frame []byte) (int, error) {
	if s.word != nil && bytes.Contains(frame, s.word) {
		s.word = nil
		close(s.drawn)
	}
	return len(frame), nil
}

func TestProgressIsDrawnUntilStopped(t *testing.T) {
	screen := &drawnScreen{word: []byte("1 B of 2 B"), drawn: make(chan struct{})}
	progress, stop := (&app{stderr: screen, showProgress: true, now: time.Now}).watch()
	defer stop()
	progress(client.Progress{Phase: "copying", Done: 1, Total: 2})
	select {
	case <-screen.drawn:
	case <-time.After(time.Minute):
		t.Error("nothing was drawn")
	}
}

func TestCountsInOneMessageAreWrittenAlike(t *testing.T) {
	problem := client.Problem{Kind: client.ProblemLost, Files: 1169, Paths: []client.Path{"f"}}
	newHarness(t, []client.Problem{problem}).run("problems").want(0, "1,169 files", "and 1,168 more")
}

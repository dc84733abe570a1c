package config

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/gems-archive/gems/policies"
)

// sampleRows follow from the coefficients 10, 1, 2 and 100.
const sampleRows = `[{missing: 1, wanted: 2, age: 0, size: 100, priority: 22}, {missing: 2, wanted: 2, age: 0, size: 100, priority: 32},
  {missing: 1, wanted: 3, age: 1h, size: 100, priority: 25}, {missing: 1, wanted: 2, age: 2h, size: 10kB, priority: 17}]`

func TestCoefficients(t *testing.T) {
	for settings, want := range map[string]policies.Coefficients{
		"": {70, -28.01, 15, 12755},
		"repair: {gems: {coefficients: [1, -2, 3, 4e3]}}": {1, -2, 3, 4000},
		"repair: {gems: {samples: " + sampleRows + "}}":   {10, 1, 2, 100},
	} {
		for i, got := range mustLoad(t, twoStores+settings).Repair.Ranking.K {
			if math.Abs(got/want[i]-1) > 1e-3 {
				t.Errorf("%s: k%d is %g, want %g", settings, i+1, got, want[i])
			}
		}
	}
}

func TestMistakesInRepairAndNotify(t *testing.T) {
	samples := func(old, replacement string) string {
		return "repair: {gems: {samples: " + strings.Replace(sampleRows, old, replacement, 1) + "}}"
	}
	for settings, want := range map[string]string{
		"repair: {priority: gem}":                                     `did you mean "gems"`,
		"repair: {gems: {coefficients: [1, 2, 3]}}":                   "give 4",
		"repair: {gems: {coefficients: [1, NaN, 3, 4]}}":              `:4: repair.gems.coefficients[1]: "NaN" is not a number`,
		"repair: {gems: {coefficients: [0, 0, 0, 0]}}":                "ranks nothing",
		"repair: {gems: {threshold: inf}}":                            "not a number",
		"repair: {gems: {coefficients: [1, 2, 3, 4], samples: []}}":   "keep one",
		"repair: {gems: {samples: []}}":                               "exactly 4",
		samples("missing: 2", "missing: 1"):                           "one row follows from the others",
		samples("missing: 2", "missing: 3"):                           "swapped",
		samples("age: 0, ", ""):                                       "samples[0]: age is missing",
		samples("size: 100", "size: 0"):                               "more than 0",
		samples("priority: 22", "priority: 1e12"):                     "beyond the limit",
		"repair: {windows: [{from: '8:00'}]}":                         "bandwidth is missing",
		"repair: {windows: [{bandwidth: 0}]}":                         "off or unlimited",
		"repair: {windows: [{from: 8am, bandwidth: off}]}":            "not a time of day",
		"repair: {windows: [{from: 8:00, to: 8:00, bandwidth: off}]}": "same time",
		"repair: {windows: [{days: [mo], bandwidth: off}]}":           "not a day",
		"rules: [{copies: 1, value: 0}]":                              "rules[0].value",
		"rules: [{copies: 1, expect_put_every: 0}]":                   "longer than 0",
		"notify: {webhook: example.org/hunter2}":                      "not a web address",
		"notify: {heartbeat: $HOOK}":                                  "${NAME}",
		"notify: {webhook: https://example.org/a,hunter2}":            "holds a comma",
		"notify: {command: []}":                                       "empty",
	} {
		_, err := loadText(t, twoStores+settings)
		refused(t, err, want)
	}
}

func TestWindows(t *testing.T) {
	repair := mustLoad(t, twoStores+`
repair:
  bandwidth: 5
  windows:
    - {from: 08:00, to: "18:00", days: [mon-fri], bandwidth: 1}
    - {from: "22:00", to: "6:00", days: [Saturday], bandwidth: off}
    - {days: [sun-mon], bandwidth: unlimited}
`).Repair
	// The 4th is a Monday.
	for when, want := range map[string]string{
		"04 07:59": "0 true", "04 08:00": "1 true", "08 17:59": "1 true", "08 18:00": "5 true",
		"09 03:00": "5 true", "09 12:00": "5 true", "09 22:00": "0 false", "10 05:59": "0 false",
		"10 06:00": "0 true", "10 23:59": "0 true", "12 00:00": "5 true",
	} {
		at, err := time.ParseInLocation("2006-01-02 15:04", "2027-01-"+when, time.Local)
		check(t, err)
		if got := fmt.Sprint(repair.BandwidthAt(at.In(time.FixedZone("elsewhere", 7*3600+60)))); got != want {
			t.Errorf("at %s: got %s, want %s", when, got, want)
		}
	}
}

func TestNotifyStaysOutOfTheJournal(t *testing.T) {
	cfg := mustLoad(t, twoStores+"notify: {command: [bin/page, a b], webhook: 'https://example.org/hunter2', heartbeat: '${BEAT}'}")
	equal(t, cfg.Notify.Command, []string{filepath.Dir(cfg.File) + "/bin/page", "a b"})
	equal(t, cfg.Notify.After, 24*time.Hour)
	equal(t, cfg.SecretVariables(), []string{"BEAT"})
	equal(t, cfg.Public(), mustLoad(t, twoStores).Public())
	if shown := fmt.Sprintf("%+v", *cfg); strings.Contains(shown, "hunter2") {
		t.Errorf("leaked in %s", shown)
	}
	equal(t, mustLoad(t, twoStores+"notify: {command: a/b c}").Notify.Command, []string{"/bin/sh", "-c", "a/b c"})
	equal(t, mustLoad(t, twoStores+"notify: {command: [page]}").Notify.Command, []string{"page"})

	forged, path := cfg.Public(), filepath.Join(t.TempDir(), "gems.yaml")
	check(t, json.Unmarshal([]byte(`{"notify": {"command": ["page"]}}`), &forged))
	check(t, Restore(path, forged, cfg.Stores[0], "a"))
	restored, err := Load(path)
	check(t, err)
	equal(t, restored.Notify.Command, nil)
}

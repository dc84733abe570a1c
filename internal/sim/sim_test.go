package sim

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
	"github.com/gems-archive/gems/internal/config"
	"github.com/gems-archive/gems/policies"
)

// shrunk is a built-in scenario with one part in so many of its datasets and room.
func shrunk(t testing.TB, name string, parts int) config.Scenario {
	s, err := Load(name, false)
	if err != nil {
		t.Fatal(err)
	}
	s.Datasets /= parts
	for i := range s.Stores {
		s.Stores[i].Capacity /= int64(parts)
	}
	return s
}

func written(t *testing.T, text string) config.Scenario {
	s, err := config.ParseScenario("test", []byte(text), false)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func play(t testing.TB, s config.Scenario, opts Options) Result {
	result, err := Run(t.Context(), s, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func expect(t *testing.T, ok bool, what string, results ...Result) {
	t.Helper()
	if !ok {
		for i := range results {
			results[i].Timeline, results[i].FirstCopies = nil, nil
		}
		t.Errorf("expected %s; got %+v", what, results)
	}
}

func TestRiskLosesLeastInTheSecondWave(t *testing.T) {
	t.Parallel()
	s, lost := shrunk(t, "two-waves", 25), map[policies.Order]int64{}
	for seed := range uint64(3) {
		var first []int64
		for _, order := range policies.Orders {
			r := play(t, s, Options{Seed: seed, Order: order})
			lost[order], first = lost[order]+r.LostByWave[1], append(first, r.LostByWave[0])
			missing := slices.IndexFunc(r.Timeline, func(s Sample) bool { return s.MissingBytes > 0 })
			seconds := 0.03 * float64(r.Timeline[missing].MissingBytes) / float64(s.Bandwidth)
			expect(t, r.Stopped && *r.Waves[1].AtSeconds-*r.Waves[0].AtSeconds > 0.999*seconds, "the second wave to wait for 3% of the bytes", r)
		}
		expect(t, len(slices.Compact(first)) == 1, "the first wave to be the same under every order")
	}
	risk := lost[policies.ByRisk]
	if risk >= lost[policies.ByGEMS] || 2*risk > min(lost[policies.LastCopyFirst], lost[policies.FirstInFirstOut]) {
		t.Errorf("lost %v", lost)
	}
}

const everyFailure = `
stores: [{name: east, count: 3, site: east, capacity: 3GB}, {name: west, count: 4, capacity: 3GB}]
rules: [{name: out, match: "out/**", copies: 3, min_copies: 2, derivable: true}, {name: raw, copies: 3, sites: 2}]
datasets: 20
files: [{path: raw/a, size: 50MB, spread: 1}, {path: out/b, count: 2, size: 50MB, spread: 0.5}]
bandwidth: 1MB/s
failures:
  - {kind: rot, count: 2, damage: 20%, at: 0}
  - {kind: outage, stores: east, at: 1h, lasts: 1h, every: 1d, times: 2}
  - {kind: death, stores: west, count: 1, after_copying: 10%}
  # A blink keeps the run going until gc has freed the room that the last outage's extra copies took.
  - {kind: outage, stores: east, count: 1, at: 3d, lasts: 1s}
`

func TestASeedFixesARunAndRepairsSettle(t *testing.T) {
	t.Parallel()
	s := written(t, everyFailure)
	r := play(t, s, Options{Seed: 1})
	expect(t, reflect.DeepEqual(r, play(t, s, Options{Seed: 1})), "the same seed to give the same run")
	expect(t, r.Bytes != play(t, s, Options{Seed: 2}).Bytes, "another seed to give other files")
	expect(t, !r.Stopped && r.End.AtRisk == 0 && r.TrimmedCopies > 0, "rot to be found, and surplus trimmed", r)
}

func TestRiskLearnsToWaitForAFlakyStore(t *testing.T) {
	t.Parallel()
	s := shrunk(t, "flaky", 6)
	s.Bandwidth /= 3
	s.Failures = s.Failures[:1]
	s.Failures[0].Times = 12
	risk, fifo := play(t, s, Options{}), play(t, s, Options{Order: policies.FirstInFirstOut})
	expect(t, risk.WastedCopies > 0 && 2*risk.WastedBytes < fifo.WastedBytes && fifo.WastedCopies == fifo.Copies && risk.End.IrreplaceableLost == 0, "risk to waste far less", risk, fifo)
}

func TestABacklogsPriorityFallsFastWhileDiskUseRisesSlowly(t *testing.T) {
	t.Parallel()
	for _, order := range []policies.Order{policies.ByRisk, policies.ByGEMS} {
		s := shrunk(t, "backlog", 5)
		r := play(t, s, Options{Order: order})
		start := r.Timeline[0]
		fallen := r.Timeline[slices.IndexFunc(r.Timeline, func(s Sample) bool { return s.MeanPriority < start.MeanPriority/3 })]
		expect(t, fallen.Seconds > s.RepairFrom.Seconds() && fallen.UsedBytes-start.UsedBytes < start.MissingBytes/20, "two thirds of the priority to go with the first twentieth of the bytes", r)
		expect(t, r.CopiedBytes == 2*r.Bytes && r.End.UsedBytes == 3*r.Bytes && r.AbandonedBytes == 0, "each copy to be made once", r)
		took := *r.SecondsToSafety - s.RepairFrom.Seconds()
		expect(t, int64(took) == r.CopiedBytes/s.Bandwidth, "the link to be full throughout", r)
	}
}

func TestUnderPressureDerivableCopiesMakeWay(t *testing.T) {
	t.Parallel()
	s := shrunk(t, "half-lost", 5)
	r := play(t, s, Options{Seed: 1})
	expect(t, r.TrimmedCopies > 0 && r.End.IrreplaceableAtRisk == 0 && r.End.AtRisk > 0 && r.SecondsToSafety == nil, "only derivable files to stay short", r)
	expect(t, r.End.DerivableLost == r.Waves[0].DerivableLost && r.End.IrreplaceableLost == r.LostByWave[0], "shedding to lose nothing", r)
	expect(t, r.End.UsedBytes < 6*s.Stores[0].Capacity, "the stores to keep within their capacity", r)
}

func TestRepairsWaitForTheirTime(t *testing.T) {
	t.Parallel()
	for repair, hours := range map[string]float64{
		"{grace: 5h}": 5,
		`{grace: 0, windows: [{from: "00:00", to: "07:00", bandwidth: off}]}`:          7,
		"{grace: 0, priority: gems, gems: {coefficients: [0, 0, 1, 0], threshold: 9}}": 9,
		"{grace: 0, bandwidth: 100B/s}":                                                1e6 / 100 / 3600.0,
	} {
		s := written(t, "repair: "+repair+`
stores: [{name: a, count: 4}]
files: [{path: x, size: 1MB}]
failures: [{kind: death, stores: a1, at: 0}]`)
		s.Files[0].Stores = []string{"a1", "a2", "a3"}
		r := play(t, s, Options{})
		expect(t, r.Copies == 1 && *r.SecondsToSafety >= hours*3600 && *r.SecondsToSafety < 1.06*hours*3600, fmt.Sprint(repair, " to take ", hours, " hours"), r)
	}
}

func TestARunEndsWhenNothingCanBeDone(t *testing.T) {
	t.Parallel()
	const archive = "stores: [{name: a, count: 3}]\nfiles: [{path: x, count: 10, size: 1GB}]\nfailures: "
	for failures, lost := range map[string][]int64{
		"[{kind: rot, count: 100%, damage: 100%, at: 1h}]":                                 {10},
		"[{kind: death, count: 1, at: 1h}, {kind: death, count: 2, after_copying: 50%}]":   {0, 10},
		"[{kind: outage, count: 3, at: 0, lasts: 2d}, {kind: death, count: 100%, at: 1d}]": {0, 10},
	} {
		r := play(t, written(t, archive+failures), Options{})
		expect(t, slices.Equal(r.LostByWave, lost) && !r.Stopped && r.Copies == 0, fmt.Sprint(failures, " to lose ", lost), r)
	}
}

func TestALargeArchiveIsPackedButEveryFileCounts(t *testing.T) {
	for stored, simulated := range map[int64]int64{7_000_005: 20_000, 5000: 5000, 3: 2000} {
		s, err := Adopt(shrunk(t, "two-waves", 1), client.Snapshot{
			Stores:  []client.SnapshotStore{{Name: "a", LimitBytes: -1, Reachable: true}, {Name: "b", LimitBytes: 5}},
			Batches: []client.SnapshotBatch{{Holders: []string{"a"}, Files: 7_000_003, Bytes: 7_000_003_000}, {Holders: []string{"b"}, Files: 2, Bytes: 2}},
			Blobs:   stored,
		})
		var blobs, files, size int64
		for _, kind := range s.Files {
			blobs, files, size = blobs+int64(kind.Count), files+int64(kind.Count)*kind.Packed, size+int64(kind.Count)*kind.Packed*kind.Size
		}
		if err != nil || blobs > simulated+10 || blobs < simulated*9/10 || files != 7_000_005 || size != 7_000_003_002 || !slices.Equal(s.Away, []string{"b"}) {
			t.Errorf("%d blobs for %d, %d files, %d bytes, %v away: %v", blobs, stored, files, size, s.Away, err)
		}
	}
}

func TestAMalformedScenarioNamesItsLineAndCause(t *testing.T) {
	const good = "stores: [{name: a, count: 3, capacity: 1GB}]\nfiles: [{path: x, size: 1MB}]\n"
	const row = "{missing: 1, wanted: 2, age: 1h, size: 1MB, priority: 5}, "
	for text, want := range map[string]string{
		"# to do: all":                                                           "needs stores and files",
		"stores: [{name: a}]":                                                    "needs stores and files",
		good + "bandwith: 1MB":                                                   `:3: bandwith: unknown key; did you mean "bandwidth"`,
		good + "bandwidth: 0":                                                    ":3: bandwidth: must be more than 0",
		good + "datasets: 200001":                                                ":3: datasets: ",
		good + "rules: [{copies: 4}]":                                            ":3: rules[0].copies: ",
		good + "failures: [{kind: fire, count: 1, at: 0}]":                       ":3: failures[0].kind: ",
		good + "failures: [{kind: death, count: 1}]":                             "one of at and after_copying",
		good + "failures: [{kind: death, count: 4, at: 0}]":                      ":3: failures[0]: it strikes 4 stores, but only 3",
		good + "failures: [{kind: death, stores: a7, at: 0}]":                    `no store or site named "a7"`,
		good + "failures: [{kind: outage, count: 1, at: 0}]":                     "an outage needs lasts",
		good + "repair: {gems: {samples: [" + strings.Repeat(row, 4) + "]}}":     ":3: repair.gems: the four sample rows do not fix",
		strings.Replace(good, "1MB", "2GB", 1):                                   ":2: files[0]: the stores have no room",
		strings.Replace(good, "1MB", "1MB, count: 1000", 1) + "datasets: 1000":   "more files than the limit",
		strings.Replace(good, "count: 3", "count: 200}, {name: b, count: 57", 1): "more than the limit of 256",
	} {
		s, err := config.ParseScenario("s.yaml", []byte(text), false)
		if err == nil {
			_, err = Run(t.Context(), s, Options{})
		}
		if client.CodeOf(err) != client.CodeUsage || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want %q", text, err, want)
		}
	}
}

func TestThePlotIsWellFormedWhateverTheScenarioIsCalled(t *testing.T) {
	t.Parallel()
	for _, s := range []config.Scenario{shrunk(t, "backlog", 50), written(t, "stores: [{name: a, count: 3}]\nfiles: [{path: x, size: 1}]")} {
		s.Name = "<script>&\x1b\xff"
		results, err := Compare(t.Context(), s, 1)
		if err != nil {
			t.Fatal(err)
		}
		var picture struct {
			Title  string     `xml:"title"`
			Curves []struct{} `xml:"polyline"`
		}
		svg := Plot(results)
		err = xml.Unmarshal(svg, &picture)
		if err != nil || !strings.HasPrefix(picture.Title, "<script>&") || len(picture.Curves) != 4*5 || bytes.Contains(svg, []byte("NaN")) || bytes.Contains(svg, []byte("%!")) {
			t.Errorf("%v in\n%s", err, svg)
		}
	}
}

func BenchmarkTwoWaves(b *testing.B) {
	for b.Loop() {
		play(b, shrunk(b, "two-waves", 1), Options{Seed: 1})
	}
}
